"""PNG's row filters. A filtered row is one byte for the filter's type, then each sample less its prediction."""

import numpy as np

from mattestream_kernels.jit import RUN_LENGTH, jit, runs

from ...frame import Plane

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def filter_rows(samples: Plane) -> Plane:
    """(H,W,C) to filtered rows. Paeth is best on nearly every row of a photograph or a matte, so no other is tried."""
    height, width, channels = samples.shape
    rows = np.empty((height, width * channels + 1), np.uint8)
    _apply_paeth(
        np.ascontiguousarray(samples).reshape(height, -1), channels, np.zeros(width * channels, np.uint8), rows
    )
    return rows


def unfilter_gray(rows: Plane) -> Plane:
    """Filtered rows of one channel to (H,W)."""
    if max(rows[:, 0].tobytes()) > _PAETH:
        raise ValueError("unknown row filter")
    samples = np.empty((len(rows), rows.shape[1] - 1), np.uint8)
    _unfilter_rows(rows, np.zeros(samples.shape[1], np.uint8), samples)
    return samples


@jit
def _predict_paeth(left: np.int16, above: np.int16, corner: np.int16) -> np.int16:
    """The standard's predictor, rearranged to need no branch and few steps that depend on `left`."""
    threshold = np.int16(3 * corner - above - left)
    low, high = min(left, above), max(left, above)
    nearer = low if high <= threshold else corner
    return high if threshold <= low else nearer


@jit
def _apply_paeth(samples: Plane, step: int, above: Plane, rows: Plane) -> None:
    for y in range(len(samples)):
        row, out = samples[y], rows[y, 1:]
        rows[y, 0] = _PAETH
        for x in range(step):
            out[x] = row[x] - above[x]
        current, up, rest = row[step:], above[step:], out[step:]
        for x in range(len(rest)):
            rest[x] = current[x] - _predict_paeth(np.int16(row[x]), np.int16(up[x]), np.int16(above[x]))
        above = row


@jit
def _predict_sample(filter_type: int, left: np.int16, above: np.int16, corner: np.int16) -> np.int16:
    if filter_type == _PAETH:
        return _predict_paeth(left, above, corner)
    if filter_type == _AVERAGE:
        return np.int16((left + above) >> 1)
    return left if filter_type == _SUB else above if filter_type == _UP else np.int16(0)


@jit
def _unfilter_rows(rows: Plane, above: Plane, samples: Plane) -> None:
    for y in range(len(rows)):
        filter_type, deltas, row = rows[y, 0], rows[y, 1:], samples[y]
        if filter_type in (_NONE, _UP):
            for x in range(len(row)):
                row[x] = deltas[x] + (above[x] if filter_type == _UP else 0)
        else:
            _unfilter_sequentially(filter_type, deltas, above, row)
        above = row


@jit
def _unfilter_sequentially(filter_type: int, deltas: Plane, above: Plane, row: Plane) -> None:
    """Each sample depends on the previous one, except in the flat runs that make up most of a mask."""
    left = corner = np.int16(0)
    for start in range(0, len(row), RUN_LENGTH):
        stop = start + RUN_LENGTH
        is_flat = stop <= len(row) and runs.holds_only(deltas, start, 0)
        if is_flat and ((filter_type == _PAETH and left == corner) or runs.holds_only(above, start, left)):
            runs.copy(above, row, start)
            left = corner = np.int16(above[stop - 1])
            continue
        # Unsigned, so that Numba adds no test for negative indexes.
        for x in range(np.uint64(start), np.uint64(min(stop, len(row)))):
            up = np.int16(above[x])
            left = np.int16((deltas[x] + _predict_sample(filter_type, left, up, corner)) & 255)
            row[x], corner = left, up
