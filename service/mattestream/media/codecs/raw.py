"""Uncompressed frames, with no padding between rows."""

import math
from dataclasses import dataclass

import numpy as np

from ...errors import InvalidInputError
from ...frame import Frame, Plane, Size
from ...imaging.color import get_untagged_space
from ...imaging.frames import convert_frame
from ...imaging.planes import get_chroma_size
from ..images import UprightImage
from ..images.decoded import PixelFormat
from ..limits import DecodeLimits
from ..target import UNTAGGED_RGB, UNTAGGED_VIDEO, Target
from .base import Codec, DecoderConfig, EncodedFrame


def split_planes(data: bytes, layout: str, size: Size, limits: DecodeLimits) -> list[Plane]:
    """Views of the planes of an `rgb24`, `yuv420p` or `gray` frame."""
    limits.check_size(*size)
    full, half = size[::-1], get_chroma_size(size)[::-1]
    shapes: dict[str, list[tuple[int, ...]]] = {"rgb24": [(*full, 3)], "gray": [full], "yuv420p": [full, half, half]}
    lengths = [math.prod(shape) for shape in shapes[layout]]
    if len(data) != sum(lengths):
        raise InvalidInputError(
            f"{limits.field}: got {len(data)} bytes, but {size[0]}x{size[1]} {layout} takes {sum(lengths)}. "
            "Send complete frames, with no padding between rows."
        )
    return [
        np.ndarray(shape, np.uint8, data, offset=sum(lengths[:index])) for index, shape in enumerate(shapes[layout])
    ]


@dataclass
class _Decoder:
    layout: str
    config: DecoderConfig

    def decode(self, data: bytes, pixel_format: PixelFormat, after_gap: bool) -> UprightImage:
        limits, size = self.config
        assert size
        planes = tuple(split_planes(data, self.layout, size, limits))
        return UprightImage(Frame(planes) if self.layout == "rgb24" else Frame(planes, get_untagged_space(*size)), 1)


@dataclass
class _Encoder:
    target: Target

    def encode(self, frame: Frame, quality: int, force_key: bool) -> EncodedFrame:
        planes = convert_frame(frame, self.target.get_space(frame)).planes
        return EncodedFrame(b"".join(np.ascontiguousarray(plane).data for plane in planes))


def _create_codec(layout: str, target: Target) -> Codec:
    return Codec(lambda config: _Decoder(layout, config), lambda: _Encoder(target), target, needs_size=True)


RGB24, YUV420P = _create_codec("rgb24", UNTAGGED_RGB), _create_codec("yuv420p", UNTAGGED_VIDEO)
