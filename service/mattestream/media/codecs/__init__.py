"""The codecs of `/v1/stream`, by their names in `start`."""

from . import files, packets, raw
from .base import Codec

CODECS: dict[str, Codec] = {
    "jpeg": files.create_codec("jpeg"),
    "png": files.create_codec("png"),
    "webp": files.create_codec("webp"),
    "rgb24": raw.RGB24,
    "yuv420p": raw.YUV420P,
    "h264": packets.create_codec("h264"),
    "vp8": packets.create_codec("vp8"),
    "vp9": packets.create_codec("vp9"),
}
