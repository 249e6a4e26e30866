"""Measures where a video is static, where it moves, and when it cuts to another scene."""

from collections.abc import Iterable
from typing import NamedTuple, cast

import cv2
import numpy as np

from mattestream_kernels.jit import fast_jit

from ..frame import Plane, Size
from ..models.registry import SCENE_CUT_LEVELS
from .boxes import Box
from .grids import Floats, fit_pixel_count, get_max_channel

_MAX_HISTORY_WEIGHT = 0.92  # where nothing has moved for several frames
_MAX_NOISE = 3.0  # levels; a larger median change is camera motion
_MOTION_LEVELS = 3.0  # above the noise, at which the history has no weight


class Motion(NamedTuple):
    size: Size  # of the frame
    frames_since_cut: int
    history_weights: Floats  # for each thumbnail pixel, the weight of earlier frames in a smoothed value
    thumbnail: Floats  # smoothed by those weights, so that a slow drift accumulates until it is detected
    mean_change: float = 0


def get_thumbnail_size(size: Size) -> Size:
    return fit_pixel_count(size, 160 * 90)


class MotionMeter:
    """Takes one session's frames in order."""

    def __init__(self) -> None:
        self._previous: Motion | None = None

    def measure_motion(self, size: Size, thumbnail: Plane) -> Motion:
        self._previous = measure_motion(self._previous, size, thumbnail)
        return self._previous


def measure_motion(previous: Motion | None, size: Size, thumbnail: Plane) -> Motion:
    current = thumbnail.astype(np.float32)
    new_scene = Motion(size, 0, np.zeros(current.shape[:2], np.float32), current)
    if previous is None or previous.size != size:
        return new_scene

    change = np.empty(current.shape[:2], np.float32)
    _measure_change(current.ravel(), previous.thumbnail.ravel(), change.ravel())
    mean_change = cv2.mean(change)[0]
    if mean_change > SCENE_CUT_LEVELS + 2 * previous.mean_change:
        return new_scene._replace(mean_change=mean_change)

    samples = np.sort(change[::3, ::3], axis=None)
    noise = min(float(samples[len(samples) // 2]), _MAX_NOISE)
    local_change = cast(Floats, cv2.dilate(cv2.blur(change, (3, 3)), np.ones((3, 3), np.uint8)))
    motion = new_scene._replace(frames_since_cut=previous.frames_since_cut + 1, mean_change=mean_change)
    history = previous.history_weights.ravel(), previous.thumbnail.ravel()
    _blend_history(local_change.ravel(), 1.7 * noise, *history, motion.history_weights.ravel(), current.ravel())
    return motion


def find_change_outside(motion: Motion, earlier_thumbnail: Floats, boxes: Iterable[Box]) -> Box | None:
    """The bounds of what has changed outside `boxes`, unless that is negligible."""
    changed = get_max_channel(np.abs(motion.thumbnail - earlier_thumbnail)) > 20
    grid = changed.shape[::-1]
    for box in boxes:
        x, y, width, height = box.from_cells(motion.size, Box.whole(grid)).pixels
        changed[y : y + height + 1, x : x + width + 1] = False
    if changed.mean() <= 0.003:
        return None
    x, y, width, height = cv2.boundingRect(changed.view(np.uint8))
    return Box(x, y, x + width, y + height).from_cells(grid, Box.whole(motion.size))


@fast_jit
def _measure_change(current: Floats, previous: Floats, change: Floats) -> None:
    for pixel in range(change.size):
        red, green, blue = 3 * pixel, 3 * pixel + 1, 3 * pixel + 2
        change[pixel] = max(
            abs(current[red] - previous[red]),
            abs(current[green] - previous[green]),
            abs(current[blue] - previous[blue]),
        )


@fast_jit
def _blend_history(
    change: Floats, noise: float, previous_weights: Floats, previous: Floats, weights: Floats, current: Floats
) -> None:
    for pixel in range(change.size):
        stillness = min(max(1 - (change[pixel] - noise) / _MOTION_LEVELS, 0), 1)
        # Weights of 0, 1/2, 2/3... give the arithmetic mean of the frames since a pixel stopped moving.
        weights[pixel] = weight = min(stillness * _MAX_HISTORY_WEIGHT, 1 / (2 - previous_weights[pixel]))
        for index in range(3 * pixel, 3 * pixel + 3):
            current[index] += (previous[index] - current[index]) * weight
