"""Detects an image's format, selects its reader, and translates decoder errors."""

import io
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from PIL import Image

from ...errors import CorruptInputError, TooLargeError, UnsupportedFormatError
from ...frame import Frame
from ..limits import DecodeLimits
from ..sniff import is_video
from . import fallback, heif, jpeg, pillow, png, tiff, webp
from .decoded import DecodedImage, PixelFormat

WRITERS: dict[str, Callable[[Frame, int], bytes]] = {"jpeg": jpeg.write, "png": png.write, "webp": webp.write}

_READERS = {
    "jpeg": jpeg.read,
    "png": png.read,
    "webp": webp.read,
    "heic": heif.read,
    "tiff": tiff.read,
    "psd": fallback.read_psd,
}
# These formats are recognized without parsing, so a corrupt header is reported as such. Pillow detects all others.
_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<webp>RIFF....WEBP)|(?P<gif>GIF8[79]a)"
    rb"|(?P<tiff>II[*+]\x00|MM\x00[*+])|(?P<psd>8BPS)|(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00)"
    rb"|(?P<avif>....ftyp(avi[fs]|mif1.{4}(....){0,4}avif))|(?P<heic>....ftyp(hei[cxms]|hev[cx]|m[is]f1))",
    re.DOTALL,
)
# Pillow's plugins raise all of these on a corrupt file.
_DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    ArithmeticError,
    AttributeError,
    AssertionError,
    struct.error,
)
_PILLOW_LIMIT_ERRORS = (Image.DecompressionBombError, Image.DecompressionBombWarning)


class UprightImage(NamedTuple):
    frame: Frame
    orientation: int  # the EXIF orientation that was applied


def get_image_format(data: bytes, field: str) -> str:
    """The format's name in lower case. No pixel is decoded."""
    if match := _SIGNATURES.match(data):
        return str(match.lastgroup)
    try:
        with suppress(*_DECODE_ERRORS):
            return str(Image.open(io.BytesIO(data), formats=pillow.list_formats()).format).lower()
    except _PILLOW_LIMIT_ERRORS as error:
        raise _create_limit_error(field, error) from error
    if is_video(io.BytesIO(data)):
        raise UnsupportedFormatError(f"{field}: expected an image, but this is a video. Videos go to /v1/videos.")
    raise UnsupportedFormatError(
        f"{field}: the file is not in a supported image format, such as JPEG, PNG, WebP, HEIC, AVIF or TIFF."
    )


def get_nearest_output_format(input_format: str) -> str:
    """The key of `WRITERS` to use when no output format is requested."""
    if input_format in WRITERS:
        return input_format
    return "jpeg" if input_format in ("heic", "avif") else "png"


def decode_image(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat = "rgb") -> UprightImage:
    image = read_image(data, limits, pixel_format)
    return UprightImage(image.to_upright_frame(), image.orientation)


def read_image(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    name = get_image_format(data, limits.field)
    try:
        return _READERS.get(name, pillow.read)(data, limits, pixel_format)
    except _PILLOW_LIMIT_ERRORS as error:
        raise _create_limit_error(limits.field, error) from error
    except _DECODE_ERRORS as error:
        if isinstance(error, NotImplementedError) or str(error).startswith("Unsupported"):
            raise UnsupportedFormatError(
                f"{limits.field}: cannot decode this variant of {name}: {error}. Convert it to PNG or JPEG."
            ) from error
        raise CorruptInputError(
            f"{limits.field}: this {name} file is truncated or corrupt. Send the complete file."
        ) from error
    finally:
        limits.decoded()


def _create_limit_error(field: str, error: Exception) -> TooLargeError:
    # Pillow warns above its limit, which the host program may turn into an error, and raises at twice the limit.
    max_pixels = (Image.MAX_IMAGE_PIXELS or 0) * (1 if isinstance(error, Warning) else 2)
    return TooLargeError(
        f"{field}: the image exceeds the limit of {max_pixels / 1e6:g} megapixels. Reduce the resolution, or raise "
        "max_still_pixels (in a host program, also PIL.Image.MAX_IMAGE_PIXELS)."
    )
