"""The server's side of `/v1/stream`, as a state machine with no I/O.

Pass each message to `receive` and act on the event. The `encode_*` functions return the messages to send.
"""

import json
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .. import wire
from ..adapters.stream_config import StreamConfig
from ..errors import (
    AwaitingKeyFrameError,
    DrainingError,
    InvalidInputError,
    MissingReferenceError,
    Problem,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)
from ..media.codecs.base import EncodedFrame
from ..options import parse_model
from ..wire import Kind

MAX_TEXT_LENGTH = 16 << 10
_KINDS = frozenset(Kind)

Message = str | bytes


class ProtocolError(InvalidInputError):
    code = "protocol_error"


class State(Enum):
    NEW = auto()
    OPEN = auto()
    ENDED = auto()


@dataclass
class BinaryMessage:
    """A frame, a background or an overlay. If the message was malformed, `problem` is the error to report."""

    kind: Kind
    seq: int
    timestamp: int
    data: bytes = b""
    mask: bytes = b""
    problem: Problem | None = None


@dataclass
class Update:
    options: dict[str, Any]


class KeyFrameRequest:
    pass


class End:
    pass


Event = StreamConfig | BinaryMessage | Update | KeyFrameRequest | End


class StreamProtocol:
    def __init__(self, accepts_key: Callable[[object], bool]) -> None:
        self.state = State.NEW
        self.frame_count = self.drop_count = self.error_count = 0
        self._accepts_key = accepts_key
        self._is_key_frame_requested = False

    def receive(self, message: Message) -> Event:
        """Raises a `Problem` for a message that ends the stream; pass it to `encode_fatal_error`."""
        if self.state is State.ENDED:
            raise ProtocolError("No message may follow `end`.")
        fields = _parse_text_message(message) if isinstance(message, str) else {}
        name = fields.pop("type", None)
        if self.state is State.NEW:
            return self._parse_start(name, fields)
        if not isinstance(message, str):
            return _parse_binary_message(message)
        if name == "update" and isinstance(fields.get("options"), dict):
            return Update(fields["options"])
        if name == "keyframe":
            return KeyFrameRequest()
        if name == "end":
            self.state = State.ENDED
            return End()
        raise ProtocolError(
            f"type: {reprlib.repr(name)} is not valid here. Send update with an options object, keyframe or end."
        )

    def encode_ready(self, config: StreamConfig) -> str:
        return _encode_text("ready", **config.model_dump(mode="json") | {"output_codec": config.output_name})

    def encode_response(self, seq: int, timestamp: int, outcome: EncodedFrame | Problem | None) -> list[Message]:
        """The single response to a frame. An `outcome` of None means that a newer frame superseded it."""
        if isinstance(outcome, EncodedFrame):
            self.frame_count += 1
            self._is_key_frame_requested = False
            return [wire.pack(Kind.FRAME, seq, timestamp, outcome.data, is_key=outcome.is_key)]
        messages: list[Message] = []
        if reason := get_drop_reason(outcome):
            self.drop_count += 1
            messages.append(_encode_text("dropped", seq=seq, reason=reason))
        elif outcome:
            messages.append(self.encode_error("frame", seq, outcome))
        if isinstance(outcome, MissingReferenceError) and not (self._is_key_frame_requested and reason):
            self._is_key_frame_requested = True
            messages.append(_encode_text("keyframe"))
        return messages

    def encode_error(self, about: str, seq: int | None, problem: Problem) -> str:
        """A non-fatal error."""
        self.error_count += 1
        return _encode_text("error", seq=seq, about=about, code=problem.code, detail=problem.detail)

    def encode_done(self) -> tuple[str, int]:
        """The last message, and the close code."""
        return _encode_text("done", frames=self.frame_count, dropped=self.drop_count), 1000

    def _parse_start(self, name: object, fields: dict[str, Any]) -> StreamConfig:
        if name != "start":
            raise ProtocolError('The first message must be the text {"type": "start", ...}.')
        if not self._accepts_key(fields.pop("api_key", None)):
            raise UnauthorizedError("api_key: missing or wrong. Put it in `start`, or send Authorization: Bearer KEY.")
        config = parse_model(StreamConfig, fields)
        self.state = State.OPEN
        return config


def encode_fatal_error(problem: Problem) -> tuple[str, int]:
    """The last message of a failed stream, and the close code."""
    codes = (
        (DrainingError, 1012),
        (UnavailableError, 1013),
        (TooLargeError, 1009),
        (Problem, 1011 if problem.status == 500 else 1008),
    )
    code = next(code for kind, code in codes if isinstance(problem, kind))
    return _encode_text("error", code=problem.code, detail=problem.detail), code


def get_drop_reason(outcome: EncodedFrame | Problem | None) -> str | None:
    return "superseded" if outcome is None else outcome.code if isinstance(outcome, AwaitingKeyFrameError) else None


def _encode_text(name: str, **fields: object) -> str:
    return json.dumps({"type": name, **fields})


def _parse_text_message(message: str) -> dict[str, Any]:
    if len(message) > MAX_TEXT_LENGTH:
        raise TooLargeError(f"A text message exceeds {MAX_TEXT_LENGTH} characters. Send images as binary messages.")
    try:
        fields = json.loads(message)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ProtocolError("A text message must be a JSON object with a type.")
    return fields


def _parse_binary_message(message: bytes) -> BinaryMessage:
    offset = wire.HEADER.size
    if len(message) < offset:
        raise ProtocolError(f"A binary message starts with a {offset}-byte header, but this has {len(message)} bytes.")
    header = wire.Header.of(message)
    if header.kind not in _KINDS or header.reserved:
        raise ProtocolError(f"kind must be 1, 2 or 3 and reserved 0, but they are {header.kind} and {header.reserved}.")
    binary = BinaryMessage(Kind(header.kind), header.seq, header.timestamp)
    if header.data_len + header.mask_len == len(message) - offset:
        binary.data, binary.mask = message[offset : offset + header.data_len], message[offset + header.data_len :]
    else:
        binary.problem = InvalidInputError(
            f"data_len and mask_len add up to {header.data_len + header.mask_len}, but {len(message) - offset} bytes "
            "follow the header. Correct the lengths.",
            code="bad_length",
        )
    return binary
