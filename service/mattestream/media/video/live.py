"""Decodes a container that arrives in chunks split at any byte, as from MediaRecorder."""

import threading
from queue import SimpleQueue
from typing import NamedTuple

import av

from ...errors import MissingReferenceError, TooLargeError
from ...frame import Frame
from ...imaging.frames import orient_frame
from .. import ffmpeg
from ..limits import DecodeLimits
from ..sniff import HEAD_BYTES, sniff
from . import demux
from .decoder import VideoDecoder

# Start on the first frame, without reading ahead to measure the frame rate.
_NO_PROBING = {"probesize": "32", "analyzeduration": "1", "fpsprobesize": "0"}
# MPEG-TS, FLV and others declare their tracks in packets, not in a header.
_SHORT_PROBING = {**_NO_PROBING, "probesize": "500000", "formatprobesize": "8192"}


class LiveFrame(NamedTuple):
    microseconds: int
    frame: Frame | MissingReferenceError


class LiveContainer:
    """FFmpeg pulls its input, so it runs on its own thread, as a coroutine: it or the caller always waits."""

    def __init__(self, limits: DecodeLimits, max_frame_bytes: int) -> None:
        self._limits, self._max_frame_bytes = limits, max_frame_bytes
        self._chunks: SimpleQueue[bytes | None] = SimpleQueue()
        self._results: SimpleQueue[LiveFrame | Exception | None] = SimpleQueue()
        self._buffer = bytearray()
        self._bytes_since_frame = self._box_bytes_left = 0
        self._is_mp4 = self._ended = self._closed = self._finished = False
        threading.Thread(target=self._run, name="demuxer", daemon=True).start()

    def advance(self, chunk: bytes | None = b"") -> LiveFrame | None:
        """Append `chunk`; None ends the input. Return the next frame, or None if that needs more bytes."""
        if self._finished:
            return None
        self._chunks.put(chunk)
        result = self._results.get()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._closed = True
        self._chunks.put(None)

    def read(self, count: int) -> bytes:
        """Called by FFmpeg."""
        while not (ready := self._count_ready_bytes()) and not self._ended:
            if len(self._buffer) > self._max_frame_bytes:
                break
            self._yield_result(None)
        data = bytes(self._buffer[: min(count, ready or count)])
        del self._buffer[: len(data)]
        self._box_bytes_left -= len(data)
        self._bytes_since_frame += len(data)
        return b"" if self._bytes_since_frame > self._max_frame_bytes else data

    def _count_ready_bytes(self) -> int:
        """The MP4 demuxer seeks backward within a box, which it cannot do across two reads. So it gets whole boxes."""
        if not self._is_mp4:
            return len(self._buffer)
        if self._box_bytes_left <= 0 and len(self._buffer) >= 8:
            length = int.from_bytes(self._buffer[:4])
            self._is_mp4 = length >= 8
            self._box_bytes_left = length if self._buffer[4:8] == b"mdat" or length <= len(self._buffer) else 0
        return min(max(self._box_bytes_left, 0), len(self._buffer)) if self._is_mp4 else len(self._buffer)

    def _yield_result(self, result: LiveFrame | None) -> None:
        self._results.put(result)
        if not self._closed:
            self._wait_for_chunk()

    def _wait_for_chunk(self) -> None:
        chunk = self._chunks.get()
        self._ended |= chunk is None
        self._buffer += chunk or b""

    def _run(self) -> None:
        failure: Exception | None = None
        try:
            self._wait_for_chunk()
            self._decode()
        except (av.FFmpegError, IndexError) as error:
            failure = demux.to_input_error(self._limits, error)
        except Exception as error:
            failure = error
        if self._bytes_since_frame > self._max_frame_bytes:
            failure = TooLargeError(f"frame: {self._max_frame_bytes} bytes arrived without a video frame.")
        elif not failure and not self._ended:
            failure = demux.to_input_error(self._limits)
        self._finished = True
        self._results.put(failure)

    def _decode(self) -> None:
        while not sniff(bytes(self._buffer[:HEAD_BYTES])) and len(self._buffer) < HEAD_BYTES and not self._ended:
            self._yield_result(None)
        if not self._buffer:
            return
        name = sniff(bytes(self._buffer[:HEAD_BYTES]))
        if not name and not demux.is_recognized(bytes(self._buffer)):
            self._ended = True  # or FFmpeg would wait for more bytes to probe
        self._is_mp4 = name in ("mp4", "mov")
        options = _NO_PROBING if name in ("mp4", "mov", "webm", "mkv") else _SHORT_PROBING
        with demux.open_container(self, name, self._limits, options) as container:
            decoder = VideoDecoder(container, self._limits, thread_count=1)
            tick = demux.to_fraction(decoder.stream.time_base) * 1_000_000
            orientation, intact = None, True
            for packet in container.demux(decoder.stream):
                if self._closed:
                    return
                self._bytes_since_frame = 0
                try:
                    av_frames = decoder.decode(packet if packet.size else None)
                except av.FFmpegError:
                    intact = False
                    self._yield_result(LiveFrame(round((packet.pts or 0) * tick), self._create_error()))
                    continue
                for av_frame in av_frames:
                    intact = (intact or av_frame.key_frame) and not av_frame.is_corrupt
                    orientation = orientation or ffmpeg.get_orientation(av_frame)
                    frame = (
                        orient_frame(ffmpeg.from_av_frame(av_frame), orientation) if intact else self._create_error()
                    )
                    self._yield_result(LiveFrame(round((av_frame.pts or 0) * tick), frame))

    def _create_error(self) -> MissingReferenceError:
        return MissingReferenceError(f"{self._limits.field}: the frame is corrupt. Send a key frame.")
