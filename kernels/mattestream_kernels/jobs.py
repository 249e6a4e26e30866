"""Checked kernel calls, ready for any device.

A job's `plan` raises on wrong arguments, so a device may trust what it is given. In every job, `out` is either
exactly one of the inputs or shares no memory with it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

IMAGE_TYPES = tuple(map(np.dtype, ("uint8", "float16", "float32")))
MASK_TYPES = (*IMAGE_TYPES, np.dtype("float64"))
_BOOL = np.dtype(bool)
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


@dataclass(slots=True)
class Blend:
    """`out = background + (foreground - background) * mask / full_scale`."""

    background: Array
    foreground: Array
    mask: Array
    out: Array
    full_scale: float
    # The caller will pass this same array again and never changes it, so a device may keep its own copy.
    constant_background: bool = False

    @classmethod
    def plan(
        cls,
        background: Array,
        foreground: Array,
        mask: Array,
        *,
        normalize: bool = False,
        out: Array | None = None,
        constant_background: bool = False,
        names: tuple[str, str, str] = ("background", "foreground", "mask"),
    ) -> Self:
        _require_type(names[0], background, IMAGE_TYPES)
        _require_type(names[1], foreground, (background.dtype,))
        _require_type(names[2], mask, MASK_TYPES)
        shape = background.shape
        if not (len(shape) == 2 or (len(shape) in (3, 4) and shape[-1] in (1, 3, 4))):
            raise ValueError(f"{names[0]} has shape {shape}; expected (H,W), (H,W,C) or (N,H,W,C) with C 1, 3 or 4")
        if foreground.shape != shape:
            raise ValueError(f"{names[1]} has shape {foreground.shape}, but {names[0]} has {shape}")
        pixels = shape if len(shape) == 2 else shape[:-1]
        if mask.shape not in (pixels, (*pixels, 1), shape):
            raise ValueError(
                f"{names[2]} has shape {mask.shape}; images of shape {shape} need {pixels}, with 1, C or no channels"
            )
        full_scale = 255.0 if normalize or mask.dtype == np.uint8 else 1.0
        result, inputs = _output(out, shape, background.dtype, background, foreground, mask)
        return cls(inputs[0], inputs[1], inputs[2], result, full_scale, constant_background)

    @classmethod
    def plan_overlay(cls, rgb: Array, alpha: Array, frame: Array, *, out: Array | None = None) -> Self:
        for name, array in (("rgb", rgb), ("alpha", alpha), ("frame", frame)):
            _require_type(name, array, IMAGE_TYPES[:1])
        return cls.plan(frame, rgb, alpha, out=out, names=("frame", "rgb", "alpha"))

    def with_channel_axis(self) -> tuple[Array, Array, Array, Array]:
        """Views of the background, foreground, mask and out, each `(H,W,C)` or `(N,H,W,C)`."""
        mask = self.mask if self.mask.ndim == max(self.out.ndim, 3) else self.mask[..., None]
        if self.out.ndim == 2:
            return self.background[..., None], self.foreground[..., None], mask, self.out[..., None]
        return self.background, self.foreground, mask, self.out


@dataclass(slots=True)
class Select:
    """`out = x if condition else y`. The inputs broadcast to the shape of `out`."""

    condition: Array
    x: Array
    y: Array
    out: Array

    @classmethod
    def plan(cls, condition: ArrayLike, x: ArrayLike, y: ArrayLike, *, out: Array | None = None) -> Self:
        condition = np.asarray(condition)
        x, y = _operand(x, like=y), _operand(y, like=x)
        _require_type("condition", condition, (_BOOL,))
        _require_plain_bits("x", x)
        _require_type("y", y, (x.dtype,))
        try:
            shape = np.broadcast(condition, x, y).shape
        except ValueError:
            raise ValueError(f"condition {condition.shape}, x {x.shape} and y {y.shape} do not broadcast") from None
        result, inputs = _output(out, shape, x.dtype, condition, x, y)
        return cls(inputs[0], inputs[1], inputs[2], result)


@dataclass(slots=True)
class Diagonal:
    """`out[..., i, j] = x[..., i] if i == j else 0`."""

    x: Array
    out: Array

    @classmethod
    def plan(cls, x: Array, *, out: Array | None = None) -> Self:
        x = np.asarray(x)
        _require_plain_bits("x", x)
        if x.ndim == 0:
            raise ValueError("x has shape (); expected (..., N)")
        result, inputs = _output(out, (*x.shape, x.shape[-1]), x.dtype, x)
        return cls(inputs[0], result)


Job = Blend | Select | Diagonal


def as_bits(array: Array) -> Array:
    """The same memory as unsigned integers, which any device moves unchanged."""
    bits = _BITS[array.itemsize]
    return array if array.dtype is bits else array.view(bits)


def _operand(value: ArrayLike, like: ArrayLike) -> Array:
    """A plain Python number takes the other operand's type, as in NumPy."""
    if type(value) in (bool, int, float) and isinstance(like, np.ndarray):
        return np.asarray(value, np.result_type(like, value))
    return np.asarray(value)


def _require_type(name: str, array: object, allowed: tuple[np.dtype[Any], ...]) -> None:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} is a {type(array).__name__}; expected a NumPy array")
    if array.dtype not in allowed:
        raise TypeError(f"{name} has type {array.dtype}; expected {' or '.join(map(str, allowed))}")


def _require_plain_bits(name: str, array: Array) -> None:
    if array.itemsize not in _BITS or array.dtype.hasobject:
        raise TypeError(f"{name} has type {array.dtype}; expected a 1-, 2-, 4- or 8-byte type that holds no objects")


def _output(
    out: Array | None, shape: tuple[int, ...], dtype: np.dtype[Any], *inputs: Array
) -> tuple[Array, tuple[Array, ...]]:
    """The array to write, and the inputs, with a copy in place of any that the writing would spoil."""
    if out is None:
        return np.empty(shape, dtype), inputs
    _require_type("out", out, (dtype,))
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}; expected {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    return out, tuple(array.copy() if _overlaps_askew(array, out) else array for array in inputs)


def _overlaps_askew(array: Array, out: Array) -> bool:
    if array is out or not np.may_share_memory(array, out):
        return False
    same = (array.ctypes.data, array.shape, array.strides) == (out.ctypes.data, out.shape, out.strides)
    return not same and np.shares_memory(array, out)
