"""The bounded handover from a live source's thread: the newest video frame, and the most recent audio."""

import threading
from collections import deque
from typing import NamedTuple

import av

from ..video.reader import DecodedFrame

MAX_AUDIO_SECONDS = 5.0  # for each track


class AudioItem(NamedTuple):
    track_index: int
    frame: av.AudioFrame


class LiveBuffer:
    def __init__(self) -> None:
        self.changed = threading.Event()  # set when there is something to take
        self.dropped_count = 0
        self._lock = threading.Condition()
        self._frame: DecodedFrame | None = None
        self._audio: dict[int, deque[av.AudioFrame]] = {}

    def put_frame(self, frame: DecodedFrame, timeout: float) -> None:
        """Replaces a frame that is not taken within `timeout` seconds."""
        with self._lock:
            if not self._lock.wait_for(lambda: self._frame is None, timeout):
                self.dropped_count += 1
            self._frame = frame
        self.changed.set()

    def take_frame(self) -> DecodedFrame | None:
        with self._lock:
            frame, self._frame = self._frame, None
            self._lock.notify_all()
            return frame

    def put_audio(self, track_index: int, frame: av.AudioFrame) -> None:
        with self._lock:
            frames = self._audio.setdefault(track_index, deque())
            frames.append(frame)
            while len(frames) > 1 and len(frames) * frame.samples > MAX_AUDIO_SECONDS * frame.sample_rate:
                frames.popleft()
        self.changed.set()

    def take_audio(self) -> list[AudioItem]:
        with self._lock:
            audio, self._audio = self._audio, {}
        return [AudioItem(index, frame) for index, frames in audio.items() for frame in frames]
