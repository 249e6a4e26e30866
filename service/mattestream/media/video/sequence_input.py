"""Wraps an image sequence in a temporary MOV file, which every video path can then read, seek and upload."""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from ...errors import InvalidOptionError
from ...temporary_files import create_temporary_file
from ..images import WRITERS, decode_image
from ..limits import DecodeLimits
from ..sequences import list_input_frames
from ..sniff import detect_format, is_video
from .reader import MAX_FRAME_RATE, VideoReader

DEFAULT_FRAME_RATE = 30
_MAX_PIXELS = 16384 * 16384


@contextmanager
def spool_sequences(
    patterns: Mapping[str, Path], frame_rate: float | str | None, video: BinaryIO | None
) -> Iterator[dict[str, Path]]:
    """Yields a video file for each pattern. `video` is the main input, unless that is a sequence too."""
    if frame_rate is not None and not patterns:
        raise InvalidOptionError("frame_rate: it applies only to an input sequence, such as frames/%04d.png.")
    with ExitStack() as resources:
        files = {field: resources.enter_context(create_temporary_file()) for field in patterns}
        for field, pattern in patterns.items():
            _write_container(field, list_input_frames(field, pattern), _choose_rate(frame_rate, video), files[field])
        yield files


def _choose_rate(frame_rate: float | str | None, video: BinaryIO | None) -> Fraction:
    if frame_rate is None:
        if not (video and is_video(video)):
            return Fraction(DEFAULT_FRAME_RATE)
        with VideoReader(video, DecodeLimits("video", _MAX_PIXELS)) as reader:
            return reader.rate
    try:
        rate = Fraction(str(frame_rate)).limit_denominator(1001)
    except (ValueError, ZeroDivisionError):
        rate = Fraction(0)
    if not 0 < rate <= MAX_FRAME_RATE:
        raise InvalidOptionError(f"frame_rate: use a number or a ratio above 0 and up to {MAX_FRAME_RATE}.")
    ntsc_rate = round(rate) * Fraction(1000, 1001)  # 29.97 and 23.976 abbreviate these
    return ntsc_rate if rate.denominator > 1 and abs(rate - ntsc_rate) < 0.005 else rate


def _write_container(field: str, paths: list[Path], rate: Fraction, output: Path) -> None:
    """PNG and JPEG files become packets unchanged. Other formats, and JPEG among them, are converted to PNG."""
    name = "jpeg" if all(_detect_file_format(path) == "jpeg" for path in paths) else "png"

    def get_limits(path: Path) -> DecodeLimits:
        return DecodeLimits(f"{field} {path.name}", _MAX_PIXELS)

    width, height = decode_image(paths[0].read_bytes(), get_limits(paths[0])).frame.size
    with av.open(f"file:{output}", "w", "mov") as container:
        stream = container.add_mux_stream("mjpeg" if name == "jpeg" else name, rate, width=width, height=height)
        for index, path in enumerate(paths):
            data = path.read_bytes()
            if detect_format(io.BytesIO(data)) != name:
                data = WRITERS[name](decode_image(data, get_limits(path)).frame, 100)
            packet = av.Packet(data)
            packet.pts = packet.dts = index
            packet.duration, packet.time_base, packet.is_keyframe, packet.stream = 1, 1 / rate, True, stream
            container.mux_one(packet)


def _detect_file_format(path: Path) -> str | None:
    with path.open("rb") as file:
        return detect_format(file)
