"""Intermediate alpha over an area wider than an edge is the network's uncertainty, and seldom transparency."""

from typing import cast

import cv2
import numpy as np

from ..frame import Plane
from .grids import dilate_mask, erode_mask, stretch_levels, threshold_mask

_MIN_LEVEL, _MAX_LEVEL = 25, 230
_MAX_EDGE_RADIUS = 2  # in the network's pixels
_UNCERTAIN_RANGE = 0.05, 0.45  # most of what RVM is uncertain of is clothing or a held object


def resolve_uncertain_areas(alpha: Plane) -> tuple[Plane, float]:
    """`alpha` with those areas biased toward the subject, and their share of the matte. Edges are unchanged."""
    uncertain = erode_mask(threshold_mask(alpha, _MIN_LEVEL) & ~threshold_mask(alpha, _MAX_LEVEL), _MAX_EDGE_RADIUS)
    if not (uncertain_count := cv2.countNonZero(uncertain)):
        return alpha, 0
    weight = cv2.blur(dilate_mask(uncertain, _MAX_EDGE_RADIUS + 1), (5, 5)) / np.float32(255)
    resolved = cv2.blendLinear(stretch_levels(alpha, *_UNCERTAIN_RANGE), alpha, weight, 1 - weight)
    return cast(Plane, resolved), uncertain_count / cv2.countNonZero(threshold_mask(alpha, _MIN_LEVEL))
