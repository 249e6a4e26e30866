"""Makes packet timestamps start at 0 and stay continuous where recordings were concatenated."""

import math
from typing import Any

import av
from av.container import InputContainer

_MAX_GAP = 10.0  # seconds, as FFmpeg's dts_delta_threshold


class Timeline:
    """All tracks take the same offset at a discontinuity, which keeps audio and video in sync."""

    def __init__(self, container: InputContainer) -> None:
        # MPEG-TS and MPEG-PS: the clock may jump either way, and a capture may start and end at any byte.
        self.is_broadcast = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._min_step = -0.1 if self.is_broadcast else -1.0  # seconds between a track's packets
        self._max_step = _MAX_GAP if self.is_broadcast else math.inf
        self._offset = -(container.start_time or 0) / av.time_base
        self._tracks: dict[int, tuple[float, float]] = {}  # by index: the last input dts, and the offset
        self.end = 0.0  # of all packets so far, in seconds

    def shift_packet(self, packet: "av.Packet[Any]") -> None:
        tick = float(packet.time_base)
        last_dts, offset = self._tracks.get(packet.stream_index, (None, self._offset))
        if packet.dts is not None and not packet.is_discard:
            dts = packet.dts * tick
            if last_dts is not None and not self._min_step <= dts - last_dts <= self._max_step:
                start = dts if packet.pts is None else packet.pts * tick
                # If another track has already crossed this discontinuity, its offset fits this track too.
                if offset == self._offset or abs(start + self._offset - self.end) > _MAX_GAP:
                    self._offset = self.end - start
                offset = self._offset
            self._tracks[packet.stream_index] = dts, offset
        shift_timestamps(packet, offset)
        if not packet.is_discard:
            self.end = max(self.end, ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * tick)


def shift_timestamps(packet: "av.Packet[Any]", seconds: float) -> None:
    shift = round(seconds / float(packet.time_base))
    if packet.dts is not None:
        packet.dts += shift
    if packet.pts is not None:
        packet.pts += shift
