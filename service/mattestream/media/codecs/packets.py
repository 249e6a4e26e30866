"""H.264, VP8 and VP9, one access unit at a time and with no look-ahead."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import cast

import av
from av.video.frame import PictureType

from ...errors import AwaitingKeyFrameError, InvalidInputError, MissingReferenceError
from ...frame import Frame
from ...imaging.frames import convert_frame
from .. import ffmpeg
from ..images import UprightImage
from ..images.decoded import PixelFormat
from ..quality import vpx_crf, x264_crf
from ..target import BT601_VIDEO, TAGGED_VIDEO, Target
from .base import Codec, DecoderConfig, EncodedFrame

KEY_FRAME_INTERVAL = 250


class _Decoder:
    def __init__(self, name: str, config: DecoderConfig) -> None:
        self._name, self._limits = name, config.limits
        self._awaiting_key = False
        self._open_context()

    def _open_context(self) -> None:
        self._context = cast(av.VideoCodecContext, av.CodecContext.create(self._name, "r"))
        self._context.thread_count = 1
        self._context.options = {
            "err_detect": "explode",
            "max_pixels": str(ffmpeg.pad_pixel_limit(self._limits.max_pixels)),
        }

    def decode(self, data: bytes, pixel_format: PixelFormat, after_gap: bool) -> UprightImage:
        field, requires_key_frame = self._limits.field, self._awaiting_key or after_gap
        self._awaiting_key = True
        av_frame = self._decode_packet(data)
        self._limits.check_size(self._context.width, self._context.height)
        if self._context.has_b_frames:
            self._open_context()  # a decoder's reordering delay never decreases
            raise InvalidInputError(
                f"{field}: this {self._name} stream has B-frames, so no frame can be decoded without waiting for "
                "later ones. Encode without them (-bf 0 or -tune zerolatency), or use the container codec."
            )
        if requires_key_frame and not (av_frame and av_frame.key_frame):
            raise AwaitingKeyFrameError(f"{field}: waiting for a key frame.")
        if av_frame is None:
            raise MissingReferenceError(
                f"{field}: this {self._name} packet is corrupt or contains no frame. Send a key frame."
            )
        self._awaiting_key = False
        return UprightImage(ffmpeg.from_av_frame(av_frame), 1)

    def _decode_packet(self, data: bytes) -> av.VideoFrame | None:
        try:
            av_frames = self._context.decode(ffmpeg.create_packet(data)) if data else []
        except av.FFmpegError:
            return None
        return av_frames[0] if len(av_frames) == 1 and not av_frames[0].is_corrupt else None


class _Encoder:
    def __init__(self, name: str, options: Callable[[int], dict[str, str]], target: Target) -> None:
        self._name, self._options, self._target = name, options, target
        self._context_parameters: object = None
        self._frame_count = 0

    def encode(self, frame: Frame, quality: int, force_key: bool) -> EncodedFrame:
        frame = convert_frame(frame, self._target.get_space(frame))
        av_frame = ffmpeg.to_av_frame(frame)
        if self._context_parameters != (parameters := (frame.size, frame.space, quality)):
            self._context, self._context_parameters = self._open_context(av_frame, frame, quality), parameters
        av_frame.pts = self._frame_count = self._frame_count + 1
        if force_key:
            av_frame.pict_type = PictureType.I
        (packet,) = self._context.encode(av_frame)
        return EncodedFrame(bytes(packet), packet.is_keyframe)

    def _open_context(self, av_frame: av.VideoFrame, frame: Frame, quality: int) -> av.VideoCodecContext:
        context = cast(av.VideoCodecContext, av.CodecContext.create(self._name, "w"))
        context.width, context.height, context.pix_fmt = av_frame.width, av_frame.height, "yuv420p"
        context.time_base, context.framerate, context.gop_size = Fraction(1, 30), 30, KEY_FRAME_INTERVAL
        context.thread_count = ffmpeg.get_thread_count((av_frame.width, av_frame.height))
        context.options = dict(self._options(quality))
        ffmpeg.set_color_tags(context, frame.space)
        return context


def _get_x264_options(quality: int) -> dict[str, str]:
    return {"preset": "superfast", "tune": "zerolatency", "forced-idr": "1", "crf": x264_crf(quality)}


def _get_vp9_options(quality: int) -> dict[str, str]:
    return {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "b": "0", "crf": vpx_crf(quality)}


def _get_vp8_options(quality: int) -> dict[str, str]:
    # VP8 has no mode without a bit rate, so it gets one too high to matter, and the quantizer sets the quality.
    return {**_get_vp9_options(quality), "b": "100M", "qmin": vpx_crf(quality), "cpu-used": "-8"}


ENCODERS = {
    "h264": ("libx264", _get_x264_options),
    "vp8": ("libvpx", _get_vp8_options),
    "vp9": ("libvpx-vp9", _get_vp9_options),
}


def create_codec(name: str) -> Codec:
    target = BT601_VIDEO if name == "vp8" else TAGGED_VIDEO  # VP8 has no other matrix
    return Codec(partial(_Decoder, name), partial(_Encoder, *ENCODERS[name], target), target, is_inter_frame=True)
