"""Reads a video file as timestamped frames and audio packets."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, BinaryIO, Self

import av

from ...errors import CorruptInputError, InvalidOptionError
from ...frame import Frame, Size
from ...imaging.frames import get_luma, orient_frame
from .. import ffmpeg
from ..limits import DecodeLimits
from ..mask import Mask
from ..sniff import ANIMATION_FORMATS, detect_format
from . import demux
from .decoder import VideoDecoder
from .seeking import MAX_INTERLEAVE_SECONDS, TimeRange, get_packet_time, skip_to_key_frame
from .timeline import Timeline
from .truncation import is_truncated

MAX_FRAME_RATE = 240
_INDEXED_FORMATS = ("mp4", "mov", "mkv", "webm")
_AUDIO_TRACK_BYTES = 4 << 20  # a decoder, a resampler and an encoder
_PACKET_OVERHEAD_BYTES = 1024
_DURATION_TOLERANCE = 0.5  # seconds by which a complete file may be shorter than its header declares
# Browsers show an animation frame of 10 ms or less for 100 ms.
_MIN_ANIMATION_DELAY, _DEFAULT_ANIMATION_DELAY = 0.0105, 0.1


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """Conversion is left to the thread that needs the pixels."""

    av_frame: av.VideoFrame
    start: float  # seconds from the start of the file
    duration: float
    orientation: int
    pixel_aspect: Fraction  # after orientation

    def to_frame(self, prefer_rgb: bool = False) -> Frame:
        return orient_frame(ffmpeg.from_av_frame(self.av_frame, prefer_rgb=prefer_rgb), self.orientation)

    def to_mask(self, from_alpha: bool) -> Mask:
        frame = self.to_frame()
        plane = frame.alpha if from_alpha and frame.alpha is not None else get_luma(frame)
        return Mask(plane, self.orientation != 1)


class VideoReader:
    """One pass over a file. Opening it decodes the first frame, which determines the size and the orientation."""

    def __init__(
        self,
        file: BinaryIO,
        limits: DecodeLimits,
        thread_count: int = 1,
        check_cancelled: Callable[[], None] = lambda: None,
        reserve_audio: Callable[[int], None] | None = None,
    ) -> None:
        """`check_cancelled` runs for each packet. `reserve_audio` takes a byte count; without it, audio is skipped."""
        self.limits, self.format = limits, detect_format(file)
        self._check_cancelled, self._reserve_audio = check_cancelled, reserve_audio
        self._file, self._thread_count = demux.CancellableFile(file, check_cancelled), thread_count
        self.time_range, self._skips_video = TimeRange(), False
        try:
            self._open()
        except CorruptInputError:
            demux.check_declared_limits(self._file, self.format, limits)
            raise
        self.origin = self.first.start  # the time of the file's first frame, which seeking does not change
        size = self.first.av_frame.width, self.first.av_frame.height
        self.size: Size = size[::-1] if self.first.orientation > 4 else size
        self.pixel_aspect = self.first.pixel_aspect

    def read_frames(self, on_audio: Callable[["av.Packet[Any]"], None] = lambda packet: None) -> Iterator[DecodedFrame]:
        while item := self._buffered.popleft() if self._buffered else next(self._items, None):
            if isinstance(item, DecodedFrame):
                yield item
            else:
                self._check_cancelled()
                on_audio(item)

    def read_audio(self, on_audio: Callable[["av.Packet[Any]"], None]) -> None:
        """Read to the end without decoding more video."""
        self._skips_video = True
        deque(self.read_frames(on_audio), maxlen=0)

    def seek(self, time: float) -> None:
        """Make `first` a frame at or before `time`, as late as key frames allow. Call it before `read_frames`."""
        if time <= self.first.start or self.format in ANIMATION_FORMATS or self._has_decode_order():
            return
        self.close()
        with suppress(CorruptInputError):
            self._open(time)
            if self.first.start <= time:
                return
            self.close()
        self._open()  # the index is wrong, or the key frame is only a recovery point

    def trim(self, time_range: TimeRange) -> None:
        """Read only the frames that start in `time_range`, and its audio. Call it before `read_frames`."""
        self.time_range = time_range
        self.seek(time_range.start)
        audio: list[av.Packet[Any]] = []
        frames = self.read_frames(audio.append)
        first = next((frame for frame in frames if not time_range.is_before_start(frame.start)), None)
        if first is None or time_range.is_past_end(first.start):
            raise InvalidOptionError(
                f"start_time: no frame starts in the range from {time_range.start:g} s to {time_range.end:g} s. "
                f"The video is {max(self.estimated_duration, self._end):.2f} s long.",
                code="empty_range",
            )
        self.first = first
        self._buffered.extend([*filter(time_range.needs_audio_packet, audio), first])

    def measure_duration(self) -> float:
        """In seconds. For a file that does not declare it, this reads to the end."""
        if not self.declared_duration:
            deque(self._items, maxlen=0)
        return max(self.declared_duration, self._end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._items.close()
        self.container.close()

    def _open(self, seek_time: float = 0) -> None:
        (file := self._file).seek(0)
        with ExitStack() as on_error:
            self.container = on_error.enter_context(demux.open_container(file, self.format, self.limits))
            if self.format == "gif":  # Pillow allocates by the declared size while it looks for the trailer
                demux.check_frame_size(self.container, self.limits)
            position = file.tell()
            if is_truncated(file, self.format or self.container.format.name):
                raise demux.to_input_error(self.limits)
            file.seek(position)
            self._decoder = VideoDecoder(self.container, self.limits, self._thread_count)
            self.stream, self._timeline = self._decoder.stream, Timeline(self.container)
            self.time_base = demux.to_fraction(self.stream.time_base)
            self.rate = get_frame_rate(self.stream)
            self.estimated_duration = max(self.container.duration or 0, 0) / av.time_base  # 0 if unknown
            is_declared = self.container.duration_estimation_method == "stream"
            self.declared_duration = self.estimated_duration if is_declared else 0
            self._end, self._seek_time, self._is_past_end = 0.0, seek_time, False
            self._items = self._assign_timestamps(self._decode_packets())
            self._buffered: deque[DecodedFrame | av.Packet[Any]] = deque()
            while not isinstance(item := next(self._items), DecodedFrame):
                self._buffered.append(item)
            self.first = item
            self._buffered.append(item)
            on_error.pop_all()

    def _read_packets(self) -> "Iterator[av.Packet[Any]]":
        track_bytes = audio_bytes = len(self.container.streams.audio) * _AUDIO_TRACK_BYTES
        unread_bytes = 0
        if self._seek_time > MAX_INTERLEAVE_SECONDS and self.format in _INDEXED_FORMATS:
            target = self._seek_time - MAX_INTERLEAVE_SECONDS + (self.container.start_time or 0) / av.time_base
            self.container.seek(int(target / self.time_base), stream=self.stream)
        for packet in self.container.demux():
            self._check_cancelled()
            is_video = packet.stream_index == self.stream.index
            if not packet.size or not (is_video or (packet.stream and packet.stream.type == "audio")):
                continue
            # MPEG-TS sets the flag on any continuity counter reset, as between two intact segments.
            if packet.is_corrupt and not self._timeline.is_broadcast and (is_video or not self.format):
                raise ValueError("incomplete packet")
            if self.container.format.name == "yuv4mpegpipe":  # its demuxer discards a partial frame
                unread_bytes = (self.container.size or 0) - (packet.pos or 0) - packet.size
            self._timeline.shift_packet(packet)
            if self._is_past_end or self._skips_video:  # only the range's remaining audio is needed
                time = get_packet_time(packet)
                if time is None or not track_bytes or time > self.time_range.end + MAX_INTERLEAVE_SECONDS:
                    return
            if is_video:
                audio_bytes = track_bytes if self._end else audio_bytes
                yield packet
            elif self._reserve_audio and self.time_range.needs_audio_packet(packet):
                # Audio waits for the next video frame, here or in the muxer's interleaving queue.
                audio_bytes += packet.size + _PACKET_OVERHEAD_BYTES
                self._reserve_audio(audio_bytes)
                yield packet
        self._check_cancelled()
        end = self._timeline.end + max(self.container.start_time or 0, 0) / av.time_base
        is_short = not self.format and end + 1 / self.rate + _DURATION_TOLERANCE < self.declared_duration
        if is_short or unread_bytes > len(b"FRAME\n"):
            raise ValueError("truncated file")

    def _decode_packets(self) -> "Iterator[av.VideoFrame | av.Packet[Any]]":
        """A capture may start before its first key frame and end inside its last frame. Both ends are dropped."""
        packet: av.Packet[Any] | None = None  # one behind, to recognize the last
        has_key_frame = False
        packets = self._read_packets()
        if self._seek_time:
            packets = skip_to_key_frame(packets, self.stream.index, self._seek_time)
        for next_packet in packets:
            if next_packet.stream_index != self.stream.index:
                yield next_packet
                continue
            if packet:
                has_key_frame |= packet.is_keyframe
                # After a seek, the leading frames of an open GOP lack their references.
                is_leading = not self._end and (not has_key_frame or self._seek_time > 0)
                yield from self._decode(packet, skip_corrupt=is_leading)
            packet = next_packet
        size = self.container.size or 0
        if self.format == "ts" and size % 188 and size % 192 and self._decoder.context.name == "hevc":
            packet = None  # the file ends inside a transport packet, and this decoder reports no incomplete frame
        for final_packet in (packet, None) if packet else (None,):
            yield from self._decode(final_packet, skip_corrupt=self._timeline.is_broadcast)

    def _decode(self, packet: "av.Packet[Any] | None", skip_corrupt: bool) -> list[av.VideoFrame]:
        if self._is_past_end or self._skips_video:
            return []
        try:
            frames = self._decoder.decode(packet)
        except av.InvalidDataError:
            if skip_corrupt:
                return []
            raise
        if not skip_corrupt and any(frame.is_corrupt for frame in frames):
            raise ValueError("corrupt frame")
        return [frame for frame in frames if not frame.is_corrupt]

    def _assign_timestamps(
        self, items: "Iterator[av.VideoFrame | av.Packet[Any]]"
    ) -> "Generator[DecodedFrame | av.Packet[Any]]":
        previous: DecodedFrame | None = None
        tick, default_duration = float(self.time_base), float(1 / self.rate)
        try:
            for item in items:
                if isinstance(item, av.Packet):
                    yield item
                    continue
                pts = None if self._has_decode_order() else item.pts
                start, duration = self._end if pts is None else pts * tick, max(item.duration or 0, 0) * tick
                if self.format in ANIMATION_FORMATS:
                    start = self._end
                    duration = duration if duration > _MIN_ANIMATION_DELAY else _DEFAULT_ANIMATION_DELAY
                start = max(start, previous.start + tick if previous else 0)
                geometry = (
                    (previous.orientation, previous.pixel_aspect)
                    if previous
                    else get_frame_geometry(self._decoder, item)
                )
                previous = DecodedFrame(item, start, duration or default_duration, *geometry)
                self._is_past_end = self.time_range.is_past_end(start)
                if self._is_past_end and self._end:
                    continue
                self._end = start + previous.duration
                yield previous
        except (av.FFmpegError, OSError, ValueError, IndexError, OverflowError, ZeroDivisionError) as error:
            raise demux.to_input_error(self.limits, error, self._end) from error
        if previous is None:
            raise demux.to_input_error(self.limits)

    def _has_decode_order(self) -> bool:
        """These containers have a constant frame rate, and may store timestamps in decode order."""
        return self.container.format.name in ("avi", "mxf") and bool(self._decoder.context.has_b_frames)


def get_frame_rate(stream: av.VideoStream) -> Fraction:
    """For a variable frame rate, FFmpeg may guess the reciprocal of the time base."""
    rates = map(demux.to_fraction, (stream.guessed_rate, stream.average_rate))
    return next((rate for rate in rates if 0 < rate <= MAX_FRAME_RATE), Fraction(30))


def get_frame_geometry(decoder: VideoDecoder, frame: av.VideoFrame) -> tuple[int, Fraction]:
    """The orientation, and the pixel aspect ratio after it."""
    orientation = ffmpeg.get_orientation(frame)
    aspect = demux.to_fraction(decoder.stream.sample_aspect_ratio or decoder.context.sample_aspect_ratio)
    aspect = aspect if 1 / 8 <= aspect <= 8 else Fraction(1)
    return orientation, 1 / aspect if orientation > 4 else aspect
