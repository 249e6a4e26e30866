"""JPEG, kept in YUV where the result is YUV too."""

import re
import struct
from typing import NamedTuple

import av
import numpy as np
import simplejpeg

from ...errors import InvalidOptionError
from ...frame import JPEG, ColorSpace, Frame, Size
from ...imaging import color
from ...imaging.frames import unpack_frame
from ...imaging.planes import get_chroma_size, pad_to_even, resize
from ..ffmpeg import create_packet, get_av_planes
from ..limits import DecodeLimits
from . import fallback, metadata, pillow
from .decoded import DecodedImage, Dpi, PixelFormat, to_dpi

MAX_SIDE = 65500
_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_JFIF, _EXIF, _ICC, _START_OF_SCAN = 0xE0, 0xE1, 0xE2, 0xDA
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEGMENT_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_JFIF_DENSITY, _JFIF_DENSITY_OFFSET = struct.Struct(">BHH"), 11
_UNITS_PER_INCH = {1: 1, 2: 2.54}
_MAX_SEGMENTS = 65536
_PROFILE_BYTES_PER_SEGMENT = 65519
_MIN_PLANAR_PIXELS = 500_000  # below this, starting FFmpeg's decoder and blending three planes cost more than RGB
# libjpeg's warnings that mean lost pixels. Its others are about harmless deviations from the standard.
_LOST_PIXELS = re.compile("premature end|bad .* code|instead of RST", re.IGNORECASE)


class _Header(NamedTuple):
    data: bytes  # the file, without any stray bytes between its header segments
    size: Size
    depth: int
    dpi: Dpi | None
    has_metadata: bool


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    header = _parse_header(data)
    limits.check_size(*header.size)
    if header.depth != 8:
        decoded = fallback.read(header.data, "mjpeg", header.size, limits)
    else:
        decoded = _read_with_libjpeg(header, limits, pixel_format) or pillow.read(
            header.data, limits, pixel_format, "JPEG"
        )
    return decoded._replace(dpi=header.dpi) if header.dpi else decoded


def write(frame: Frame, quality: int) -> bytes:
    width, height = frame.size
    if max(width, height) > MAX_SIDE:
        raise InvalidOptionError(f"format: jpeg holds at most {MAX_SIDE} pixels per side. Use png.")
    first = frame.planes[0]
    data: bytes
    if frame.space.is_yuv:
        # The encoder reads up to the next even row and column.
        data = simplejpeg.encode_jpeg_yuv_planes(pad_to_even(first)[:height, :width], *frame.planes[1:], quality)
    elif first.ndim == 2:
        data = simplejpeg.encode_jpeg(np.ascontiguousarray(first)[..., None], quality, "GRAY", "Gray")
    else:
        data = simplejpeg.encode_jpeg(np.ascontiguousarray(first), quality, "RGB", "420")
    return _insert_metadata(data, frame) if frame.space.profile or frame.dpi else data


def _parse_header(data: bytes) -> _Header:
    """Most stream frames have no EXIF or profile, and then Pillow's slower parser is not needed."""
    spans: list[slice] = []
    offset, stray_count = 2, 0
    depth = height = width = 0
    dpi, has_metadata = None, False
    while (match := _SEGMENT_MARKER.search(data, offset)) and len(spans) < _MAX_SEGMENTS:
        start = match.start()
        marker = data[start + 1]
        stray_count += start - offset
        if marker == _START_OF_SCAN:
            if stray_count:
                data = b"".join([_START_OF_IMAGE, *(data[span] for span in spans), data[start:]])
            return _Header(data, (width, height), depth, dpi, has_metadata)
        if marker in _START_OF_FRAME:
            depth, height, width = struct.unpack_from(">BHH", data, start + 4)
        elif marker == _JFIF and data.startswith(b"JFIF", start + 4):
            unit, x, y = _JFIF_DENSITY.unpack_from(data, start + _JFIF_DENSITY_OFFSET)
            dpi = to_dpi(x, y, _UNITS_PER_INCH[unit]) if unit in _UNITS_PER_INCH else None
        elif marker in (_EXIF, _ICC):
            has_metadata = True
        offset = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        spans.append(slice(start, offset))
    raise EOFError


