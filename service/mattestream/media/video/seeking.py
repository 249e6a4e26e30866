"""Time ranges, and skipping to one without decoding what precedes it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import av

MAX_GOP_BYTES = 32 << 20
MAX_INTERLEAVE_SECONDS = 2.0  # how far from a video packet the audio of the same time may be stored
_TIMESTAMP_TOLERANCE = 0.0006  # seconds; Matroska rounds timestamps to milliseconds
_AUDIO_PREROLL = 0.5  # seconds that an audio decoder receives before the range
_PACKET_OVERHEAD_BYTES = 1024


class TimeRange(NamedTuple):
    """Half-open, in seconds. Both ends have the same tolerance, so adjacent ranges partition the frames."""

    start: float = 0
    end: float = math.inf

    def is_before_start(self, time: float) -> bool:
        return time < self.start - _TIMESTAMP_TOLERANCE

    def is_past_end(self, time: float) -> bool:
        return time >= self.end - _TIMESTAMP_TOLERANCE

    def needs_audio_packet(self, packet: "av.Packet[Any]") -> bool:
        if (time := get_packet_time(packet)) is None:
            return True
        end = time + (packet.duration or 0) * float(packet.time_base)
        return (not self.start or end > self.start - _AUDIO_PREROLL) and not self.is_past_end(time)


def get_packet_time(packet: "av.Packet[Any]") -> float | None:
    timestamp = packet.dts if packet.pts is None else packet.pts
    return None if timestamp is None else timestamp * float(packet.time_base)


def skip_to_key_frame(
    packets: "Iterator[av.Packet[Any]]", stream_index: int, time: float
) -> "Iterator[av.Packet[Any]]":
    """Drop the video packets before the last key frame at or before `time`. Other tracks pass through."""
    gop: list[av.Packet[Any]] = []
    byte_count = 0
    for packet in packets:
        if packet.stream_index != stream_index:
            yield packet
            continue
        is_past = (get_packet_time(packet) or 0) > time
        if packet.is_keyframe and packet.pts is not None and not is_past:
            gop, byte_count = [], 0
        gop.append(packet)
        byte_count += packet.size + _PACKET_OVERHEAD_BYTES
        if is_past or byte_count > MAX_GOP_BYTES:
            break
    yield from gop
    gop.clear()
    yield from packets
