"""Cuts an array's shape into parts of bounded size."""

import math
from collections.abc import Iterator


def split_shape(shape: tuple[int, ...], max_size: int) -> Iterator[tuple[slice, ...]]:
    """Indices that cover `shape` with at most `max_size` elements each, cutting the outer axes first."""
    if math.prod(shape) <= max_size:
        yield (slice(None),) * len(shape)
        return
    step = max(max_size // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step):
        for inner in split_shape(shape[1:], max_size):
            yield (slice(start, start + step), *inner)
