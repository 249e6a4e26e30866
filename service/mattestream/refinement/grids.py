"""Arithmetic on the small copies of a frame where most of the work is done."""

import math
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from ..frame import Plane, Size
from ..imaging.planes import apply_gain

Floats = NDArray[np.float32]
Cells = NDArray[np.intp]


def fit_pixel_count(size: Size, pixels: float) -> Size:
    """The same shape with at most about this many pixels."""
    scale = min(1, math.sqrt(pixels / (size[0] * size[1])))
    width, height = (max(1, min(round(side * scale), int(pixels))) for side in size)
    return width, height


def dilate_mask(plane: Plane, cells: int) -> Plane:
    return cast(Plane, cv2.dilate(plane, np.ones((2 * cells + 1,) * 2, np.uint8)))


def erode_mask(plane: Plane, cells: int) -> Plane:
    return cast(Plane, cv2.erode(plane, np.ones((2 * cells + 1,) * 2, np.uint8)))


def threshold_mask(plane: Plane, level: float) -> Plane:
    """255 where the plane reaches the level, else 0."""
    return cast(Plane, cv2.threshold(plane, math.ceil(level) - 1, 255, cv2.THRESH_BINARY)[1])


def stretch_levels(plane: Plane, black: float, white: float) -> Plane:
    """Stretch the range from `black` to `white`, given from 0 to 1, over all the levels."""
    gain = 1 / (white - black)
    return apply_gain(plane, gain, -255 * black * gain)


def compute_iou(first: Plane, second: Plane) -> float:
    """Intersection over union."""
    return cv2.sumElems(cv2.min(first, second))[0] / max(cv2.sumElems(cv2.max(first, second))[0], 1)


def get_max_channel[Level: (np.uint8, np.float32)](image: NDArray[Level]) -> NDArray[Level]:
    first, second, third = cv2.split(image)
    return cast(NDArray[Level], cv2.max(cv2.max(first, second), third))


def spread(sums: Floats, falloff: float = 0.05) -> Floats:
    """Add ever wider and fainter blurs to (H,W,C) weighted sums, so that a gap takes on its nearest values."""
    height, width = sums.shape[:2]
    if max(height, width) == 1:
        return sums
    wider = spread(cast(Floats, cv2.pyrDown(sums)), falloff)
    return cast(Floats, cv2.scaleAdd(cv2.resize(wider, (width, height)), falloff, sums))
