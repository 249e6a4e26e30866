"""The rule by which samples of any type become 8 bits, for files, the Python API and the client."""

from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import InvalidInputError
from ..frame import Plane


class QuantizedSamples(NamedTuple):
    pixels: Plane
    is_exact: bool = False  # the values are unchanged
    inferred_scale: int | None = None  # the full scale, if it was inferred from the values


def quantize_array(field: str, array: NDArray[Any]) -> QuantizedSamples:
    """Validates a caller's array. A `uint8` one is not copied."""
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (2,), (3,), (4,)) or not array.size:
        raise InvalidInputError(f"{field}: the array has shape {array.shape}; expected (H,W), (H,W,3) or (H,W,4).")
    if array.dtype.kind not in "buif":
        raise InvalidInputError(
            f"{field}: the array has type {array.dtype}; expected uint8, bool or floats from 0 to 1."
        )
    if array.dtype == np.uint8:
        return QuantizedSamples(array, is_exact=True)
    return QuantizedSamples(array * np.uint8(255)) if array.dtype == bool else quantize_samples(array)


def quantize_samples(samples: NDArray[Any], full_scale: int | None = None) -> QuantizedSamples:
    """`full_scale` defaults to the type's, or is inferred."""
    peak = np.nanmax(samples, initial=0)
    is_float = samples.dtype.kind == "f"
    inferred_scale = None
    if not is_float and peak <= 1:  # possibly class labels
        return QuantizedSamples(samples.astype(np.uint8), is_exact=True)
    if is_float:
        # The highlights of a color image may exceed 1 by far.
        is_unit_range = peak < 2 or (samples.ndim == 3 and np.mean(samples[::8, ::8] < 2) > 0.5)
        full_scale = inferred_scale = 1 if is_unit_range else 255
    elif samples.dtype.kind == "u" and samples.itemsize <= 2:
        full_scale = full_scale or np.iinfo(samples.dtype).max
    elif full_scale is None:
        full_scale = inferred_scale = 255 if peak <= 255 else 65535
    return QuantizedSamples(scale_samples(samples, full_scale), inferred_scale=inferred_scale)


def scale_samples(samples: NDArray[Any], full_scale: float) -> Plane:
    if samples.dtype != np.uint16:
        with np.errstate(invalid="ignore"):
            samples = np.nan_to_num(np.clip(samples, 0, full_scale).astype(np.float32, copy=False), copy=False)
    return cast(Plane, cv2.convertScaleAbs(samples, alpha=255 / full_scale))
