"""Quantizes each GIF frame to its own palette. A global palette would require buffering every frame."""

import av
import numpy as np
from PIL import Image

from ...frame import Frame

_TRANSPARENT_INDEX = 255
_SAMPLE_COUNT = 16_000


def quantize_frame(frame: Frame) -> av.VideoFrame:
    """`frame` is RGB. Pixels with alpha below 128 become transparent."""
    rgb, (width, height) = frame.planes[0], frame.size
    # An odd step does not align with a codec's blocks.
    step = int((width * height / _SAMPLE_COUNT) ** 0.5) | 1
    samples = rgb[::step, ::step] if frame.alpha is None else rgb[::step, ::step][frame.alpha[::step, ::step] >= 128]
    sampled = Image.fromarray(samples.reshape(1, -1, 3)) if samples.size else Image.new("RGB", (1, 1))
    reference = sampled.quantize(_TRANSPARENT_INDEX)
    indexes = np.array(Image.fromarray(rgb).quantize(palette=reference, dither=Image.Dither.NONE))
    if frame.alpha is not None:
        indexes[frame.alpha < 128] = _TRANSPARENT_INDEX
    colors = np.reshape(reference.getpalette() or [], (-1, 3))
    palette = np.zeros((256, 4), np.uint8)  # ARGB
    palette[:_TRANSPARENT_INDEX, 0], palette[: len(colors), 1:] = 255, colors
    return av.VideoFrame.from_ndarray((indexes, palette), "pal8")
