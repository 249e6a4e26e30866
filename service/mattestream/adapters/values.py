"""Reads what a Python caller passes: arrays, PIL images, paths, bytes and binary files."""

import io
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import InvalidOptionError, TooLargeError
from ..frame import Plane
from ..imaging.frames import pack_frame, unpack_frame
from ..imaging.samples import quantize_array
from ..media.images import pillow
from ..media.images.decoded import DecodedImage, PixelFormat
from ..settings import Settings

FileSource = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
ImageSource = FileSource | NDArray[Any] | Image.Image


def is_tensor(source: object) -> bool:
    """Without importing PyTorch."""
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].Tensor)


def read_image_source(
    field: str, source: ImageSource, settings: Settings, pixel_format: PixelFormat = "rgb", copy: bool = True
) -> bytes | DecodedImage:
    """A file's bytes, or the pixels. With `copy`, the caller may reuse its array at once."""
    if isinstance(source, Image.Image):
        return pillow.load_image(source, pixel_format)
    if isinstance(source, np.ndarray):
        return _read_array(field, source, copy)
    return read_file_source(field, source, settings)


def read_file_source(field: str, source: FileSource, settings: Settings) -> bytes:
    with _open_file(field, source) as file:
        data = source if isinstance(source, bytes) else _read_file(file, settings.max_still_bytes + 1)
    if len(data) > settings.max_still_bytes:
        raise TooLargeError(
            f"{field}: the file exceeds {settings.max_still_bytes.human_readable()}. Raise MATTESTREAM_MAX_STILL_BYTES."
        )
    return data


def open_video_source(field: str, source: ImageSource, output: Path) -> AbstractContextManager[BinaryIO]:
    """A seekable file. Pixels become a PNG."""
    if isinstance(source, np.ndarray):
        source = Image.fromarray(pack_frame(_read_array(field, source).frame))
    if isinstance(source, Image.Image):
        source.save(file := io.BytesIO(), "png", compress_level=1, exif=source.getexif())
        return file
    if isinstance(source, str | os.PathLike) and output.exists() and output.samefile(source):
        raise InvalidOptionError(f"output: {output} is also an input. Choose another name.")
    return _open_file(field, source)


def _open_file(field: str, source: object) -> AbstractContextManager[BinaryIO]:
    if isinstance(source, str | os.PathLike):
        return Path(source).open("rb")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
        raise TypeError(
            f"{field} is a {type(source).__name__}; expected an array, a PIL image, a path, bytes or a binary file"
        )
    return nullcontext(source)  # type: ignore[arg-type]


def _read_file(file: BinaryIO, max_bytes: int) -> bytes:
    """In chunks, because `read(max_bytes)` would allocate all of them."""
    chunks = []
    while max_bytes > 0 and (chunk := file.read(min(max_bytes, 8 << 20))):
        chunks.append(chunk)
        max_bytes -= len(chunk)
    return b"".join(chunks)


def _read_array(field: str, array: NDArray[Any], copy: bool = False) -> DecodedImage:
    pixels, is_exact, inferred_scale = quantize_array(field, array)
    frame = unpack_frame(pixels.copy() if copy and pixels is array else _to_dense_view(pixels))
    return DecodedImage(frame, is_exact=is_exact, inferred_scale=inferred_scale)


def _to_dense_view(pixels: Plane) -> Plane:
    """Writeable, which the compiled loops expect. A view owns no data, so it is copied if it is the result."""
    return np.require(pixels, requirements=["C", "W"]).view()
