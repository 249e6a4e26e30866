"""Encodes a live result without lookahead, to a pipe, a file or a URL."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.video.frame import PictureType

from ...errors import InvalidOptionError, UnavailableError
from ...frame import Frame
from ...temporary_files import is_stream
from .. import ffmpeg
from ..codecs.packets import ENCODERS
from ..sniff import FORMATS_BY_SUFFIX
from ..video.audio import AudioEncoder
from ..video.formats import FORMATS, H264, VP9, VideoFormat
from .buffer import AudioItem
from .pipes import PipeWriter
from .reader import SourceInfo
from .urls import NETWORK_TIMEOUT, describe_error, get_network_options, get_scheme, redact_url

KEY_FRAME_INTERVAL = 2.0  # seconds; the longest that a new viewer waits, and that a killed process loses
_MAX_SILENCE = 10.0  # seconds of missing audio that are filled
_TIME_BASE = Fraction(1, 90_000)
_MIN_PTS_STEP = 90  # FLV and Matroska count milliseconds
# A track that has no packets delays the others by at most max_interleave_delta, in microseconds.
_MUXER_OPTIONS = {"flush_packets": "1", "max_interleave_delta": "300000"}
_NETWORK_OPTIONS = {"udp": {"pkt_size": "1316"}, "rtsp": {"rtsp_transport": "tcp"}}

_H264, _VP9 = replace(H264, options=ENCODERS["h264"][1]), replace(VP9, options=ENCODERS["vp9"][1])
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
_FORMATS = {
    "ts": VideoFormat("mpegts", _H264, None, audio_encoder="aac"),
    "flv": VideoFormat("flv", _H264, None, audio_encoder="aac"),
    "mp4": replace(FORMATS["mp4"], codec=_H264, muxer_options=_FRAGMENTED),
    "mov": replace(FORMATS["mov"], codec=_H264, alpha_codec=None, muxer_options=_FRAGMENTED),
    "mkv": replace(FORMATS["mkv"], codec=_H264),
    "webm": replace(FORMATS["webm"], codec=_VP9, alpha_codec=_VP9),
}
_PROTOCOL_FORMATS = {"rtmp": _FORMATS["flv"], "rtsp": replace(_FORMATS["ts"], muxer="rtsp")}
ALPHA_FORMATS = [name for name, live_format in _FORMATS.items() if live_format.alpha_codec]


class LiveMuxer:
    """Opens the destination at the first frame, whose size and color space all later frames must have."""

    def __init__(self, address: str, format_name: str | None, has_alpha: bool, stop: threading.Event) -> None:
        self._address, self._stop, self.name = address, stop, redact_url(address)
        self._scheme = get_scheme("destination", address) or ""
        self._protocol = self._scheme.removesuffix("s")
        self._is_pipe = not self._protocol and (address == "-" or is_stream(Path(address)))
        if address == "-" and os.isatty(1):
            raise InvalidOptionError("destination: standard output is a terminal. Pipe it into a player or a file.")
        self._format = self._choose_format(format_name)
        self._codec = (has_alpha and self._format.alpha_codec) or self._format.codec
        self.supports_alpha = has_alpha and self._format.alpha_codec is not None
        self.target = self._codec.target
        self._resources = ExitStack()
        self._pipe: PipeWriter | None = None
        self._last_pts, self._next_key_time = -_MIN_PTS_STEP, 0.0

    def open_output(self, frame: Frame, source: SourceInfo, quality: int) -> None:
        with self._translate_errors():
            self._open_container()
            options = self._codec.options(quality)
            self._stream = cast(av.VideoStream, self._output.add_stream(self._codec.encoder, source.rate, options))
            context = self._stream.cctx
            context.width, context.height = (side + side % 2 for side in frame.size)
            context.pix_fmt = self._codec.alpha_pixel_format if self.supports_alpha else self._codec.pixel_format
            context.time_base = self._stream.time_base = _TIME_BASE
            context.thread_count, context.thread_type = ffmpeg.get_thread_count(frame.size), "SLICE"
            ffmpeg.set_color_tags(context, frame.space)
            formats = source.audio_formats[: 1 if self._format.muxer == "flv" else None]
            self._audio = [AudioEncoder(self._output, self._format.audio_encoder or "", *each) for each in formats]
            self._output.start_encoding()
        self._resources.callback(self._flush_encoders)

    def write_frame(self, frame: Frame, start: float, duration: float) -> None:
        av_frame = ffmpeg.to_av_frame(frame)
        self._last_pts = max(round(start / _TIME_BASE), self._last_pts + _MIN_PTS_STEP)
        av_frame.pts, av_frame.time_base, av_frame.duration = self._last_pts, _TIME_BASE, round(duration / _TIME_BASE)
        if start >= self._next_key_time:  # by time, because frames are dropped
            av_frame.pict_type, self._next_key_time = PictureType.I, start + KEY_FRAME_INTERVAL
        with self._translate_errors():
            self._mux_packets(self._stream.encode(av_frame))

    def write_audio(self, item: AudioItem) -> None:
        if item.track_index < len(self._audio):
            with self._translate_errors():
                self._mux_packets(self._audio[item.track_index].encode_frame(item.frame, _MAX_SILENCE))

    def close(self) -> None:
        with self._translate_errors():
            self._resources.close()

    def _choose_format(self, requested: str | None) -> VideoFormat:
        if self._protocol in _PROTOCOL_FORMATS:
            if requested:
                raise InvalidOptionError(f"format: {self._protocol} has its own container. Omit format.")
            return _PROTOCOL_FORMATS[self._protocol]
        suffix = "" if self._protocol else Path(self._address).suffix.lower()
        name = FORMATS_BY_SUFFIX.get(suffix, suffix[1:])
        if self._is_pipe and name not in _FORMATS:
            name = ""
        if name and requested not in (None, name):
            raise InvalidOptionError(f"format is {requested}, but {self.name} names {name}. Omit format.")
        if (name := name or requested or "ts") not in _FORMATS:
            raise InvalidOptionError(f"destination: {name} is not a live format. Use {', '.join(_FORMATS)}.")
        return _FORMATS[name]

    def _open_container(self) -> None:
        target: Any = self._address
        options, timeout = _MUXER_OPTIONS | self._format.muxer_options, None
        if self._protocol:
            options |= get_network_options(self._scheme) | _NETWORK_OPTIONS.get(self._protocol, {})
            timeout = (None if "listen" in self._address.partition("?")[2] else NETWORK_TIMEOUT, NETWORK_TIMEOUT)
        elif self._is_pipe:
            target = self._pipe = self._resources.enter_context(closing(PipeWriter(self._address, self._stop)))
        else:
            target = Path(self._address)
            if "movflags" in options:  # fragmented while it is written, and an ordinary file once it is closed
                options["movflags"] += "+hybrid_fragmented"
        self._output = av.open(target, "w", self._format.muxer, container_options=options, timeout=timeout)
        self._resources.callback(self._output.close)

    def _flush_encoders(self) -> None:
        self._mux_packets(self._stream.encode(None))
        for encoder in self._audio:
            self._mux_packets(encoder.encode_frame(None))

    def _mux_packets(self, packets: "Iterable[av.Packet[Any]]") -> None:
        for packet in packets:
            self._output.mux_one(packet)
        if self._pipe and self._pipe.error:
            raise self._pipe.error

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise UnavailableError(f"destination: cannot write to {self.name}: {describe_error(error)}.") from None
