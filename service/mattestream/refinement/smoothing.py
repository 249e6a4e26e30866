"""Temporal smoothing of a matte, applied only where the video is static."""

from typing import cast

import cv2
import numpy as np

from mattestream_kernels.jit import jit

from ..frame import Plane
from .motion import Motion

# A matte whose area grows by more than this in one frame has gained a person, who should not fade in.
# Nor should the last person to leave fade out of an empty one.
_MAX_AREA_GROWTH = 1.4


class TemporalSmoother:
    """Takes one session's mattes in order."""

    def __init__(self) -> None:
        self._previous: Plane | None = None

    def smooth_matte(self, alpha: Plane, motion: Motion) -> None:
        """In place."""
        previous = self._previous if motion.frames_since_cut else None
        if (
            previous is not None
            and previous.shape == alpha.shape
            and 0 < _sample_area(alpha) <= _MAX_AREA_GROWTH * _sample_area(previous)
        ):
            weights = cast(Plane, cv2.resize(cv2.convertScaleAbs(motion.history_weights, alpha=256), motion.size))
            _blend_previous(alpha.ravel(), previous.ravel(), weights.ravel())
        self._previous = alpha.copy()


def _sample_area(alpha: Plane) -> float:
    return cv2.sumElems(np.ascontiguousarray(alpha[::8]))[0]


@jit
def _blend_previous(alpha: Plane, previous: Plane, weights: Plane) -> None:
    for index in range(alpha.size):
        difference = np.int32(np.int32(previous[index]) - np.int32(alpha[index]))
        # Rounding toward the new value lets the old one decay completely.
        step = np.int32(abs(difference) * np.int32(weights[index])) >> 8
        alpha[index] += step if difference > 0 else -step
