"""A video as an image sequence: one file for each frame."""

from collections.abc import Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from ..admission import Reservation
from ..compositing.config import CompositeConfig, create_needs_alpha_error
from ..errors import InvalidOptionError
from ..frame import Frame
from ..media.images import WRITERS
from ..media.sequences import get_frame_name
from ..media.target import IMAGE_TARGETS
from ..options import Options
from ..runtime import Runtime
from .video import Progress, composite_frames, open_inputs


def write_sequence(
    runtime: Runtime,
    files: Mapping[str, BinaryIO],
    options: Options,
    pattern: Path,
    reservation: Reservation,
    progress: Progress,
) -> None:
    """As `write_video`, for an image `format`. Frames are numbered from 1."""
    if not (target := IMAGE_TARGETS.get(name := options.format or "")):
        raise InvalidOptionError(f"output: a sequence's extension must be one of {', '.join(IMAGE_TARGETS)}.")
    with open_inputs(runtime, files, options, reservation, progress) as (inputs, reporter, resources):
        if inputs.config.is_transparent and not target.supports_alpha:
            with_alpha = (other for other in IMAGE_TARGETS if IMAGE_TARGETS[other].supports_alpha)
            raise create_needs_alpha_error("format", name, with_alpha)
        space, writer = (
            target.get_space(inputs.reader.first.to_frame()),
            _SequenceWriter(runtime, pattern, name, inputs.config),
        )
        composite_frames(runtime, inputs, space, lambda _: nullcontext(writer), reporter, resources)


class _SequenceWriter:
    def __init__(self, runtime: Runtime, pattern: Path, format_name: str, config: CompositeConfig) -> None:
        self._cpu, self._pattern, self._format_name, self._config = runtime.cpu, pattern, format_name, config
        self._numbers = count(1)

    def prepare_frame(self, frame: Frame) -> bytes:
        width, height = frame.size
        size = max(round(width * self._config.output_pixel_aspect), 1), height  # images have square pixels
        return WRITERS[self._format_name](self._cpu.resize_frame(frame, size), self._config.options.quality)

    def write_frame(self, frame: bytes, start: float, duration: float) -> None:
        self._pattern.with_name(get_frame_name(self._pattern, next(self._numbers))).write_bytes(frame)

    def write_audio(self, packet: Any) -> None:
        """Images hold no audio."""
