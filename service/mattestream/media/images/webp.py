"""WebP, through Pillow."""

import io
import struct

from PIL import Image

from ...errors import InvalidOptionError
from ...frame import Frame
from ...imaging.frames import pack_frame
from ..limits import DecodeLimits
from . import pillow
from .decoded import DecodedImage, PixelFormat
from .metadata import create_exif

MAX_SIDE = 16383


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    # Pillow allocates the canvas as it opens the file, so the size has to be checked before that.
    if data[12:16] == b"VP8X":
        limits.check_size(int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1)
    elif data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        limits.check_size((bits & MAX_SIDE) + 1, (bits >> 14 & MAX_SIDE) + 1)
    else:
        limits.check_size(*(side & MAX_SIDE for side in struct.unpack_from("<HH", data, 26)))
    return pillow.read(data, limits, pixel_format, "WEBP")


def write(frame: Frame, quality: int) -> bytes:
    if max(frame.size) > MAX_SIDE:
        raise InvalidOptionError(f"format: webp holds at most {MAX_SIDE} pixels per side. Use png.")
    image, file = Image.fromarray(pack_frame(frame)), io.BytesIO()
    exif = create_exif(frame.dpi) if frame.dpi else b""  # WebP has no density field of its own
    image.save(file, "WEBP", quality=quality, method=2, icc_profile=frame.space.profile, exif=exif)
    return file.getvalue()
