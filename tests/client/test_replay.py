import asyncio
import re
import sys
from pathlib import Path

import pytest

import mattestream.client
from mattestream import wire
from mattestream.client import AsyncClient, replay_buffer
from mattestream.options import Options
from tests.clips import decode_packets, encode_packets
from tests.images import create_left_mask, create_solid

FRAMES = [create_solid((8 * index,) * 3) for index in range(8)]


def replay(units, acknowledged_count):
    """The messages of a second connection."""
    buffer = replay_buffer.ReplayBuffer("h264", "png", Options())
    for seq, unit in enumerate(units):
        buffer.add_frame(seq, 0, unit, b"")
        buffer.pop_message()
    assert all(buffer.acknowledge_frame() for _ in range(acknowledged_count))
    buffer.rewind()
    return [buffer.pop_message() for _ in iter(lambda: len(buffer.pending), 0)]


def test_replay_restores_parameter_sets_that_were_sent_once():
    units = encode_packets(FRAMES, "h264", key_frame_interval=4)
    units[4] = units[4][re.search(rb"\x00\x00\x01\x65", units[4]).start() :]
    messages = replay(units, 6)
    assert messages.pop(2) == '{"type": "keyframe"}'
    replayed = decode_packets([message[wire.HEADER.size :] for message in messages], "h264")
    assert [frame.tolist() for frame in replayed] == [frame.tolist() for frame in decode_packets(units, "h264")[4:]]


@pytest.mark.parametrize(("limit", "expected"), [(1, [6, 7]), (1 << 20, list(range(8)))])
def test_history_is_bounded(monkeypatch, limit, expected):
    monkeypatch.setattr(replay_buffer, "MAX_REPLAY_BYTES", limit)
    messages = replay(encode_packets(FRAMES, "h264"), 6)
    assert [wire.Header.of(message).seq for message in messages if isinstance(message, bytes)] == expected


def test_work_per_frame_is_independent_of_the_key_frame_distance(server):
    package, line_count = str(Path(mattestream.client.__file__).parent), 0

    def count_line(frame, event, argument):
        nonlocal line_count
        line_count += 1
        return count_line if frame.f_code.co_filename.startswith(package) else None

    async def count_lines(units):
        counts = []
        async with AsyncClient(server.url) as client, client.stream("h264", color="navy") as stream:
            for unit in units:
                start = line_count
                await stream.send(unit, create_left_mask())
                assert (await stream.receive()).data
                counts.append(line_count - start)
        return counts

    units, previous = encode_packets(FRAMES * 50, "h264"), sys.gettrace()
    sys.settrace(count_line)
    try:
        counts = asyncio.run(count_lines(units))
    finally:
        sys.settrace(previous)
    assert min(counts[-50:]) < 1.2 * min(counts[1:51])
