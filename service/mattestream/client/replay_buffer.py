"""A stream's outgoing messages, retained for as long as a new connection would need them. No I/O."""

import json
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import wire
from ..options import Options
from ..wire import Kind

MAX_REPLAY_BYTES = 64 << 20  # of acknowledged packets, retained back to the last key frame

_KEY_FRAME_TESTS: dict[str, Callable[[bytes], object]] = {
    "h264": re.compile(rb"\x00\x00\x01[\x25\x45\x65]").search,
    "vp8": lambda data: data and not data[0] & 1,
    "vp9": lambda data: data and not data[0] & 0b1100,
}
_H264_PARAMETER_SETS = re.compile(rb"\x00\x00\x01[\x27\x47\x67\x28\x48\x68].*?(?=\x00\x00\x01)", re.DOTALL)


@dataclass(eq=False)
class Packet:
    kind: Kind
    seq: int
    data: bytes
    timestamp: int = 0
    mask: bytes = b""
    is_key: bool = True
    acknowledged: bool = False  # the caller has its response, so the response to a replay is discarded


Message = Packet | dict[str, Any]


class ReplayBuffer:
    """Messages move from `pending` to in flight to the history, and from there into the state that precedes them."""

    def __init__(self, codec: str, mask_codec: str, options: Options) -> None:
        self.options = options
        self.pending: deque[Message] = deque()
        self.unacknowledged_count = self.unacknowledged_bytes = 0
        self._in_flight: deque[Message] = deque()
        self._history: list[Message] = []  # empty, or starts at a key frame
        self._history_bytes = 0
        self._codec, self._key_tests = codec, (_KEY_FRAME_TESTS.get(codec), _KEY_FRAME_TESTS.get(mask_codec))
        self.is_inter_coded = any(self._key_tests)
        self._images: dict[Kind, Packet] = {}
        self._mask = self._parameter_sets = b""
        self._is_first_frame = self._is_replaying = False

    def add_frame(self, seq: int, timestamp: int, data: bytes, mask: bytes) -> None:
        is_key = all(test(part) for test, part in zip(self._key_tests, (data, mask), strict=True) if test)
        self.pending.append(Packet(Kind.FRAME, seq, data, timestamp, mask, is_key))
        self.unacknowledged_count += 1
        self.unacknowledged_bytes += len(data)

    def rewind(self) -> list[bytes]:
        """Requeue everything for a new connection. Returns the messages that follow its `start` with `options`."""
        self.pending.extendleft(reversed([*self._history, *self._in_flight]))
        self._history, self._history_bytes, self._in_flight = [], 0, deque()
        self._is_first_frame, self._is_replaying = True, False
        return [wire.pack(image.kind, image.seq, 0, image.data) for image in self._images.values()]

    def pop_message(self) -> str | bytes:
        if self._is_replaying and (frame := _as_frame(self.pending[0])) and not frame.acknowledged:
            # The new encoder's first key frame is the response to a replay, which the caller never sees.
            self._is_replaying = False
            return json.dumps({"type": "keyframe"})
        self._in_flight.append(message := self.pending.popleft())
        if isinstance(message, dict):
            return json.dumps(message)
        data, mask = message.data, message.mask
        if message.kind == Kind.FRAME:
            if self._is_first_frame:
                data, mask = self._parameter_sets + data, mask or self._mask
            self._is_first_frame, self._is_replaying = False, message.acknowledged
        return wire.pack(message.kind, message.seq, message.timestamp, data, mask, is_key=message.is_key)

    def acknowledge_frame(self) -> bool:
        """Record the response to the oldest frame in flight. Returns False if that frame was a replay."""
        while not (frame := _as_frame(message := self._in_flight.popleft())):
            self._history.append(message)
        if frame.is_key:
            self._evict_history()
        is_replayable = self.is_inter_coded and (frame.is_key or self._history_bytes > 0)
        self._history.append(frame)
        self._history_bytes += len(frame.data) + len(frame.mask)
        if not is_replayable or self._history_bytes > MAX_REPLAY_BYTES:
            self._evict_history()
        is_new, frame.acknowledged = not frame.acknowledged, True
        self.unacknowledged_count -= is_new
        self.unacknowledged_bytes -= is_new * len(frame.data)
        return is_new

    def remove_image(self, seq: int) -> None:
        """The server rejected this background or overlay, so the previous one stays in effect."""
        for message in self._in_flight:
            if isinstance(message, Packet) and message.kind != Kind.FRAME and message.seq == seq:
                self._in_flight.remove(message)
                return

    def drop_frames(self) -> list[int]:
        """Remove every frame, and return the `seq` of those with no response."""
        self._evict_history()
        self.rewind()
        frames = list(filter(None, map(_as_frame, self.pending)))
        for frame in frames:
            self._apply_message(frame)
        self.pending = deque(message for message in self.pending if not _as_frame(message))
        self.unacknowledged_count = self.unacknowledged_bytes = 0
        return [frame.seq for frame in frames if not frame.acknowledged]

    def discard_in_flight(self) -> None:
        """For a container stream, whose responses do not correspond to its messages."""
        self._in_flight.clear()
        self.unacknowledged_count = self.unacknowledged_bytes = 0

    def _evict_history(self) -> None:
        for message in self._history:
            self._apply_message(message)
        self._history, self._history_bytes = [], 0

    def _apply_message(self, message: Message) -> None:
        if isinstance(message, dict):
            self.options = self.options.apply_changes(message.get("options", {}))
            if self.options.replaces_background:
                self._images.pop(Kind.BACKGROUND, None)
        elif message.kind == Kind.FRAME:
            self._mask = message.mask or self._mask
            if self._codec == "h264" and message.is_key:  # some encoders send the SPS and PPS only once
                self._parameter_sets = b"".join(_H264_PARAMETER_SETS.findall(message.data)) or self._parameter_sets
        else:
            self._images[message.kind] = message
            if message.kind == Kind.BACKGROUND:
                self.options = self.options.apply_changes({"color": None, "blur": None})


def _as_frame(message: Message) -> Packet | None:
    return message if isinstance(message, Packet) and message.kind == Kind.FRAME else None
