"""Converts samples of more than 8 bits, which Pillow would clip, to 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...frame import RGB, Frame
from ...imaging import color, tonemap
from ...imaging.frames import convert_frame, unpack_frame
from ...imaging.samples import quantize_samples
from .decoded import DecodedImage


def convert_samples(samples: NDArray[Any], profile: bytes | None = None, full_scale: int | None = None) -> DecodedImage:
    """`samples` is gray or RGB, with or without alpha."""
    pixels, is_exact, inferred_scale = quantize_samples(samples, full_scale)
    frame = unpack_frame(pixels, color.normalize_profile(profile))
    return DecodedImage(frame, is_exact=is_exact, inferred_scale=inferred_scale)


def apply_color_codes(frame: Frame, primaries: int, transfer: int) -> Frame:
    """A file may give H.273 codes instead of a profile."""
    if not tonemap.needs_mapping(primaries, transfer):
        return frame
    rgb = frame.planes[0] if frame.space.matrix == "rgb" else convert_frame(frame, RGB).planes[0]
    return Frame((tonemap.to_sdr(rgb * np.uint16(257), primaries, transfer),), alpha=frame.alpha)
