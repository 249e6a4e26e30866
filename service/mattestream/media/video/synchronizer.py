"""Pairs the frames of a mask video or a looping background with the main video, by timestamp."""

from collections.abc import Generator, Iterable
from dataclasses import replace

from .reader import DecodedFrame, VideoReader

# Sampling mid-frame keeps rounded timestamps from selecting a neighbor. Exactly half could fall on a boundary.
_SAMPLE_POSITION = 0.4999


class FrameSynchronizer:
    def __init__(self, readers: Iterable[VideoReader], start_time: float = 0) -> None:
        """Each reader is one pass over the same file, and is closed in turn. No call may ask for an earlier time."""
        self._frames = self._read_frames(readers, start_time)
        self._current = next(self._frames)
        self._next = next(self._frames, None)

    @property
    def end(self) -> float:
        """The end time of the current frame."""
        return self._current.start + self._current.duration

    def get_frame(self, time: float, duration: float) -> DecodedFrame | None:
        """The frame for the interval of `duration` from `time`, or None after the end of this video."""
        time += min(duration, self._current.duration) * _SAMPLE_POSITION
        while self._next and self._next.start <= time:
            self._current, self._next = self._next, next(self._frames, None)
        return self._current if self._next or time <= self.end else None

    def close(self) -> None:
        self._frames.close()

    @staticmethod
    def _read_frames(readers: Iterable[VideoReader], start_time: float) -> Generator[DecodedFrame]:
        end = period = 0.0
        for reader in readers:
            if period and start_time > end:  # skip whole loops
                end += (start_time - end) // period * period
            with reader:
                offset = end - reader.origin
                if start_time > end:
                    reader.seek(start_time - offset)
                for frame in reader.read_frames():
                    yield replace(frame, start=frame.start + offset)
            # A loop shorter than a frame must not make one frame cost many passes.
            period = max(frame.start + frame.duration - reader.origin, 1 / 60)
            end += period
