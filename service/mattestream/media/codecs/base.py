"""What a stream codec provides. Decoders and encoders are synchronous, and each serves one stream."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ...frame import Frame, Size
from ..images import UprightImage
from ..images.decoded import PixelFormat
from ..limits import DecodeLimits
from ..target import Target


class DecoderConfig(NamedTuple):
    limits: DecodeLimits
    size: Size | None  # from `start`


class EncodedFrame(NamedTuple):
    data: bytes
    is_key: bool = True


class Decoder(Protocol):
    def decode(self, data: bytes, pixel_format: PixelFormat, after_gap: bool) -> UprightImage:
        """`after_gap` is true if packets before this one were discarded."""


class Encoder(Protocol):
    def encode(self, frame: Frame, quality: int, force_key: bool) -> EncodedFrame: ...


@dataclass(frozen=True)
class Codec:
    decoder: Callable[[DecoderConfig], Decoder]
    encoder: Callable[[], Encoder]
    target: Target
    is_inter_frame: bool = False  # a packet depends on those before it
    needs_size: bool = False
