"""Rectangles in a frame's pixels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..frame import Size


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def whole(cls, size: Size) -> "Box":
        return cls(0, 0, *size)

    @property
    def width(self) -> float:
        return max(0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0, self.bottom - self.top)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def pixels(self) -> tuple[int, int, int, int]:
        """x, y, width, height."""
        return int(self.left), int(self.top), int(self.width), int(self.height)

    def __and__(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def contains(self, other: "Box") -> bool:
        return self | other == self

    def get_overlap_ratio(self, other: "Box") -> float:
        return (self & other).area / self.area

    def add_margin(self, horizontal: float, vertical: float, size: Size) -> "Box":
        """Grown within a frame of `size`, to even pixels so that a crop splits no chroma sample."""
        starts = (math.floor(edge / 2) * 2 for edge in (self.left - horizontal, self.top - vertical))
        ends = (math.ceil(edge / 2) * 2 for edge in (self.right + horizontal, self.bottom + vertical))
        return Box(*starts, *ends) & Box.whole(size)

    def from_cells(self, grid: Size, within: "Box") -> "Box":
        """From the cells of a grid that covers `within` to the frame's pixels."""
        horizontal, vertical = within.width / grid[0], within.height / grid[1]
        left, top = within.left + self.left * horizontal, within.top + self.top * vertical
        return Box(left, top, left + self.width * horizontal, top + self.height * vertical)

    def to_cells(self, within: "Box", grid: Size) -> "Box":
        """The inverse of `from_cells`."""
        shifted = Box(
            self.left - within.left, self.top - within.top, self.right - within.left, self.bottom - within.top
        )
        return shifted.from_cells(within.pixels[2:], Box.whole(grid))

    def get_transform(self, grid: tuple[int, ...], target: "Box", target_grid: tuple[int, ...]) -> NDArray[np.float64]:
        """The affine map from the cells of a grid that covers this box to those of a grid that covers `target`."""
        transform = np.zeros((2, 3))
        for axis, (length, target_length) in enumerate(((self.width, target.width), (self.height, target.height))):
            density = target_grid[axis] / target_length
            transform[axis, axis] = scale = length / grid[axis] * density
            transform[axis, 2] = (self[axis] - target[axis]) * density + (scale - 1) / 2
        return transform
