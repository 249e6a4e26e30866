"""PNG. Gray masks are decoded and all output is encoded with libdeflate, several times faster than with Pillow."""

import struct
from collections.abc import Iterable
from contextlib import suppress

import deflate
import numpy as np
from PIL import Image
from zlib_ng import zlib_ng

from ...frame import GRAY, Frame, Plane
from ...imaging.frames import pack_frame
from ..limits import DecodeLimits
from . import pillow, png_filters
from .decoded import DecodedImage, PixelFormat, to_dpi
from .metadata import MAX_PROFILE_BYTES
from .samples import apply_color_codes

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER, _CHUNK, _DENSITY = struct.Struct(">IIBBBBB"), struct.Struct(">I4s"), struct.Struct(">II?")
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channel count
_METADATA_CHUNKS = {b"PLTE", b"tRNS", b"eXIf", b"iCCP", b"cICP", b"pHYs"}
_MAX_CHUNKS = 1_000_000
_METERS_PER_INCH = 0.0254
_LEVEL = 1  # within a few percent of the size at zlib's level 4

_Chunk = tuple[bytes, bytes | bytearray]  # type, body


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    if data[12:16] == b"CgBI":
        raise NotImplementedError("Apple's CgBI extension is not supported")
    width, height, depth, color_type, _, _, interlaced = _HEADER.unpack_from(data, 16)
    limits.check_size(width, height)
    chunks, compressed = _parse_chunks(data)
    density = chunks.pop(b"pHYs", b"")
    x, y, is_per_meter = _DENSITY.unpack(density) if len(density) == _DENSITY.size else (0, 0, False)
    dpi = to_dpi(x, y, _METERS_PER_INCH) if is_per_meter else None
    if (depth, color_type, interlaced) == (8, 0, 0) and width * height and not chunks:
        with suppress(deflate.DeflateError):  # Pillow decides whether the file is corrupt
            rows = np.frombuffer(deflate.zlib_decompress(compressed, height * (width + 1)), np.uint8)
            frame = Frame((png_filters.unfilter_gray(rows.reshape(height, width + 1)),), GRAY)
            return DecodedImage(frame, dpi=dpi, is_exact=True)
    # Pillow rejects a file for a bad checksum or a large size of any metadata chunk, so it gets only those it needs.
    profile, codes = _decompress_profile(chunks.pop(b"iCCP", b"")), chunks.pop(b"cICP", b"")
    minimal_file = _join_chunks([(b"IHDR", data[16:29]), *chunks.items(), (b"IDAT", compressed)])
    image = pillow.open_image(minimal_file, limits, "PNG")
    image.info["icc_profile"] = profile
    _rescale_transparent_color(image, depth)
    decoded = pillow.load_image(image, pixel_format)
    if len(codes) == 4 and pixel_format != "gray":
        decoded = decoded._replace(frame=apply_color_codes(decoded.frame, codes[0], codes[1]))
    return decoded._replace(dpi=dpi or decoded.dpi)


def write(frame: Frame, quality: int) -> bytes:
    samples = np.atleast_3d(pack_frame(frame))
    chunks: list[_Chunk] = [(b"IHDR", _HEADER.pack(*frame.size, 8, _COLOR_TYPES[samples.shape[2]], 0, 0, 0))]
    if frame.space.profile:
        chunks.append((b"iCCP", b"ICC\0\0" + zlib_ng.compress(frame.space.profile)))
    if frame.dpi:
        chunks.append((b"pHYs", _DENSITY.pack(*(round(dpi / _METERS_PER_INCH) for dpi in frame.dpi), True)))
    rows = png_filters.filter_rows(samples)
    compressed = _compress_runs(rows) if frame.space == GRAY else deflate.zlib_compress(rows, _LEVEL)
    return _join_chunks([*chunks, (b"IDAT", compressed)])


def _compress_runs(rows: Plane) -> bytes:
    """A matte is mostly runs of one value, so run-length matching alone is both faster and smaller."""
    compressor = zlib_ng.compressobj(strategy=zlib_ng.Z_RLE)
    return compressor.compress(rows.data) + compressor.flush()


def _parse_chunks(data: bytes) -> tuple[dict[bytes, bytes], bytes]:
    """The metadata chunks that are used, and the compressed rows."""
    chunks, parts, view, offset = {}, [], memoryview(data), len(_SIGNATURE)
    for _ in range(_MAX_CHUNKS):
        if offset + _CHUNK.size > len(data):
            break
        length, chunk_type = _CHUNK.unpack_from(data, offset)
        body = view[offset + _CHUNK.size : offset + _CHUNK.size + length]
        if chunk_type == b"IDAT":
            parts.append(body)
        elif chunk_type in _METADATA_CHUNKS:
            chunks[chunk_type] = bytes(body)
        elif chunk_type == b"IEND":
            break
        offset += length + 12
    return chunks, b"".join(parts)


def _join_chunks(chunks: Iterable[_Chunk]) -> bytes:
    parts: list[bytes | bytearray] = [_SIGNATURE]
    for chunk_type, body in (*chunks, (b"IEND", b"")):
        checksum = deflate.crc32(body, deflate.crc32(chunk_type))
        parts += [_CHUNK.pack(len(body), chunk_type), body, checksum.to_bytes(4)]
    return b"".join(parts)


def _decompress_profile(body: bytes) -> bytes | None:
    with suppress(zlib_ng.error):  # type: ignore[arg-type]  # the stub declares an instance
        return zlib_ng.decompressobj().decompress(body.partition(b"\0")[2][1:], MAX_PROFILE_BYTES + 1) or None
    return None


def _rescale_transparent_color(image: Image.Image, depth: int) -> None:
    """Pillow scales the pixels to 8 bits, but not the color that means transparent."""
    value = image.info.get("transparency")
    if image.mode == "L" and isinstance(value, int):
        image.info["transparency"] = value * 255 // (2**depth - 1)
    elif image.mode == "RGB" and isinstance(value, tuple):
        image.info["transparency"] = tuple(level >> (depth - 8) for level in value)