def _read_with_libjpeg(header: _Header, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage | None:
    """None for the variants that need Pillow."""
    data, (width, height) = header.data, header.size
    try:
        *declared_shape, components, _ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError):  # a rare subsampling
        return None
    orientation, dpi, profile = 1, None, None
    if header.has_metadata:
        image = pillow.open_image(data, limits, "JPEG")
        tags, profile = metadata.read_tags(image), metadata.get_profile(image.info.get("icc_profile"))
        orientation, dpi = metadata.get_orientation(tags), metadata.get_dpi(tags)
    if components in ("CMYK", "YCCK") or (components == "Gray" and profile) or declared_shape != [height, width]:
        return None
    profile = color.normalize_profile(profile)
    # Flipping an odd side would shift the chroma by a pixel.
    if pixel_format in ("yuv", "either") and components == "YCbCr" and (orientation == 1 or not (width | height) & 1):
        if pixel_format == "either" and width * height < _MIN_PLANAR_PIXELS:
            # Subsampling chroma that was only repeated restores the file's values.
            frame = _decode_packed(data, "RGB", profile, repeat_chroma=True)
            return DecodedImage(frame, orientation, dpi) if frame else None
        frame = _decode_planar(data, profile)
        if frame and frame.size == header.size:
            return DecodedImage(frame, orientation, dpi)
    frame = _decode_packed(data, "GRAY" if pixel_format == "gray" or components == "Gray" else "RGB", profile)
    return DecodedImage(frame, orientation, dpi) if frame else None


def _decode_planar(data: bytes, profile: bytes | None) -> Frame | None:
    """None on any FFmpeg error; libjpeg then decides whether the file is corrupt."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode", "idct": "xvid"}  # as exact as the default, and a tenth faster
    try:
        (av_frame,) = decoder.decode(create_packet(data))
    except (av.FFmpegError, ValueError):
        return None
    if not isinstance(av_frame, av.VideoFrame) or not av_frame.format.name.startswith("yuvj"):
        return None
    luma, *chroma = get_av_planes(av_frame)
    half = get_chroma_size((av_frame.width, av_frame.height))
    return Frame((luma, *(resize(plane, half) for plane in chroma)), ColorSpace(JPEG.matrix, profile=profile))


def _decode_packed(data: bytes, layout: str, profile: bytes | None, repeat_chroma: bool = False) -> Frame | None:
    """None after a harmless warning. It could hide a later one about truncation, which Pillow detects."""
    terminated = data if data.endswith(_END_OF_IMAGE) else data + _END_OF_IMAGE
    try:
        return unpack_frame(simplejpeg.decode_jpeg(terminated, layout, fastupsample=repeat_chroma), profile)
    except ValueError as warning:
        if _LOST_PIXELS.search(str(warning)):
            raise
        return None


def _insert_metadata(data: bytes, frame: Frame) -> bytes:
    """`data` is the encoder's output, which starts with a JFIF segment."""
    jfif = bytearray(data[: 4 + int.from_bytes(data[4:6])])
    if frame.dpi:
        _JFIF_DENSITY.pack_into(jfif, 2 + _JFIF_DENSITY_OFFSET, 1, *(min(round(dpi), 65535) for dpi in frame.dpi))
    profile, step = frame.space.profile or b"", _PROFILE_BYTES_PER_SEGMENT
    parts = [profile[offset : offset + step] for offset in range(0, len(profile), step)]
    segments = [
        struct.pack(">HH12sBB", 0xFFE2, len(part) + 16, b"ICC_PROFILE", number, len(parts)) + part
        for number, part in enumerate(parts, 1)
    ]
    return b"".join([jfif, *segments, memoryview(data)[len(jfif) :]])
