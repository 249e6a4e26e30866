"""Writes the input's audio tracks to the output: copied where the container allows, else transcoded."""

import io
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import dropwhile, pairwise
from typing import Any, cast

import av
import numpy as np
from av.container import OutputContainer

from ...errors import UnsupportedFormatError
from . import demux
from .formats import VideoFormat
from .reader import VideoReader

_BITS_PER_CHANNEL = 80_000
_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")  # both AAC and Opus encode these
_MAX_DRIFT = 0.025  # seconds; a larger gap is filled with silence, and a larger overlap is dropped
_MAX_PREROLL = 0.1  # seconds before time 0 that a decoder may need, and that an edit list hides
_MAX_CONSECUTIVE_ERRORS = 16  # as players do, skip the partial packets at a cut


class CopiedTrack:
    def __init__(self, source: av.AudioStream, output: OutputContainer, has_edit_list: bool) -> None:
        self.stream = output.add_stream_from_template(source)
        # Matroska hides only the codec delay. Earlier packets would be audible, and would delay the video.
        preroll = source.cctx.initial_padding / source.cctx.sample_rate
        if preroll > _MAX_PREROLL:  # the MOV demuxer counts trimmed audio as padding
            preroll = self.stream.cctx.initial_padding = 0
        preroll = _MAX_PREROLL if has_edit_list else preroll + 0.001
        self._min_dts = self._next_dts = -round(preroll / float(source.time_base))

    def convert_packet(self, packet: "av.Packet[Any] | None") -> "Iterator[av.Packet[Any]]":
        if packet is None:
            return
        dts = self._next_dts if packet.dts is None else packet.dts
        if dts == self._min_dts - 1 and dts >= 0:  # a coarse clock may repeat a timestamp
            dts += 1
        if dts >= self._min_dts and not (packet.is_discard and dts > 0):
            packet.pts = packet.dts = dts
            packet.stream = self.stream
            self._min_dts, self._next_dts = dts + 1, dts + (packet.duration or 1)
            yield packet


class AudioEncoder:
    """Encodes timestamped frames of any format as one continuous track."""

    def __init__(self, output: OutputContainer, encoder: str, rate: int, layout: av.AudioLayout) -> None:
        channel_count = min(layout.nb_channels, len(_LAYOUTS))
        self._rate = rate if encoder == "aac" and rate in (32000, 44100, 88200, 96000) else 48000
        is_quad = layout.name.startswith("quad")
        self._layout = "4.0" if encoder == "aac" and channel_count == 4 and not is_quad else _LAYOUTS[channel_count - 1]
        self.stream = cast(av.AudioStream, output.add_stream(encoder, self._rate, layout=self._layout))
        self.stream.cctx.bit_rate = _BITS_PER_CHANNEL * max(channel_count, 2)
        self._resampler = av.AudioResampler()
        self._input_format: tuple[str, str, int] | None = None
        self._position: int | None = None  # in output samples

    def encode_frame(self, frame: av.AudioFrame | None, max_silence: float = math.inf) -> "Iterator[av.Packet[Any]]":
        """None flushes. A gap of more than `max_silence` seconds stays a gap in the timestamps."""
        if frame is None:
            yield from self._resample(None)
            yield from self.stream.encode(None)
            return
        frame = _fold_channels(frame)
        # Broadcasts change the layout and the sample rate in mid-stream.
        if self._input_format != (input_format := (frame.format.name, frame.layout.name, frame.sample_rate)):
            yield from self._resample(None)
            self._resampler = av.AudioResampler("fltp", self._layout, self._rate, threads=1)
            self._input_format = input_format
        start = (self._position or 0) if frame.time is None else round(frame.time * self._rate)
        if self._position is None or start > self._position + max_silence * self._rate:
            self._position = max(start, -self._rate)
        if start < self._position - _MAX_DRIFT * self._rate:
            return
        if start > self._position + _MAX_DRIFT * self._rate:
            yield from self._encode_silence(start - self._position)
        yield from self._resample(frame)

    def _resample(self, frame: av.AudioFrame | None) -> "Iterator[av.Packet[Any]]":
        for resampled in self._resampler.resample(frame) if self._input_format else ():
            yield from self._encode(resampled)

    def _encode_silence(self, sample_count: int) -> "Iterator[av.Packet[Any]]":
        for offset in range(0, sample_count, self._rate):
            frame = av.AudioFrame("fltp", self._layout, min(sample_count - offset, self._rate))
            frame.sample_rate = self._rate
            for plane in frame.planes:
                plane.update(bytes(plane.buffer_size))
            yield from self._encode(frame)

    def _encode(self, frame: av.AudioFrame) -> "list[av.Packet[Any]]":
        position = self._position or 0
        self._position = position + frame.samples
        if self._position <= 0:
            return []
        if position < 0:  # the frame spans time 0
            frame = av.AudioFrame.from_ndarray(frame.to_ndarray()[:, -position:].copy(), "fltp", self._layout)
            frame.sample_rate = self._rate
        frame.pts, frame.time_base = max(position, 0), Fraction(1, self._rate)
        return self.stream.encode(frame)


