"""Decodes a live source into a `LiveBuffer`, on one timeline across reconnections."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from ...errors import InvalidInputError, Problem, UnavailableError, UnsupportedFormatError
from .. import ffmpeg
from ..video import demux
from ..video.decoder import VideoDecoder
from ..video.reader import DecodedFrame, get_frame_geometry, get_frame_rate
from ..video.timeline import Timeline
from .buffer import AudioItem, LiveBuffer
from .source import LiveSource
from .urls import describe_error

MAX_AUDIO_TRACKS = 8
MAX_DECODER_LAG = 1.0  # seconds; beyond it, packets are skipped until a key frame
MIN_RETRY_DELAY, MAX_RETRY_DELAY = 0.25, 4.0  # seconds
_MAX_EARLY_AUDIO_FRAMES = 256  # decoded before a connection's first video frame
_MAX_PIXELS_PER_THREAD = 1920 * 1080  # each further decoder thread adds a frame of latency
# A backlog is consumed at least this much faster than real time, so a burst loses few frames and latency recovers.
_CATCH_UP_SPEED = 2
_FATAL_ERRORS = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError)

log = logging.getLogger(__name__)


class SourceInfo(NamedTuple):
    rate: Fraction
    audio_formats: list[tuple[int, av.AudioLayout]]  # the sample rate and the layout of each track


class DecoderLag:
    """Tracks by how much decoding is behind real time. Dropping decoded frames cannot recover that."""

    def __init__(self) -> None:
        self._seconds, self._is_skipping = 0.0, False

    def add_decode_time(self, seconds: float) -> None:
        self._seconds += seconds
        self._is_skipping = self._seconds > MAX_DECODER_LAG

    def should_skip_packet(self, duration: float, is_key_frame: bool) -> bool:
        self._seconds = max(self._seconds - duration, 0)
        if is_key_frame and self._seconds <= MAX_DECODER_LAG / 2:
            self._is_skipping = False
        return self._is_skipping


class LiveReader:
    info: SourceInfo  # of the first connection; set before its first frame

    def __init__(self, source: LiveSource, stop: threading.Event, reconnect_timeout: float) -> None:
        self.buffer, self.reconnect_count, self.skipped_count = LiveBuffer(), 0, 0
        self._source, self._stop, self._reconnect_timeout = source, stop, reconnect_timeout
        self._end = 0.0  # of the last video frame, on the output's timeline
        self._may_reconnect = source.is_network
        self._last_frame_time = time.monotonic()

    def read_source(self) -> None:
        """Returns when the source ends or `stop` is set."""
        name, delay, last_reason = self._source.name, MIN_RETRY_DELAY, ""
        self._last_frame_time = disconnect_time = time.monotonic()
        while True:
            previous_end = self._end
            error = self._read_connection()
            reason = describe_error(error) if error else "End of stream"
            is_final = not self._may_reconnect or not self._reconnect_timeout or isinstance(error, _FATAL_ERRORS)
            # Some protocols report a sender's orderly close as an I/O error.
            is_expected_end = not error or (self._may_reconnect and not self._reconnect_timeout)
            if self._stop.is_set() or (is_final and self._end and is_expected_end):
                return
            if is_final:
                raise InvalidInputError(f"source: cannot read video from {name}: {reason}.")
            if self._end > previous_end:
                delay, last_reason, disconnect_time = MIN_RETRY_DELAY, "", time.monotonic()
            if time.monotonic() - disconnect_time >= self._reconnect_timeout:
                raise UnavailableError(
                    f"source: no video from {name} within reconnect_timeout={self._reconnect_timeout:g} s: {reason}."
                )
            if reason != last_reason:
                log.warning("%s: %s. Reconnecting.", name, reason)
            if self._stop.wait(delay):
                return
            delay, last_reason = min(2 * delay, MAX_RETRY_DELAY), reason

    def _read_connection(self) -> Exception | None:
        try:
            with self._source.open_container(self._stop) as container:
                is_recording = self._source.is_recording(container)
                self._may_reconnect &= not is_recording
                # HLS is live, but arrives a whole segment at a time.
                self._read_packets(container, is_paced=is_recording or container.format.name == "hls")
        except (av.FFmpegError, OSError, ValueError, IndexError) as error:
            return error
        except Problem as problem:
            # A stopped pipe looks truncated, and a sender that is starting may have no video track yet.
            if self._stop.is_set() or (self._may_reconnect and isinstance(problem, UnsupportedFormatError)):
                return problem
            raise
        return None

    def _read_packets(self, container: InputContainer, is_paced: bool) -> None:
        context = demux.find_video_stream(container, self._source.limits).cctx
        is_large = context and context.width * context.height > _MAX_PIXELS_PER_THREAD
        thread_count = ffmpeg.get_thread_count((context.width, context.height)) if is_large else 1
        decoder, timeline = VideoDecoder(container, self._source.limits, thread_count), Timeline(container)
        rate, tick = get_frame_rate(decoder.stream), float(decoder.stream.time_base)
        audio_streams = [stream for stream in container.streams.audio if stream.cctx][:MAX_AUDIO_TRACKS]
        if not self._end:
            self.info = SourceInfo(rate, [_get_audio_format(stream) for stream in audio_streams])
        early_audio: deque[AudioItem] = deque(maxlen=_MAX_EARLY_AUDIO_FRAMES)
        offset: float | None = None  # from this connection's timeline to the output's
        lag, clock_origin, has_key_frame = DecoderLag(), 0.0, False

        for packet in container.demux(decoder.stream, *audio_streams):
            if self._stop.is_set():
                return
            if packet.size:
                timeline.shift_packet(packet)
            if packet.stream_index != decoder.stream.index:
                with suppress(av.FFmpegError):  # the output fills a lost packet with silence
                    index = [stream.index for stream in audio_streams].index(packet.stream_index)
                    early_audio.extend(AudioItem(index, frame) for frame in audio_streams[index].decode(packet))
            else:
                duration = (packet.duration or 0) * tick or float(1 / rate)
                for frame in self._decode_video(decoder, packet, duration, lag):
                    has_key_frame |= frame.key_frame or packet.is_keyframe
                    if not has_key_frame:
                        continue
                    if offset is None:
                        offset, clock_origin = self._end - (frame.pts or 0) * tick, time.monotonic() - self._end
                        self.reconnect_count += self._end > 0
                        log.info("Reading %s: %dx%d.", self._source.name, frame.width, frame.height)
                    start = self._end if frame.pts is None else frame.pts * tick + offset
                    if is_paced and self._stop.wait(clock_origin + start - time.monotonic()):
                        return
                    self._put_frame(DecodedFrame(frame, start, duration, *get_frame_geometry(decoder, frame)))
            while early_audio and offset is not None:
                self._put_audio(early_audio.popleft(), offset)

    def _decode_video(
        self, decoder: VideoDecoder, packet: "av.Packet[Any]", duration: float, lag: DecoderLag
    ) -> list[av.VideoFrame]:
        if packet.size and lag.should_skip_packet(duration, packet.is_keyframe):
            self.skipped_count += 1
            return []
        start_time = time.monotonic()
        try:
            return decoder.decode(packet if packet.size else None)
        except av.FFmpegError:  # packet loss; the decoder recovers at the next key frame
            self.skipped_count += 1
            return []
        finally:
            lag.add_decode_time(time.monotonic() - start_time)

    def _put_frame(self, frame: DecodedFrame) -> None:
        self._end = max(self._end, frame.start + frame.duration)
        self.buffer.put_frame(frame, self._last_frame_time + frame.duration / _CATCH_UP_SPEED - time.monotonic())
        self._last_frame_time = time.monotonic()

    def _put_audio(self, item: AudioItem, offset: float) -> None:
        frame = item.frame
        if frame.time is not None:
            pts = round((frame.time + offset) * frame.sample_rate)
            frame.pts, frame.time_base = pts, Fraction(1, frame.sample_rate)
        self.buffer.put_audio(*item)


def _get_audio_format(stream: av.AudioStream) -> tuple[int, av.AudioLayout]:
    """Probing may end before a track's first packet."""
    return stream.cctx.sample_rate, stream.cctx.layout if stream.cctx.channels else av.AudioLayout("stereo")
