"""The ways to call an operator. Work of one form is laid end to end and shares a launch.

An item is what a form counts: a pixel, a single value or a matrix. Items fill the rows of the tensors regardless of
the images that they came from, so sizes may be mixed and no image is too small or too wide.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np

from ..jobs import Array
from .operators import BACKGROUND_REPLACE, BLEND_IMAGES, WHERE, Operator, Tensor
from .runtime import ALIGNMENT, get_tensor_stride, round_up

# The longest side that the blends are known to take. One full row also clears their minimum of 32 pixels.
SIDE = 4096


@dataclass(frozen=True)
class Operand:
    dtype: str
    row_shape: tuple[int, ...]
    # A single row that the operator broadcasts, in place of data for each item.
    shared_row: bytes | None = None

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * np.dtype(self.dtype).itemsize

    def create_tensor(self, address: int, rows: int) -> Tensor:
        return Tensor(address, self.dtype, (1 if self.shared_row else rows, *self.row_shape))

    def get_byte_count(self, rows: int) -> int:
        return get_tensor_stride(self.row_bytes * (1 if self.shared_row else rows))


@dataclass(frozen=True)
class Form:
    operator: Operator
    inputs: tuple[Operand, ...]
    output: Operand
    items_per_row: int
    max_row_count: int = sys.maxsize

    def pad_item_count(self, items: int) -> int:
        """The item count of a piece, padded so that the next piece is aligned for a copy."""
        return round_up(items, math.gcd(ALIGNMENT, self.items_per_row))

    def get_row_count(self, items: int) -> int:
        return -(-items // self.items_per_row)

    def get_byte_count(self, items: int) -> int:
        return sum(operand.get_byte_count(self.get_row_count(items)) for operand in (*self.inputs, self.output))


def create_pixel_blend_form(image_type: str, mask_type: str) -> Form:
    """One mask value for each three channels."""
    image, mask = Operand(image_type, (SIDE, 3)), Operand(mask_type, (SIDE, 1))
    return Form(BLEND_IMAGES if mask_type == "uint8" else BACKGROUND_REPLACE, (image, image, mask), image, SIDE, SIDE)


def create_value_blend_form(image_type: str) -> Form:
    """One mask value for each image value, whatever the channels. Threes let one launch hold three times as many."""
    image, mask = Operand(image_type, (SIDE, 3)), Operand("float16", (SIDE, 3))
    return Form(BACKGROUND_REPLACE, (image, image, mask), image, SIDE * 3, SIDE)


def create_select_form(pixel_bytes: int, shared_x: bytes | None, shared_y: bytes | None) -> Form:
    """Any type is selected as its bytes, which keeps it exact and on the AI cores."""
    x, y = (Operand("uint8", (1 if shared else SIDE, pixel_bytes), shared) for shared in (shared_x, shared_y))
    return Form(WHERE, (Operand("bool", (SIDE, 1)), x, y), Operand("uint8", (SIDE, pixel_bytes)), SIDE)


def create_diagonal_form(on_diagonal: Array, value_bytes: int) -> Form:
    """A select between a vector and zero. Multiplying by an identity matrix would spread NaN and infinity."""
    rows, columns = on_diagonal.shape
    condition = Operand("bool", (rows, columns, 1), on_diagonal.tobytes())
    vector = Operand("uint8", (1, columns, value_bytes))
    zero = Operand("uint8", (1, 1, 1), bytes(1))
    return Form(WHERE, (condition, vector, zero), Operand("uint8", (rows, columns, value_bytes)), 1)
