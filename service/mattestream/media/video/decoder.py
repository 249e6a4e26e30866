"""Decodes a container's video track to progressive frames, cropped to the display area."""

import struct
from collections import deque
from contextlib import suppress
from typing import Any, cast

import av
from av.container import InputContainer
from av.filter import Graph

from ...errors import UnsupportedFormatError
from ..ffmpeg import pad_pixel_limit
from ..limits import DecodeLimits
from . import demux

# FFmpeg's native VP8 and VP9 decoders silently drop alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


class VideoDecoder:
    def __init__(self, container: InputContainer, limits: DecodeLimits, thread_count: int) -> None:
        self.stream = demux.find_video_stream(container, limits)
        if not self.stream.cctx:
            raise UnsupportedFormatError(f"{limits.field}: FFmpeg has no decoder for the video track's codec.")
        self.context, self._limits = self.stream.cctx, limits
        limits.check_size(self.context.width, self.context.height)
        # MOV's clean aperture or Matroska's PixelCrop: top, bottom, left, right.
        self._crop = struct.unpack("<4I", self.context.coded_side_data.get("frame_cropping", bytes(16))[:16])
        alpha_decoder = _ALPHA_DECODERS.get(demux.get_codec_name(self.stream))
        if alpha_decoder and demux.get_tag(self.stream.metadata, "alpha_mode") == "1":
            self.context = cast(av.VideoCodecContext, av.CodecContext.create(alpha_decoder, "r"))
            for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
                setattr(self.context, tag, getattr(self.stream.cctx, tag))
        self.context.options = {"max_pixels": str(pad_pixel_limit(limits.max_pixels))}
        self.context.thread_count, self.context.thread_type = thread_count, "AUTO"
        self._deinterlacer: _Deinterlacer | None = None

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """None flushes."""
        frames = []
        for frame in self.context.decode(packet):
            self._limits.check_size(frame.width, frame.height)
            if self._deinterlacer and self._deinterlacer.shape != _get_shape(frame):
                frames += self._flush_deinterlacer()
            if frame.interlaced_frame and not self._deinterlacer and min(frame.width, frame.height) >= 8:
                self._deinterlacer = _Deinterlacer(frame)
            frames += self._deinterlacer.filter_frame(frame) if self._deinterlacer else [frame]
        if packet is None:
            frames += self._flush_deinterlacer()
        top, bottom, left, right = self._crop
        for frame in frames:
            if any(self._crop) and top + bottom < frame.height and left + right < frame.width:
                frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = self._crop
                frame.apply_cropping(unaligned=True)
        return frames

    def _flush_deinterlacer(self) -> list[av.VideoFrame]:
        deinterlacer, self._deinterlacer = self._deinterlacer, None
        return deinterlacer.filter_frame(None) if deinterlacer else []


class _Deinterlacer:
    """One output for each input, a frame later. Progressive frames are unchanged."""

    def __init__(self, frame: av.VideoFrame) -> None:
        self.shape = _get_shape(frame)
        self._timestamps: deque[tuple[int | None, int]] = deque()  # bwdif rescales them, and needs them present
        self._graph = graph = Graph()
        graph.threads = 1
        size, pixel_format = f"{frame.width}x{frame.height}", frame.format.name
        color = {"colorspace": str(int(frame.colorspace)), "range": str(int(frame.color_range))}
        source = graph.add("buffer", video_size=size, pix_fmt=pixel_format, time_base="1/1", **color)
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), graph.add("buffersink"))

    def filter_frame(self, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
        if frame:
            self._timestamps.append((frame.pts, frame.duration))
            frame.pts = frame.pts or 0
        self._graph.vpush(frame)
        frames = []
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                frames.append(self._graph.vpull())
                frames[-1].pts, frames[-1].duration = self._timestamps.popleft()
        return frames


def _get_shape(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
