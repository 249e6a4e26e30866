"""The stream protocol's state machine, without I/O."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mattestream.adapters.stream_config import StreamConfig
from mattestream.errors import AwaitingKeyFrameError, CapacityError, DrainingError, MissingReferenceError, Problem
from mattestream.media.codecs.base import EncodedFrame
from mattestream.server.protocol import End, StreamProtocol, encode_fatal_error
from tests.sockets import HEADER, pack_message
from tests.test_options import JSON

START = '{"type": "start"}'


def receive_messages(*messages):
    protocol = StreamProtocol(lambda key: key != "wrong")
    return protocol, [protocol.receive(message) for message in messages]


def test_complete_stream():
    protocol, (start, frame, end) = receive_messages(
        START, pack_message(b"data", b"mask", seq=7, timestamp=-5), '{"type": "end"}'
    )
    assert (
        json.loads(protocol.encode_ready(start)).items()
        >= {"type": "ready", "output_codec": "jpeg", "mode": "complete"}.items()
    )
    assert (frame.seq, frame.timestamp, frame.data, frame.mask, type(end)) == (7, -5, b"data", b"mask", End)
    assert protocol.encode_response(7, -5, EncodedFrame(b"out")) == [HEADER.pack(1, 1, 0, 7, -5, 3, 0) + b"out"]
    assert protocol.encode_done() == ('{"type": "done", "frames": 1, "dropped": 0}', 1000)


@pytest.mark.parametrize(
    ("messages", "expected_text", "code"),
    [
        ([pack_message(b"x")], "first message", 1008),
        (["[]"], "JSON object", 1008),
        (['{"type": "start", "api_key": "wrong"}'], "api_key", 1008),
        (['{"type": "start", "codec": "rgb24"}'], "needs width and height", 1008),
        (['{"type": "start", "output_codec": "container"}'], "output_codec", 1008),
        (['{"type": "start", "options": {"colour": 1}}'], "known names are matte", 1008),
        ([START, START], "'start' is not valid", 1008),
        ([START, b"short"], "24-byte header", 1008),
        ([START, pack_message(b"", kind=9)], "kind must be", 1008),
        ([START, '{"type": "end"}', pack_message(b"x")], "No message may follow", 1008),
        ([" " * 20000], "text message", 1009),
    ],
)
def test_protocol_error_is_fatal_and_has_no_seq(messages, expected_text, code):
    with pytest.raises(Problem) as caught:
        receive_messages(*messages)
    text, close_code = encode_fatal_error(caught.value)
    assert (json.loads(text).keys(), close_code) == ({"type", "code", "detail"}, code)
    assert expected_text in json.loads(text)["detail"]


def test_close_codes_for_draining_and_capacity():
    assert [encode_fatal_error(problem)[1] for problem in (DrainingError(), CapacityError(""))] == [1012, 1013]


def test_key_frame_is_requested_once_after_corruption():
    protocol, _ = receive_messages(START)
    outcomes = [MissingReferenceError(""), AwaitingKeyFrameError(""), None]
    kinds = [[json.loads(text)["type"] for text in protocol.encode_response(0, 0, outcome)] for outcome in outcomes]
    assert kinds == [["error", "keyframe"], ["dropped"], ["dropped"]]


FIELDS = st.dictionaries(st.sampled_from([*StreamConfig.model_fields, "api_key"]), JSON, max_size=2)
TEXTS = st.builds(
    lambda kind, fields: json.dumps({"type": kind, **fields}),
    st.sampled_from(["start", "update", "end"]) | JSON,
    FIELDS,
)
BINARIES = st.builds(
    lambda data, kind, length: pack_message(data, kind=kind)[:length],
    st.binary(),
    st.integers(0, 4),
    st.integers(20, 40),
)


@settings(max_examples=200)
@given(st.booleans(), st.lists(TEXTS | BINARIES | st.text() | st.binary(), max_size=4))
def test_arbitrary_messages_yield_events_or_problems(started, messages):
    try:
        _, events = receive_messages(*[START] * started, *messages)
    except Problem as problem:
        assert encode_fatal_error(problem)[1] == 1008
    else:
        assert all(events)
