"""A stream's memory reservation: a little while it is idle, and more for each frame in flight."""

import threading

from ..admission import Reservation
from ..errors import CapacityError

# Retained: the fitted background and the matte's history; the last mask; a video codec's reference frames.
_RETAINED_BYTES_PER_PIXEL, _RETAINED_BYTES_PER_MASK_PIXEL, _CODEC_BYTES_PER_PIXEL = 4, 1, 32
_BYTES_PER_PIXEL, _BYTES_PER_MASK_PIXEL, _MESSAGE_COPY_COUNT = 12, 5, 2


class StreamMemory:
    """Each size is the largest that the stream has had. A setter raises `CapacityError` if that does not fit."""

    def __init__(self, reservation: Reservation, has_codec_state: bool) -> None:
        self._reservation = reservation
        self._retained_bytes_per_pixel = _RETAINED_BYTES_PER_PIXEL + _CODEC_BYTES_PER_PIXEL * has_codec_state
        self._sizes = {"frame": 0, "mask": 0, "message": 0, "in flight": 0}
        self._lock = threading.Lock()

    def set_frame_pixel_count(self, pixel_count: int) -> None:
        self._raise_size("frame", pixel_count)

    def set_mask_pixel_count(self, pixel_count: int) -> None:
        self._raise_size("mask", pixel_count)

    def set_message_bytes(self, size: int) -> None:
        self._raise_size("message", size)

    def try_reserve_frames(self, frame_count: int) -> bool:
        """False if the last of them must wait for an earlier one. A stream's only frame cannot wait, so that raises."""
        if frame_count > 1 and not self._sizes["frame"]:  # the size is unknown until one has been decoded
            return False
        try:
            self._update_reservation("in flight", frame_count)
        except CapacityError:
            if frame_count == 1:
                raise
            return False
        return True

    def release_frames(self, remaining_count: int) -> None:
        if remaining_count < self._sizes["in flight"]:
            self._update_reservation("in flight", remaining_count)

    def _raise_size(self, name: str, size: int) -> None:
        if size > self._sizes[name]:
            self._update_reservation(name, size)

    def _update_reservation(self, name: str, size: int) -> None:
        with self._lock:
            sizes = self._sizes | {name: size}
            frame, mask, message, frame_count = sizes.values()
            retained = frame * self._retained_bytes_per_pixel + mask * _RETAINED_BYTES_PER_MASK_PIXEL + message
            per_frame = frame * _BYTES_PER_PIXEL + mask * _BYTES_PER_MASK_PIXEL + message * _MESSAGE_COPY_COUNT
            self._reservation.resize("stream", retained + per_frame * frame_count)
            self._sizes = sizes
