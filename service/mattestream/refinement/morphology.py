"""Dilation and erosion of a soft matte by a disc."""

import math
from typing import cast

import cv2
import numpy as np

from ..frame import Plane

_MAX_KERNEL_RADIUS = 4
_VERTEX_COUNT = 16


def dilate_matte(alpha: Plane, radius: int) -> Plane:
    """A negative `radius` erodes. The frame's border is not an edge. The cost is logarithmic in `radius`."""
    if radius < 0:
        return ~dilate_matte(~alpha, -radius)
    reached = min(radius, _MAX_KERNEL_RADIUS)
    y, x = np.ogrid[-reached : reached + 1, -reached : reached + 1]
    alpha = cast(Plane, cv2.dilate(alpha, (np.hypot(x, y) < reached + 0.4).astype(np.uint8)))
    while reached < radius:
        # Copies of a disc, centered on a circle that is no larger, cover the disc of the summed radii.
        step = min(reached, radius - reached)
        alpha, reached = _dilate_by_circle(alpha, step), reached + step
    return alpha


def _dilate_by_circle(alpha: Plane, radius: int) -> Plane:
    result, (height, width) = alpha.copy(), alpha.shape
    for angle in np.arange(_VERTEX_COUNT) * (math.tau / _VERTEX_COUNT):
        # Clamped, so that a subject still spreads across a frame that is smaller than `radius`.
        x = max(1 - width, min(round(radius * math.cos(angle)), width - 1))
        y = max(1 - height, min(round(radius * math.sin(angle)), height - 1))
        target = result[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
        np.maximum(target, alpha[max(-y, 0) : height + min(-y, 0), max(-x, 0) : width + min(-x, 0)], out=target)
    return result
