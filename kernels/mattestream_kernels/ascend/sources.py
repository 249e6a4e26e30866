"""Inputs on the host, and how each is written into pinned memory."""

from dataclasses import dataclass

import numpy as np

from ..jobs import Array
from .blocks import split_shape

_WEIGHT_OF_BYTE = np.arange(256, dtype=np.float16) * np.float16(1 / 255)  # as the card's own uint8 blend scales it
_VALUES_PER_STEP = 1 << 16  # keeps NumPy's temporary arrays small enough for the processor's cache


@dataclass(eq=False)
class Source:
    values: Array

    def write(self, memory: Array) -> None:
        np.copyto(view_as(memory, self.values), self.values)


@dataclass(eq=False)
class Constant(Source):
    """Part of `owner`, an array that never changes, so the card may keep it."""

    owner: Array


@dataclass(eq=False)
class Weights(Source):
    """A mask, which goes to the card as float16 in 0-1."""

    full_scale: float

    def write(self, memory: Array) -> None:
        weights = memory[: self.values.size * 2].view(np.float16).reshape(self.values.shape)
        for block in split_shape(weights.shape, _VALUES_PER_STEP):
            if self.values.dtype == np.uint8:
                np.take(_WEIGHT_OF_BYTE, self.values[block], out=weights[block], mode="clip")
            else:
                np.divide(self.values[block], self.full_scale, out=weights[block], dtype=np.float32)


def view_as(memory: Array, like: Array) -> Array:
    """The first bytes of `memory`, with the type and shape of `like`."""
    return memory[: like.nbytes].view(like.dtype).reshape(like.shape)
