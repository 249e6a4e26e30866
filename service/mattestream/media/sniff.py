"""Detects a file's format from its content. Names and content types are often wrong, so they are never used."""

import re
from contextlib import suppress
from typing import BinaryIO

from PIL import Image

from ..errors import Problem
from .limits import DecodeLimits

HEAD_BYTES = 400
_WEBP_ANIMATION_FLAG = 2

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "webp": rb"RIFF....WEBP",
    "gif": rb"GIF8[79]a",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00",
    "avif": rb"....ftyp(avi[fs]|mif1.{4}(....){0,4}avif)",
    "heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "mov": rb"....(ftypqt  |mdat)|\x00...(moov|wide|free|skip)",
    "mp4": rb"....[fs]typ",
    "webm": rb"\x1a\x45\xdf\xa3.{0,60}webm",
    "mkv": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "ts": rb"G.{187}G.{187}G|....G.{191}G.{191}G",
}
_SIGNATURE_PATTERN = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), magic) for name, magic in _SIGNATURES.items()), re.DOTALL
)

VIDEO_FORMATS = ("mp4", "mov", "webm", "mkv", "avi", "ts", "gif")
ANIMATION_FORMATS = ("gif", "png", "webp")
MEDIA_TYPES = {
    "jpeg": "image/jpeg",
    "png": "image/png",
    "webp": "image/webp",
    "gif": "image/gif",
    "mp4": "video/mp4",
    "mov": "video/quicktime",
    "webm": "video/webm",
    "mkv": "video/x-matroska",
}
FORMATS_BY_SUFFIX = {".jpg": "jpeg", **{f".{name}": name for name in MEDIA_TYPES}, ".m4v": "mp4"}


def sniff(head: bytes) -> str | None:
    match = _SIGNATURE_PATTERN.match(head)
    return match.lastgroup if match else None


def detect_format(file: BinaryIO) -> str | None:
    file.seek(0)
    name = sniff(file.read(HEAD_BYTES))
    file.seek(0)
    return name


def is_video(file: BinaryIO) -> bool:
    """True for a video that FFmpeg reads, and for a GIF, PNG or WebP with a second frame."""
    name = detect_format(file)
    if name and name not in ANIMATION_FORMATS:
        return name in VIDEO_FORMATS
    try:
        if name and _declares_one_frame(name, file.read(HEAD_BYTES)):  # opening a demuxer costs more than a small image
            return False
        file.seek(0)
        packet_count = _count_video_packets(file, name)
        return packet_count > 1 or (packet_count == 1 and not name and not _is_image(file))
    finally:
        file.seek(0)


def _declares_one_frame(name: str, head: bytes) -> bool:
    """An animated WebP sets a flag in its VP8X chunk, and an animated PNG has an acTL chunk before its first IDAT."""
    if name == "webp":
        return head[12:16] != b"VP8X" or not int.from_bytes(head[20:21]) & _WEBP_ANIMATION_FLAG
    offset = 8
    while name == "png" and (chunk_type := head[offset + 4 : offset + 8]) not in (b"acTL", b""):
        if chunk_type == b"IDAT":
            return True
        offset += int.from_bytes(head[offset : offset + 4]) + 12
    return False


def _count_video_packets(file: BinaryIO, name: str | None) -> int:
    """Up to 2. Nothing is decoded, so a huge declared size costs no memory."""
    import av  # the client imports this module, and does not need FFmpeg

    from .video import demux

    limits, count = DecodeLimits("video", max_pixels=1), 0
    with (
        suppress(Problem, av.FFmpegError, IndexError),
        demux.open_container(demux.CancellableFile(file), name, limits, demux.NO_DECODERS) as container,
    ):
        packets = container.demux(demux.find_video_stream(container, limits))
        while count < 2 and (packet := next(packets, None)) is not None:
            count += packet.size > 0
    return count


def _is_image(file: BinaryIO) -> bool:
    try:
        return Image.open(file).format != "MPEG"  # Pillow identifies MPEG video, but cannot decode it
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        return isinstance(error, Image.DecompressionBombError)
