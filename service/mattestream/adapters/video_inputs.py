"""Opens a video job's inputs, enforces their limits, and chooses the output format."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import BinaryIO

from ..admission import Reservation
from ..compositing.backgrounds import VideoBackground
from ..compositing.config import CompositeConfig, create_needs_alpha_error
from ..compositing.layout import get_canvas_size
from ..errors import InvalidInputError, InvalidOptionError, TooLargeError
from ..frame import Plane
from ..imaging.alpha import cuts_out_subject
from ..layout_values import CanvasSize
from ..matting.base import select_source_name
from ..media.ffmpeg import has_alpha
from ..media.images import decode_mask
from ..media.limits import DecodeLimits
from ..media.sniff import is_video
from ..media.video.demux import get_codec_name
from ..media.video.formats import FORMATS, get_output_format
from ..media.video.reader import MAX_FRAME_RATE, DecodedFrame, VideoReader
from ..media.video.seeking import TimeRange
from ..media.video.synchronizer import FrameSynchronizer
from ..media.video.writer import OutputConfig
from ..options import Options
from ..runtime import Runtime
from .layers import create_background, create_overlay

MAX_THREAD_COUNT = 8  # for each codec, and for frames in flight
MAX_OUTPUT_RATIO = 8  # the output size limit, as a multiple of max_video_bytes
# Mostly the encoder's lookahead and the decoders' reference frames.
BYTES_PER_PIXEL = {"video": 128, "mask": 32, "background": 32, "canvas_size": 128}


class VideoInputs:
    config: CompositeConfig
    _background: DecodedFrame | None

    def __init__(
        self,
        runtime: Runtime,
        files: Mapping[str, BinaryIO],
        options: Options,
        reservation: Reservation,
        resources: ExitStack,
        check_cancelled: Callable[[], None],
        seek_time: float = 0,
    ) -> None:
        """Frames before `seek_time` are skipped. Unlike `start_time`, it changes no decision about the whole video."""
        self._runtime, self._files, self._reservation, self._resources = runtime, files, reservation, resources
        self._check_cancelled = check_cancelled
        self.thread_count = min(runtime.worker_count, MAX_THREAD_COUNT)
        self._time_range = TimeRange(options.start_time or 0, options.end_time or math.inf)
        self.check_duration(self._time_range.start)
        self.reader, self.has_alpha, is_cutout = self._open_video("video")
        self.check_duration(min(self.reader.declared_duration, self._time_range.end))
        if seek_time > self.reader.first.start:
            self.reader.trim(self._time_range._replace(start=seek_time))
        # Decided once, since single frames may be opaque.
        options = options.model_copy(update={"matte": select_source_name(options, "mask" in files, lambda: is_cutout)})
        self._open_mask()
        self._open_layers(options)
        self.canvas_size = get_canvas_size(self.config, None)
        if self.canvas_size:  # fixed now, since a background video may change its size
            self.config.canvas_limits.check_size(*self.canvas_size)
            resolved = {"canvas_size": CanvasSize(*self.canvas_size)}
            self.config = replace(self.config, options=options.model_copy(update=resolved))

    def choose_output(self) -> tuple[str, OutputConfig]:
        """The format's name, and the writer's configuration."""
        reader, options, transparent = self.reader, self.config.options, self.config.is_transparent
        name = options.format or (reader.format if reader.format in FORMATS else "mp4")
        if name not in FORMATS:
            raise InvalidOptionError(f"format: {name} is for images. For a video use {', '.join(FORMATS)}.")
        if transparent and not options.format and not (self.has_alpha and FORMATS[name].alpha_codec):
            name = "webm"
        output_format = get_output_format(name, reader.format, get_codec_name(reader.stream), reader.stream.profile)
        codec = output_format.alpha_codec if transparent else output_format.codec
        if codec is None:
            raise create_needs_alpha_error("format", name, (other for other in FORMATS if FORMATS[other].alpha_codec))
        space = codec.target.get_space(reader.first.to_frame())
        max_bytes = self._runtime.settings.max_video_bytes * MAX_OUTPUT_RATIO
        return name, OutputConfig(
            output_format, codec, space, transparent, options.quality, self.thread_count, max_bytes, self.canvas_size
        )

    def get_mask(self, frame: DecodedFrame) -> Callable[[], Plane | None]:
        """Call in frame order. The returned function converts the mask, and any thread may call it."""
        if self._masks is None:
            return lambda: self._image_mask
        mask = self._masks.get_frame(frame.start - self.reader.origin, frame.duration)
        if mask is None:
            raise InvalidInputError(
                f"mask: it is {self._masks.end:.2f} s long, but the video is {self.reader.measure_duration():.2f} s. "
                "Send a mask that covers the whole video.",
                code="mask_too_short",
            )
        return lambda: mask.to_mask(self._mask_has_alpha).fit_to_frame(self.reader.size, frame.orientation)

    def advance_background(self, frame: DecodedFrame) -> bool:
        """Call in frame order. Returns whether `config` has changed."""
        if not self._backgrounds:
            return False
        background = self._backgrounds.get_frame(frame.start - self.reader.origin, frame.duration)
        if background is None or background is self._background:
            return False
        self._background = background
        self.config = replace(
            self.config, background=VideoBackground(background.to_frame, float(background.pixel_aspect))
        )
        return True

    def get_progress(self, frame: DecodedFrame) -> tuple[float, float]:
        """The seconds of the range that end with `frame`, and their total, or 0 if that is unknown."""
        start, end = self._time_range
        end = min(end, self.reader.estimated_duration or math.inf)
        return frame.start + frame.duration - start, max(end - start, 0) if math.isfinite(end) else 0

    def check_duration(self, seconds: float, frame_count: int = 0) -> None:
        limit = self._runtime.settings.max_video_seconds
        # Audio often ends slightly after the last frame.
        if seconds > limit + 0.5 or frame_count > limit * MAX_FRAME_RATE:
            raise TooLargeError(
                f"video: its video or audio exceeds the limit of {limit:g} s at up to {MAX_FRAME_RATE} frames a "
                "second. Split it, or use `mattestream run` without --server."
            )

    def _open_mask(self) -> None:
        self._masks: FrameSynchronizer | None = None
        self._image_mask: Plane | None = None
        if (file := self._files.get("mask")) is None:
            return
        if is_video(file):
            reader, _, self._mask_has_alpha = self._open_video("mask")
            self._masks = self._create_synchronizer([reader])
        else:
            mask = decode_mask(self._read_image("mask"), self._runtime.create_image_limits("mask", self._reservation))
            self._image_mask = mask.fit_to_frame(self.reader.size, self.reader.first.orientation)

    def _open_layers(self, options: Options) -> None:
        file = self._files.get("background")
        readers = map(self._create_reader, repeat("background"))
        self._backgrounds = self._create_synchronizer(readers) if file and is_video(file) else None
        self._background = None
        background = self._read_image("background") if file and not self._backgrounds else None
        overlay = self._read_image("overlay") if "overlay" in self._files else None
        self.config = CompositeConfig(
            options,
            create_background(self._runtime, background, self._reservation),
            create_overlay(self._runtime, overlay, self._reservation),
            float(self.reader.pixel_aspect),
            # A local caller has no limit on a video's pixels, but a mistyped canvas must not exhaust memory.
            self._create_limits("canvas_size", self._runtime.settings.max_still_pixels),
        )
        self.advance_background(self.reader.first)

    def _open_video(self, field: str) -> tuple[VideoReader, bool, bool]:
        """A reader at the start of the file, whether any frame is transparent, and whether any cuts out a subject."""
        reader, is_transparent, is_cutout = self._create_reader(field), False, False
        if has_alpha(reader.first.av_frame):  # many opaque videos have an alpha channel
            with reader:
                for index, decoded in enumerate(reader.read_frames()):
                    self.check_duration(decoded.start, index)
                    if (alpha := decoded.to_frame().alpha) is not None and alpha.min() < 255:
                        is_transparent, is_cutout = True, bool(alpha.any()) and cuts_out_subject(alpha)
                    if is_cutout:
                        break
            reader = self._create_reader(field)
        return self._resources.enter_context(reader), is_transparent, is_cutout

    def _create_limits(self, field: str, max_pixels: int = sys.maxsize) -> DecodeLimits:
        reservation = self._reservation  # a reference to `self` would be a cycle, which keeps the decoders' threads

        def reserve(pixel_count: int) -> None:
            reservation.reserve(field, pixel_count * BYTES_PER_PIXEL[field])

        return DecodeLimits(field, min(self._runtime.settings.max_video_pixels, max_pixels), reserve=reserve)

    def _create_reader(self, field: str) -> VideoReader:
        limits = self._create_limits(field)
        reserve_audio = partial(self._reservation.reserve, "audio") if field == "video" else None
        reader = VideoReader(self._files[field], limits, self.thread_count, self._check_cancelled, reserve_audio)
        if field == "video" and self._time_range != TimeRange():
            with ExitStack() as on_error:
                on_error.enter_context(reader).trim(self._time_range)
                on_error.pop_all()
        return reader

    def _create_synchronizer(self, readers: Iterable[VideoReader]) -> FrameSynchronizer:
        """Masks and backgrounds follow the untrimmed video, so a range has the same frames as the whole result."""
        start_time = self.reader.first.start - self.reader.origin
        return self._resources.enter_context(closing(FrameSynchronizer(readers, start_time)))

    def _read_image(self, field: str) -> bytes:
        limit, file = self._runtime.settings.max_still_bytes, self._files[field]
        if (size := file.seek(0, 2)) > limit:
            raise TooLargeError(f"{field}: the image exceeds max_still_bytes={limit.human_readable()}.")
        self._reservation.reserve(f"{field} file", size)
        file.seek(0)
        return file.read()
