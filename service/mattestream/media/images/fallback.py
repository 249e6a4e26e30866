"""FFmpeg decodes the sample formats that Pillow has no mode for, such as 16-bit PSD and 12-bit JPEG."""

import struct
from typing import Any

import av
from numpy.typing import NDArray

from ...frame import Size
from ..ffmpeg import create_packet
from ..limits import DecodeLimits
from . import pillow
from .decoded import DecodedImage, PixelFormat
from .samples import convert_samples

_MAX_PADDING = 64  # FFmpeg aligns each side before it applies `max_pixels`


def decode_samples(data: bytes, codec: str, size: Size) -> NDArray[Any]:
    """8-bit or 16-bit RGB or RGBA. `size` is from the file's header, and has been checked against the limits."""
    decoder = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    max_pixels = (size[0] + _MAX_PADDING) * (size[1] + _MAX_PADDING)
    # In strict mode, the TIFF decoder rejects every tag that it does not use.
    decoder.options = {"max_pixels": str(max_pixels), "err_detect": "0" if codec == "tiff" else "explode"}
    try:
        (frame,) = decoder.decode(create_packet(data))
    except av.error.PatchWelcomeError as error:
        raise NotImplementedError("its sample format or compression is not supported") from error
    except av.FFmpegError as error:
        raise ValueError(error) from error
    assert isinstance(frame, av.VideoFrame)
    components = frame.format.components
    formats = ("rgb24", "rgba") if components[0].bits <= 8 else ("rgb48le", "rgba64le")
    return frame.to_ndarray(format=formats[len(components) in (2, 4)])


def read(data: bytes, codec: str, size: Size, limits: DecodeLimits) -> DecodedImage:
    limits.check_size(*size)
    return convert_samples(decode_samples(data, codec, size))


def read_psd(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    version, height, width, depth = struct.unpack_from(">4xH8xIIH", data)
    if version == 2:
        raise NotImplementedError("PSB is not supported")
    if depth <= 8:
        return pillow.read(data, limits, pixel_format, "PSD")
    return read(data, "psd", (width, height), limits)
