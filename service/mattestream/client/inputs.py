"""Converts images and options to their wire form."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..options import Options
from ..temporary_files import spool_inputs

# An array is (H,W), RGB or RGBA: uint8, uint16, bool, or floats from 0 to 1.
Source = str | os.PathLike[str] | bytes | NDArray[Any]


def to_wire(options: Options) -> Mapping[str, Any]:
    return options.model_dump(mode="json", exclude_defaults=True)


def to_bytes(source: Source, codec: str = "png") -> bytes:
    """An array is encoded as `codec`. Files and bytes are sent unchanged."""
    if isinstance(source, str | os.PathLike):
        with spool_inputs({"source": Path(source)}) as paths:
            return paths["source"].read_bytes()
    if not isinstance(source, np.ndarray):
        return bytes(source)
    pixels = source
    if source.dtype != np.uint8:
        from ..imaging.samples import quantize_array  # imports OpenCV

        pixels = quantize_array("source", source).pixels
    if codec in ("rgb24", "yuv420p", "gray"):
        return pixels.tobytes()
    if codec not in ("jpeg", "png", "webp"):
        raise TypeError(f"a {codec} stream takes encoded bytes; to send arrays, use rgb24 or jpeg")
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(
        file, codec, quality=95, compress_level=1
    )
    return file.getvalue()
