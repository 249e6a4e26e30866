"""An RGBA image that is drawn over the result."""

from typing import cast

import cv2
import numpy as np

from ..backends.base import Backend, Layer
from ..frame import ColorSpace, Frame, Plane, Size
from ..imaging.frames import convert_frame
from ..imaging.planes import halve_plane, premultiply
from .cache import CachedImage
from .placement import clip_layer


class Overlay(CachedImage):
    def get_layers(self, backend: Backend, size: Size, space: ColorSpace, position: tuple[int, int]) -> list[Layer]:
        # YUV regions start on even pixels, so an odd position gets a transparent row or column.
        margin = (position[0] % 2, position[1] % 2) if space.is_yuv else (0, 0)
        frame = self.get_variant(backend, (space, margin), "rgb", lambda image: _convert_overlay(image, space, margin))
        return clip_layer(frame, (position[0] - margin[0], position[1] - margin[1]), size)


def _convert_overlay(image: Frame, space: ColorSpace, margin: tuple[int, int]) -> Frame:
    image = convert_frame(image, ColorSpace("rgb", profile=space.profile))
    rgb = image.planes[0]
    alpha = np.full(rgb.shape[:2], 255, np.uint8) if image.alpha is None else image.alpha
    if not space.is_yuv:
        return Frame((rgb,), space, alpha)
    padding = [(before, (before + length) % 2) for before, length in zip(margin[::-1], alpha.shape, strict=True)]
    rgb, alpha = np.pad(rgb, [*padding, (0, 0)]), np.pad(alpha, padding)
    # Transparent pixels hold arbitrary colors, which must not tint the chroma that they share with visible ones.
    shared = cv2.divide(halve_plane(premultiply(rgb, alpha)), cv2.merge([halve_plane(alpha)] * 3), scale=255)
    chroma = convert_frame(Frame((cast(Plane, shared.repeat(2, 0).repeat(2, 1)),), image.space), space).planes[1:]
    return Frame((convert_frame(Frame((rgb,), image.space), space).planes[0], *chroma), space, alpha)
