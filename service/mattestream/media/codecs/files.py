"""Streams in which every frame is an image file."""

from dataclasses import dataclass
from functools import partial

from ...frame import Frame
from ..images import WRITERS, UprightImage, decode_image
from ..images.decoded import PixelFormat
from ..target import IMAGE_TARGETS
from .base import Codec, DecoderConfig, EncodedFrame


@dataclass
class _Decoder:
    config: DecoderConfig

    def decode(self, data: bytes, pixel_format: PixelFormat, after_gap: bool) -> UprightImage:
        return decode_image(data, self.config.limits, pixel_format)


@dataclass
class _Encoder:
    name: str

    def encode(self, frame: Frame, quality: int, force_key: bool) -> EncodedFrame:
        return EncodedFrame(WRITERS[self.name](frame, quality))


def create_codec(name: str) -> Codec:
    return Codec(_Decoder, partial(_Encoder, name), IMAGE_TARGETS[name])
