"""The one type for a decoded image or video frame. It holds data only."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Plane = NDArray[np.uint8]
Size = tuple[int, int]  # width, height
Matrix = Literal["rgb", "gray", "bt601", "bt709"]


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return self.width, self.height

    def clip(self, size: Size) -> "Box":
        """The part inside a frame of `size`. If there is none, a side is 0."""
        x, y = max(self.x, 0), max(self.y, 0)
        right, bottom = min(self.x + self.width, size[0]), min(self.y + self.height, size[1])
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))


@dataclass(frozen=True, slots=True)
class ColorSpace:
    """Interleaved RGB, one gray plane, or planar YUV 4:2:0 by some matrix. Without a profile the colors are sRGB."""

    matrix: Matrix
    full_range: bool = True
    profile: bytes | None = None

    @property
    def is_yuv(self) -> bool:
        return self.matrix in ("bt601", "bt709")


RGB = ColorSpace("rgb")
GRAY = ColorSpace("gray")
JPEG = ColorSpace("bt601")


@dataclass(frozen=True, slots=True)
class Frame:
    """One (H,W,3) RGB plane, one (H,W) gray plane, or Y, U and V with the last two at half size, rounded up.

    Planes may be views of a decoder's reference frames or of a cache, so nothing writes to them.
    """

    planes: tuple[Plane, ...]
    space: ColorSpace = RGB
    alpha: Plane | None = None  # straight, not premultiplied
    dpi: tuple[float, float] | None = None  # horizontal, vertical
    timestamp: float | None = None  # seconds

    @property
    def size(self) -> Size:
        height, width = self.planes[0].shape[:2]
        return width, height

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in (*self.planes, self.alpha) if plane is not None)
