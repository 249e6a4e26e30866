"""Writes a video as separately encoded segments, and joins them without re-encoding."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from ...errors import Problem
from ...frame import Frame
from .formats import GIF, H264
from .reader import VideoReader
from .seeking import get_packet_time
from .timeline import shift_timestamps
from .writer import OutputConfig, VideoWriter

_MIN_FRAME_COUNT = 3  # with fewer, x264 does not delay its dts, and the joined track gets a wrong duration
_TIME_TOLERANCE = 1e-6


class Segment(NamedTuple):
    """Times are those of the input, in seconds."""

    start: float
    next_start: float | None  # None for the last segment
    has_subject: bool = True  # in this segment or an earlier one


class SegmentWriter:
    """Takes frames as `VideoWriter` does. Each file has no audio, and starts with a key frame at time 0."""

    def __init__(
        self,
        config: OutputConfig,
        source: VideoReader,
        check_cancelled: Callable[[], None],
        start: float,
        segment_seconds: float,
        create_file: Callable[[], Path],
        on_segment: Callable[[Segment, Path], None],
    ) -> None:
        """Frames before `start` are discarded."""
        # Matroska stores no dts, which the join needs for B-frames.
        muxer = "mp4" if config.codec is H264 else config.format.muxer
        self._config = replace(config, format=replace(config.format, muxer=muxer, audio_encoder=None, muxer_options={}))
        self._source, self._check_cancelled = source, check_cancelled
        self._create_file, self._on_segment = create_file, on_segment
        # A GIF's frames depend on its header's palette, so its packets cannot move to another file.
        self._segment_seconds = math.inf if config.codec is GIF else segment_seconds
        self._lookahead: deque[tuple[av.VideoFrame, float, float]] = deque()
        self._open_segment(start)

    def prepare_frame(self, frame: Frame) -> av.VideoFrame:
        return self._writer.prepare_frame(frame)

    def write_frame(self, frame: av.VideoFrame, start: float, duration: float) -> None:
        if start < self._start - _TIME_TOLERANCE:
            return
        self._lookahead.append((frame, start, duration))
        if len(self._lookahead) < _MIN_FRAME_COUNT:
            return
        next_start = self._lookahead[0][1]
        if self._frame_count >= _MIN_FRAME_COUNT and next_start - self._start > self._segment_seconds - _TIME_TOLERANCE:
            self._close_segment(next_start)
            self._open_segment(next_start)
        self._writer.write_frame(*self._lookahead.popleft())
        self._frame_count += 1

    def write_audio(self, packet: "av.Packet[Any]") -> None:
        """`SegmentJoiner` takes the audio from the input, in one piece."""

    def finish(self) -> None:
        while self._lookahead:
            self._writer.write_frame(*self._lookahead.popleft())
        self._close_segment(None)

    def close(self) -> None:
        """Abandons a segment that is still open."""
        self._writer.close()

    def _open_segment(self, start: float) -> None:
        self._start, self._frame_count, self._path = start, 0, self._create_file()
        time_offset = None if self._config.codec is GIF else start
        self._writer = VideoWriter(self._path, self._config, self._source, self._check_cancelled, time_offset)

    def _close_segment(self, next_start: float | None) -> None:
        with self._writer:
            pass
        self._on_segment(Segment(self._start, next_start), self._path)


class SegmentJoiner(VideoWriter):
    """A writer whose video track is copied from segments. `source` must be at the start of its time range."""

    def __init__(
        self,
        path: Path,
        config: OutputConfig,
        source: VideoReader,
        check_cancelled: Callable[[], None],
        segments: Sequence[tuple[Segment, Path]],
    ) -> None:
        self._segments = segments
        super().__init__(path, config, source, check_cancelled)

    def copy_tracks(self) -> None:
        """Interleaves here, since the muxer's queue would otherwise hold a whole track."""
        packets = self._read_video_packets()
        next_packet = next(packets, None)

        def write_video_until(time: float) -> None:
            nonlocal next_packet
            while next_packet and (get_packet_time(next_packet) or 0) <= time:
                with self._translate_errors():
                    self._mux([next_packet])
                next_packet = next(packets, None)

        def write_audio(packet: "av.Packet[Any]") -> None:
            write_video_until((get_packet_time(packet) or 0) - self._time_offset)
            self.write_audio(packet)

        if self._audio_tracks:
            self._source.read_audio(write_audio)
        write_video_until(math.inf)

    def _add_video_stream(self) -> av.VideoStream:
        with _open_segment_file(self._segments[0][1]) as first:
            template = first.streams.video[0]
            stream = self._output.add_stream_from_template(template, opaque=True)
            self._extradata = template.cctx.extradata
            if self._is_prores:  # the tag names the profile, and a template's is not copied
                stream.cctx.codec_tag = template.cctx.codec_tag
        stream.cctx.sample_aspect_ratio = self._source.pixel_aspect
        stream.cctx.framerate = self._source.rate
        stream.time_base = self._time_base
        stream.metadata.clear()
        self._copy_timecode(stream)
        if self._config.has_alpha and self._config.format.muxer == "webm":
            stream.metadata["alpha_mode"] = "1"
        return stream

    def _encode(self, frame: av.VideoFrame | None) -> None:
        """There is no encoder to flush."""

    def _read_video_packets(self) -> "Iterator[av.Packet[Any]]":
        last_dts = -math.inf
        for segment, path in self._segments:
            with _open_segment_file(path) as container:
                stream = container.streams.video[0]
                if stream.cctx.extradata != self._extradata:
                    raise Problem("The encoder's parameters changed between segments, as after an upgrade. Resubmit.")
                for packet in container.demux(stream):
                    if not packet.size:
                        continue
                    shift_timestamps(packet, segment.start - self._time_offset)
                    assert packet.dts is not None
                    # At a variable frame rate, the dts of adjacent segments may overlap.
                    last_dts = packet.dts = int(max(packet.dts, last_dts + 1))
                    packet.stream = self._stream
                    yield packet


def _open_segment_file(path: Path) -> InputContainer:
    return av.open(f"file:{path}")
