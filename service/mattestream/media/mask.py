"""A supplied mask, and how it is fitted to a frame."""

from dataclasses import dataclass

from ..frame import Plane, Size
from ..imaging.planes import get_size, orient_plane, resize


@dataclass(frozen=True)
class Mask:
    plane: Plane
    is_rotated: bool = False  # rotated by an orientation tag of its own

    def fit_to_frame(self, size: Size, orientation: int) -> Plane:
        """For a frame that was rotated by `orientation` and then has `size`."""
        plane = self.plane
        # A tool that ignored the frame's tag made its mask from the stored pixels.
        if orientation > 4 and not self.is_rotated and get_size(plane) == size[::-1] != size:
            plane = orient_plane(plane, orientation)
        return resize(plane, size)
