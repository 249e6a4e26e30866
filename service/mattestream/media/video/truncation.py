"""Detects files that end before their structure does. FFmpeg's demuxers report that as a normal end of file."""

import os
import re
import struct
from contextlib import suppress
from typing import Any

from PIL.GifImagePlugin import GifImageFile
from PIL.Image import DecompressionBombError

from .demux import CancellableFile

_MAX_ELEMENT_COUNT = 1_000_000
_MAX_HEADER_BYTES = 282  # of an Ogg page
_MAX_TRAILER_BYTES = 1 << 16
# The header, the segment and its children; a cluster's blocks and timestamp; padding.
_MATROSKA_ID = re.compile(rb"[\x10-\x1f]...|[\xa0\xa3\xe7\xec]", re.DOTALL)


def is_truncated(file: Any, name: str | None) -> bool:
    """`name` is a sniffed format or a demuxer. False for one whose structure is not checked here."""
    size: int = file.seek(0, os.SEEK_END)
    if name == "gif":
        return _read_at(file, size - 2, 2) != b"\0;" and _lacks_gif_trailer(CancellableFile(file))
    if name == "png":
        return b"IEND" not in _read_at(file, max(size - _MAX_TRAILER_BYTES, 0), _MAX_TRAILER_BYTES)
    get_length = _LENGTH_PARSERS.get(name or "")
    offset = 0
    for _ in range(_MAX_ELEMENT_COUNT):
        if not get_length or offset >= size or not (length := get_length(_read_at(file, offset, _MAX_HEADER_BYTES))):
            break
        offset += length
    return offset > size


def _read_at(file: Any, offset: int, size: int) -> bytes:
    file.seek(offset)
    return bytes(file.read(size))


def _lacks_gif_trailer(file: Any) -> bool:
    """Other data may follow the trailer. Counting frames reads to the trailer, or else to the end of the file."""
    file.seek(0)
    with suppress(OSError, SyntaxError, ValueError, IndexError, struct.error, DecompressionBombError):
        _ = GifImageFile(file).n_frames
    return bool(file.reached_eof)


# Each returns the offset from `header` to the next element, or 0 where the structure ends, as at a vendor's trailer.


def _get_box_length(header: bytes) -> int:
    length = int.from_bytes(header[:4])
    if length == 1:
        length = int.from_bytes(header[8:16])
    return length if length >= 8 and header[4:8].isalpha() and header[4:8].islower() else 0


def _get_riff_length(header: bytes) -> int:
    length = int.from_bytes(header[4:8], "little")
    return 8 + length if header[:4] == b"RIFF" and 0 < length < 0xFFFFFFFF else 0


def _get_ebml_length(header: bytes) -> int:
    match = _MATROSKA_ID.match(header)
    if not match or not header[match.end() : match.end() + 1].strip(b"\0"):
        return 0
    width = 9 - header[match.end()].bit_length()
    unknown = (1 << 7 * width) - 1  # a live recording's segment and clusters: their children follow
    length = int.from_bytes(header[match.end() : match.end() + width]) & unknown
    return match.end() + width + (0 if length == unknown else length)


def _get_flv_length(header: bytes) -> int:
    return 13 if header[:3] == b"FLV" else 15 + int.from_bytes(header[1:4]) if header[0] in (8, 9, 18) else 0


def _get_ogg_length(header: bytes) -> int:
    segment_count = int.from_bytes(header[26:27])
    return 27 + segment_count + sum(header[27 : 27 + segment_count]) if header[:4] == b"OggS" else 0


_LENGTH_PARSERS = {
    "flv": _get_flv_length,
    "ogg": _get_ogg_length,
    **dict.fromkeys(("mp4", "mov"), _get_box_length),
    **dict.fromkeys(("avi", "webp"), _get_riff_length),
    **dict.fromkeys(("mkv", "webm"), _get_ebml_length),
}
