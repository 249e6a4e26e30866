"""RVM's last step at full resolution: `A * [r, g, b, mean(rgb)] + b` gives a color residual and alpha."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mattestream_kernels.jit import fast_jit

from ...frame import ColorSpace, Frame, Plane
from ...imaging.frames import convert_frame

Floats = NDArray[np.float32]


def apply_guided_filter(frame: Frame, coefficients: Floats) -> Frame:
    """`coefficients` is (8,H,W): A, then b. Only partly transparent pixels change color."""
    source = convert_frame(replace(frame, alpha=None), ColorSpace("rgb", profile=frame.space.profile))
    rgb, alpha = source.planes[0].copy(), np.empty(frame.size[::-1], np.uint8)
    columns, column_weights = np.empty(frame.size[0], np.uint32), np.empty(frame.size[0], np.float32)
    row = np.empty((8, coefficients.shape[2] + 1), np.float32)
    _filter_rows(rgb, np.ascontiguousarray(coefficients), alpha, columns, column_weights, row)
    return Frame((rgb,), source.space, alpha)


@fast_jit
def _filter_rows(
    rgb: Plane, coefficients: Floats, alpha: Plane, columns: NDArray[np.uint32], column_weights: Floats, row: Floats
) -> None:
    (height, width), (_, row_count, column_count) = alpha.shape, coefficients.shape
    for x in range(width):
        columns[x], column_weights[x] = _locate_sample(x, width, column_count)
    for y in range(height):
        top, weight = _locate_sample(y, height, row_count)
        for channel in range(8):
            upper, lower = coefficients[channel, top], coefficients[channel, min(top + 1, row_count - 1)]
            for column in range(column_count):
                row[channel, column] = upper[column] + (lower[column] - upper[column]) * weight
            row[channel, column_count] = row[channel, column_count - 1]
        for x in range(width):
            mean = (np.float32(rgb[y, x, 0]) + np.float32(rgb[y, x, 1]) + np.float32(rgb[y, x, 2])) / np.float32(3)
            alpha[y, x] = level = _to_level(_evaluate(row, 3, columns[x], column_weights[x], mean))
            if 0 < level < 255:
                for channel in range(3):
                    sample = np.float32(rgb[y, x, channel])
                    rgb[y, x, channel] = _to_level(
                        sample + _evaluate(row, channel, columns[x], column_weights[x], sample)
                    )


@fast_jit
def _locate_sample(index: int, length: int, sample_count: int) -> tuple[int, np.float32]:
    """The preceding sample for bilinear interpolation, and the weight of the next."""
    position = max((index + 0.5) * sample_count / length - 0.5, 0)
    return int(position), np.float32(position - int(position))


@fast_jit
def _evaluate(row: Floats, channel: int, column: np.uint32, weight: np.float32, guide: np.float32) -> np.float32:
    following = column + np.uint32(1)
    gain = row[channel, column] + (row[channel, following] - row[channel, column]) * weight
    offset = row[channel + 4, column] + (row[channel + 4, following] - row[channel + 4, column]) * weight
    return np.float32(gain * guide + offset * np.float32(255))


@fast_jit
def _to_level(value: np.float32) -> np.int32:
    return np.int32(min(max(value + np.float32(0.5), np.float32(0)), np.float32(255)))
