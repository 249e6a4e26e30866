"""Writes timestamped frames, and the input's audio and timecode, to a video file."""

import errno
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self, cast

import av
from av.video.frame import PictureType

from ...errors import DISK_FULL, TooLargeError, UnsupportedFormatError
from ...frame import RGB, ColorSpace, Frame, Size
from ...imaging.frames import convert_frame, resize_frame
from .. import ffmpeg
from . import demux
from .audio import add_audio_tracks
from .formats import GIF, H264, PRORES, VideoCodec, VideoFormat
from .gif import quantize_frame
from .reader import VideoReader
from .timeline import shift_timestamps

_MIN_GIF_DELAY = 2  # centiseconds; browsers show a shorter frame for 100 ms
_REORDER_DEPTH = 2  # frames by which x264's dts lags its pts
_PRORES_SPACE = ColorSpace("bt709", full_range=False)


@dataclass(frozen=True)
class OutputConfig:
    format: VideoFormat
    codec: VideoCodec
    space: ColorSpace  # of the composited frames
    has_alpha: bool
    quality: int
    thread_count: int
    max_bytes: float
    canvas_size: Size | None = None  # in square pixels; None keeps the size and pixel aspect of the input


class VideoWriter:
    """The file is complete once the `with` block ends without an error."""

    def __init__(
        self,
        path: Path,
        config: OutputConfig,
        source: VideoReader,
        check_cancelled: Callable[[], None],
        time_offset: float | None = None,
    ) -> None:
        self._config, self._codec, self._source, self._check_cancelled = config, config.codec, source, check_cancelled
        self._is_prores = self._codec.encoder == PRORES.encoder
        self._pixel_format = self._codec.alpha_pixel_format if config.has_alpha else self._codec.pixel_format
        self._pixel_aspect = Fraction(1) if config.canvas_size else source.pixel_aspect
        self._size = self._get_coded_size()
        # With a finer time base, a long frame would overflow MP4's 32-bit durations.
        time_base = source.time_base if source.time_base.denominator <= 1_000_000 else Fraction(1, 90_000)
        self._time_base = Fraction(1, 100) if self._codec is GIF else time_base
        self._ticks_per_second = float(1 / self._time_base)
        self._frame_ticks = max(round(self._ticks_per_second / source.rate), 1)
        # The input time that becomes 0, in whole ticks so that rounding moves every frame equally.
        range_start = min(float(round(source.time_range.start / time_base) * time_base), source.first.start)
        self._time_offset = range_start if time_offset is None else time_offset
        self._pending: deque[av.VideoFrame] = deque()
        self._durations: dict[int | None, int] = {}
        self._last_pts, self._first_pts, self._final_pts = -_MIN_GIF_DELAY, 0, -1
        self._packet_count = self._byte_count = 0
        self._resources = resources = ExitStack()

        # A reference to `self` would be a cycle, which keeps the encoder's threads until a garbage collection.
        def reopen_output(*_: object) -> demux.CancellableFile:
            """Moving the index to the front rereads the whole file, and that must be cancellable too."""
            return demux.CancellableFile(resources.enter_context(path.open("rb")), check_cancelled)

        muxer, options = config.format.muxer, config.format.muxer_options
        self._output = av.open(f"file:{path}", "w", muxer, container_options=options, io_open=reopen_output)
        with self._translate_errors():
            self._stream = self._add_video_stream()
            self._audio_tracks = add_audio_tracks(source, self._output, config.format)

    def prepare_frame(self, frame: Frame) -> av.VideoFrame:
        """The part of writing that any thread may do, in any order."""
        if self._codec is GIF:
            return quantize_frame(convert_frame(resize_frame(frame, self._size), RGB))
        frame = convert_frame(frame, self._config.space)
        if self._is_prores:
            return ffmpeg.convert_rgb_frame(frame, self._pixel_format, _PRORES_SPACE)
        return ffmpeg.to_av_frame(frame)

    def write_frame(self, frame: av.VideoFrame, start: float, duration: float) -> None:
        pts = round((start - self._time_offset) * self._ticks_per_second)
        # At a variable frame rate, the last frame may last far beyond the range.
        duration = min(duration, max(self._source.time_range.end - start, 1.5 / self._source.rate))
        if self._codec is GIF and pts < self._last_pts + _MIN_GIF_DELAY:
            return
        self._last_pts = frame.pts = max(pts, self._last_pts + 1)
        frame.time_base = self._time_base
        min_duration = _MIN_GIF_DELAY if self._codec is GIF else 1
        self._durations[frame.pts] = max(round(duration * self._ticks_per_second), min_duration)
        self._pending.append(frame)
        if len(self._pending) > (_REORDER_DEPTH if self._codec is H264 else 0):
            with self._translate_errors():
                self._encode(self._pending.popleft())

    def write_audio(self, packet: "av.Packet[Any]") -> None:
        if track := self._audio_tracks.get(packet.stream_index):
            shift_timestamps(packet, -self._time_offset)
            with self._translate_errors():
                self._mux(track.convert_packet(packet))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if not error_type:
                with self._translate_errors():
                    self._flush()
        finally:
            self.close()

    def close(self) -> None:
        """Without the end of the `with` block, the file is incomplete."""
        with self._resources, suppress(av.FFmpegError):
            self._output.close()

    def _get_coded_size(self) -> Size:
        width, height = self._config.canvas_size or self._source.size
        if self._codec is GIF:  # it has only square pixels
            width = max(round(width * self._pixel_aspect), 1)
        elif not self._is_prores:
            width, height = width + width % 2, height + height % 2
        if max(width, height) > self._codec.max_side:
            raise TooLargeError(
                f"{self._source.limits.field}: {self._codec.encoder} cannot encode {width}x{height}: "
                f"the maximum width and height is {self._codec.max_side}."
            )
        return width, height

    def _add_video_stream(self) -> av.VideoStream:
        source, options = self._source, self._codec.options(self._config.quality)
        stream = cast(av.VideoStream, self._output.add_stream(self._codec.encoder, source.rate, options))
        context = stream.cctx
        (context.width, context.height), context.pix_fmt = self._size, self._pixel_format
        context.time_base = stream.time_base = self._time_base
        context.thread_count, context.thread_type = self._config.thread_count, "AUTO"
        if self._codec is not GIF:
            context.sample_aspect_ratio = self._pixel_aspect
            ffmpeg.set_color_tags(context, _PRORES_SPACE if self._is_prores else self._config.space)
        self._copy_timecode(stream)
        return stream

    def _copy_timecode(self, stream: av.VideoStream) -> None:
        container = self._source.container
        for metadata in (container.metadata, *(track.metadata for track in container.streams)):
            if timecode := demux.get_tag(metadata, "timecode"):
                stream.metadata["timecode"] = timecode

    def _flush(self) -> None:
        self._final_pts = self._last_pts
        for frame in self._pending:
            frame.pict_type = PictureType.P  # so that the last frame is also the last packet
            self._encode(frame)
        self._encode(None)
        for track in self._audio_tracks.values():
            self._mux(track.convert_packet(None))
        self._output.close()
        self._check_cancelled()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode_lazy(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            if self._codec is H264:
                self._adjust_dts(packet)
            self._mux([packet])

    def _adjust_dts(self, packet: "av.Packet[Any]") -> None:
        """An MP4 track lasts from its first dts to its last, so both must lag equally, even at a variable rate."""
        assert packet.pts is not None
        assert packet.dts is not None
        if not self._packet_count:
            self._first_pts = packet.pts
        if packet.dts < self._first_pts:
            packet.dts = self._first_pts - (_REORDER_DEPTH - self._packet_count) * self._frame_ticks
        elif packet.pts == self._final_pts:
            packet.dts = max(packet.dts, packet.pts - _REORDER_DEPTH * self._frame_ticks)
        self._packet_count += 1

    def _mux(self, packets: "Iterable[av.Packet[Any]]") -> None:
        for packet in packets:
            self._check_cancelled()
            self._byte_count += packet.size
            if self._byte_count > self._config.max_bytes:
                raise TooLargeError(
                    f"video: the output exceeds the limit of {self._config.max_bytes / 2**20:g} MiB. "
                    "Lower quality, choose another format, or split the video."
                )
            self._output.mux_one(packet)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """The input was decoded, so a failure here is a limit of the encoder or the muxer, not corruption."""
        try:
            yield
        except (av.FFmpegError, ValueError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno in (*DISK_FULL, errno.EIO):
                raise
            raise UnsupportedFormatError(
                f"video: {self._codec.encoder} in {self._config.format.muxer} cannot store this video's size, "
                f"timestamps or audio ({getattr(error, 'strerror', error)}). Choose another format."
            ) from error