class TranscodedTrack(AudioEncoder):
    def __init__(self, source: av.AudioStream, output: OutputContainer, encoder: str, reader: VideoReader) -> None:
        super().__init__(output, encoder, source.cctx.sample_rate, source.cctx.layout)
        self._source, self._limits, self._error_count = source, reader.limits, 0

    def convert_packet(self, packet: "av.Packet[Any] | None") -> "Iterator[av.Packet[Any]]":
        """None flushes."""
        for frame in self._decode(packet):
            yield from self.encode_frame(frame)
        if packet is None:
            yield from self.encode_frame(None)

    def _decode(self, packet: "av.Packet[Any] | None") -> list[av.AudioFrame]:
        try:
            frames = self._source.decode(packet)
        except av.FFmpegError as error:
            self._error_count += 1
            if self._error_count > _MAX_CONSECUTIVE_ERRORS or (packet is None and self._position is None):
                raise demux.to_input_error(self._limits, error, (self._position or 0) / self._rate) from error
            return []
        self._error_count = 0
        return frames


def _fold_channels(frame: av.AudioFrame) -> av.AudioFrame:
    """The resampler cannot downmix channels that have no positions. Those beyond 8 are added to the first 8."""
    if frame.layout.nb_channels <= len(_LAYOUTS) or not frame.layout.name.endswith(" channels"):
        return frame
    samples = frame.to_ndarray()
    samples = samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T
    mixed = np.zeros((len(_LAYOUTS), frame.samples), np.float32)
    for index, channel in enumerate(samples):
        mixed[index % len(_LAYOUTS)] += channel / (np.iinfo(channel.dtype).max if channel.dtype.kind == "i" else 1)
    folded = av.AudioFrame.from_ndarray(mixed, "fltp", _LAYOUTS[-1])
    folded.sample_rate, folded.pts, folded.time_base = frame.sample_rate, frame.pts, frame.time_base
    return folded


def add_audio_tracks(
    reader: VideoReader, output: OutputContainer, output_format: VideoFormat
) -> dict[int, CopiedTrack | TranscodedTrack]:
    """The output's tracks, by their index in the input."""
    tracks: dict[int, CopiedTrack | TranscodedTrack] = {}
    if not output_format.audio_encoder:
        return tracks
    sources = reader.container.streams.audio
    # Phones add a spatial track in a proprietary codec, beside an ordinary one.
    if sources and not any(source.cctx for source in sources):
        raise UnsupportedFormatError(f"{reader.limits.field}: FFmpeg has no decoder for the audio. Convert it to AAC.")
    for source in sources:
        if not (source.cctx and source.cctx.sample_rate and source.cctx.channels):
            continue
        if _can_copy(source, output_format):
            tracks[source.index] = CopiedTrack(source, output, output_format.muxer in ("mp4", "mov"))
        else:
            tracks[source.index] = TranscodedTrack(source, output, output_format.audio_encoder, reader)
        stream = tracks[source.index].stream
        stream.disposition = source.disposition
        stream.metadata.clear()
        title = source.metadata.get("title") or source.metadata.get("name")  # MOV calls it name
        stream.metadata.update({key: tag for key, tag in (("language", source.language), ("title", title)) if tag})
    return tracks


def _can_copy(source: av.AudioStream, output_format: VideoFormat) -> bool:
    if demux.get_codec_name(source) not in output_format.copied_audio:
        return False
    # An edit list with several spans cuts inside packets, so copying would accumulate drift.
    discards = dropwhile(bool, (entry.is_discard for entry in source.index_entries))
    if any(is_discard and not is_next_discard for is_discard, is_next_discard in pairwise(discards)):
        return False
    try:  # only the muxer knows which sample rates and layouts it accepts
        with av.open(io.BytesIO(), "w", output_format.muxer) as trial:
            trial.add_stream_from_template(source)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
