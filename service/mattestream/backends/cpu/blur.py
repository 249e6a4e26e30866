"""Blurs a frame's own background. The subject is excluded, so it casts no halo."""

import math
from typing import cast

import cv2
import numpy as np

from mattestream_kernels.jit import fast_jit

from ...frame import Frame, Plane
from ...imaging.frames import get_plane_mattes
from ...imaging.planes import get_size
from ...refinement.grids import Floats, spread, threshold_mask

# From this sigma up, blurring a grid of cells half a sigma wide is as good as blurring the pixels.
_COARSE_SIGMA = 6.0
_MIN_CELL_COUNT = 32
_MIN_SUBJECT_ALPHA = 6  # a lossy mask's black is not quite 0


def blur_background(frame: Frame, radius: float) -> Frame:
    """`radius` is the Gaussian's sigma, in pixels. The frame's alpha marks the subject."""
    assert frame.alpha is not None
    planes = zip(frame.planes, get_plane_mattes(frame, frame.alpha), (radius, radius / 2, radius / 2), strict=False)
    return Frame(tuple(_blur_plane(*each) for each in planes), frame.space)


def _blur_plane(plane: Plane, matte: Plane, sigma: float) -> Plane:
    if sigma >= _COARSE_SIGMA:
        return _blur_on_grid(plane, matte, sigma)
    inpainted = plane.copy()
    cv2.copyTo(_blur_on_grid(plane, matte, 1.5 * _COARSE_SIGMA), threshold_mask(matte, _MIN_SUBJECT_ALPHA), inpainted)
    # Any narrower kernel leaves the pixels as they are, and the narrowest would divide by zero.
    return cast(Plane, cv2.GaussianBlur(inpainted, (0, 0), max(sigma, 0.1), dst=inpainted))


def _blur_on_grid(plane: Plane, matte: Plane, sigma: float) -> Plane:
    width, height = get_size(plane)
    cell = max(1, min(sigma / 2, max(width, height) / _MIN_CELL_COUNT))
    columns, rows, channels = math.ceil(width / cell), math.ceil(height / cell), plane.size // matte.size
    sums = np.zeros((rows, columns, channels + 1), np.float32)
    row_sums = np.zeros(width * channels, np.float32), np.zeros(width, np.float32)
    _sum_background(_to_contiguous_rows(plane), _to_contiguous_rows(matte), *row_sums, sums)

    # Summing cells and enlarging them again blur too, with a variance of a quarter of a cell.
    horizontal, vertical = (((sigma * share) ** 2 - 0.25) ** 0.5 for share in (columns / width, rows / height))
    sums = cast(Floats, cv2.GaussianBlur(sums, (0, 0), horizontal, sigmaY=vertical, borderType=cv2.BORDER_REFLECT))
    sums = spread(sums, falloff=0.002)
    means = sums[..., :-1] / np.maximum(sums[..., -1:], np.float32(1e-30))
    return cast(Plane, cv2.resize(cv2.convertScaleAbs(means), (width, height)))


def _to_contiguous_rows(plane: Plane) -> Plane:
    """One layout, so that the loop is compiled once."""
    return np.ascontiguousarray(plane).reshape(len(plane), -1)


@fast_jit
def _sum_background(plane: Plane, matte: Plane, weighted: Floats, weights: Floats, sums: Floats) -> None:
    """Each cell gets the weighted sum of each channel, then the sum of the weights."""
    height, width = matte.shape
    rows, channels = sums.shape[0], sums.shape[2] - 1
    for y in range(height):
        if channels == 1:
            for x in range(width):
                weight = _get_background_weight(matte[y, x])
                weights[x] += weight
                weighted[x] += weight * np.float32(plane[y, x])
        else:
            for x in range(width):
                weight = _get_background_weight(matte[y, x])
                weights[x] += weight
                for channel in range(3):
                    weighted[3 * x + channel] += weight * np.float32(plane[y, 3 * x + channel])

        row = (2 * y + 1) * rows // (2 * height)
        if (2 * y + 3) * rows // (2 * height) > row or y == height - 1:
            for channel in range(channels):
                _sum_cells(weighted[channel::channels], sums[row, :, channel])
            _sum_cells(weights, sums[row, :, channels])
            weighted.fill(0)
            weights.fill(0)


@fast_jit
def _sum_cells(row: Floats, cells: Floats) -> None:
    horizontal, start = len(row) / len(cells), 0
    for cell in range(len(cells)):
        stop, total = int((cell + 1) * horizontal + 0.5), np.float32(0)
        for x in range(np.uint64(start), np.uint64(stop)):
            total += row[x]
        cells[cell], start = total, stop


@fast_jit
def _get_background_weight(alpha: np.uint8) -> np.float32:
    """Steep, because a soft pixel holds some of the subject's color."""
    transparency = np.float32(1) - np.float32(alpha) / np.float32(255)
    return np.float32(transparency**8) if alpha < 255 else np.float32(0)
