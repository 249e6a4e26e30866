"""The output video formats, and their encoder settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..quality import get_prores_qscale, vpx_crf, x264_crf
from ..target import TAGGED_VIDEO, TAGGED_VIDEO_WITH_ALPHA, UNTAGGED_RGBA, Target


@dataclass(frozen=True)
class VideoCodec:
    encoder: str
    target: Target
    pixel_format: str
    options: Callable[[int], dict[str, str]] = lambda quality: {}
    alpha_pixel_format: str = ""
    max_side: int = 65535


def _create_prores_codec(profile: str) -> VideoCodec:
    def get_options(quality: int) -> dict[str, str]:
        qscale = get_prores_qscale(quality) * 118  # FF_QP2LAMBDA
        return {"profile": profile, "vendor": "apl0", "flags": "+qscale", "global_quality": str(qscale)}

    if profile.startswith("4444"):
        return VideoCodec("prores_ks", UNTAGGED_RGBA, "yuv444p10le", get_options, "yuva444p10le")
    return VideoCodec("prores_ks", UNTAGGED_RGBA, "yuv422p10le", get_options)


H264 = VideoCodec(
    "libx264", TAGGED_VIDEO, "yuv420p", lambda quality: {"preset": "veryfast", "crf": x264_crf(quality)}, max_side=16384
)
VP9 = VideoCodec(
    "libvpx-vp9",
    TAGGED_VIDEO_WITH_ALPHA,
    "yuv420p",
    lambda quality: {"deadline": "realtime", "cpu-used": "7", "row-mt": "1", "b": "0", "crf": vpx_crf(quality)},
    "yuva420p",
)
PRORES = _create_prores_codec("4444")
FFV1 = VideoCodec("ffv1", TAGGED_VIDEO_WITH_ALPHA, "yuv420p", lambda quality: {"level": "3"}, "yuva420p")
GIF = VideoCodec("gif", UNTAGGED_RGBA, "pal8", alpha_pixel_format="pal8")
# By the decoder's profile name.
_PRORES_PROFILES = {"Proxy": "proxy", "LT": "lt", "Standard": "standard", "HQ": "hq", "XQ": "4444xq"}


@dataclass(frozen=True)
class VideoFormat:
    muxer: str
    codec: VideoCodec
    alpha_codec: VideoCodec | None
    copied_audio: tuple[str, ...] = ()
    audio_encoder: str | None = None
    muxer_options: dict[str, str] = field(default_factory=dict)


_FAST_START = {"movflags": "+faststart"}
_MOV_AUDIO = ("aac", "mp3", "alac", "ac3", *(f"pcm_s{bits}{order}" for bits in (16, 24, 32) for order in ("le", "be")))
_MKV_AUDIO = (*_MOV_AUDIO, "mp2", "opus", "vorbis", "flac", "eac3", "dts", "pcm_f32le")

FORMATS = {
    # MP4 can hold more audio codecs, but only these two play in both browsers and QuickTime.
    "mp4": VideoFormat("mp4", H264, None, ("aac", "mp3"), "aac", _FAST_START),
    "webm": VideoFormat("webm", VP9, VP9, ("opus", "vorbis"), "libopus"),
    "mov": VideoFormat("mov", PRORES, PRORES, (*_MOV_AUDIO, "pcm_f32le", "pcm_f32be"), "aac", _FAST_START),
    "mkv": VideoFormat("matroska", H264, FFV1, _MKV_AUDIO, "aac"),
    "gif": VideoFormat("gif", GIF, GIF),
}


def get_output_format(name: str, input_format: str | None, input_codec: str, input_profile: str | None) -> VideoFormat:
    output_format = FORMATS[name]
    if name == "mov" and input_codec == "prores":
        codec = _create_prores_codec(_PRORES_PROFILES.get(input_profile or "", "4444"))
        return replace(output_format, codec=codec, alpha_codec=codec if codec.alpha_pixel_format else PRORES)
    # A phone's MOV would be fifty times larger as ProRes.
    return replace(output_format, codec=H264) if name == input_format == "mov" else output_format
