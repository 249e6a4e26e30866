"""Composites frames in a GPU's memory."""

from typing import Any

from ...frame import Frame
from ..base import Layer
from ..compositor import Compositor
from . import pixels, transfers


class CudaCompositor(Compositor):
    def blend_frames(self, background: Layer, foreground: Frame, alpha: Any) -> Frame:
        return pixels.blend_frames(background.frame, foreground, alpha)

    def select_pixels(self, background: Frame, foreground: Frame, alpha: Any) -> Frame:
        return pixels.blend_frames(background, foreground, alpha, True)

    def merge_alphas(self, lower: Any, upper: Any) -> tuple[Any, Any]:
        merged = upper + multiply_levels(lower, 255 - upper)
        return merged, (upper * 255.0 / merged.clamp(min=1)).round().byte()

    def copy_plane(self, plane: Any) -> Any:
        return transfers.copy_plane(plane)


def multiply_levels(first: Any, second: Any) -> Any:
    return ((first.int() * second + 127) // 255).byte()
