"""A frame at every half of its size, so that many small views of it do not each shrink the whole."""

from ..frame import Frame, Plane, Size
from ..imaging.frames import crop_frame, map_planes, to_rgb_array
from ..imaging.planes import halve_plane
from .boxes import Box
from .exposure import normalize_exposure
from .motion import get_thumbnail_size


class Pyramid:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.size = frame, frame.size
        self._levels = [Frame(frame.planes, frame.space)]

    def get_thumbnail(self) -> Plane:
        """Brightened, or motion in a dark frame would be mistaken for noise."""
        size = get_thumbnail_size(self.size)
        return normalize_exposure(to_rgb_array(self.get_view(Box.whole(self.size), size), size))

    def get_view(self, box: Box, min_size: Size) -> Frame:
        """The smallest copy of `box` that is at least this size. Its edges are right to within one of its pixels."""
        x, y, width, height = box.pixels
        level = max(min(width // min_size[0], height // min_size[1]).bit_length() - 1, 0)
        while len(self._levels) <= level:
            self._levels.append(map_planes(self._levels[-1], lambda plane, _: halve_plane(plane)))
        return crop_frame(self._levels[level], x >> level, y >> level, width >> level, height >> level)
