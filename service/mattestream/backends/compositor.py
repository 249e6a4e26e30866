"""Stacks layers, for every back end, over the four operations that differ between devices."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from ..frame import ColorSpace, Frame, Plane
from ..imaging.frames import crop_frame, map_planes
from .base import Backend, Layer


class Compositor(ABC):
    def __init__(self, backend: Backend) -> None:
        """Frames are in the memory of `backend`."""
        self._backend = backend

    @abstractmethod
    def blend_frames(self, background: Layer, foreground: Frame, alpha: Plane) -> Frame: ...

    @abstractmethod
    def select_pixels(self, background: Frame, foreground: Frame, alpha: Plane) -> Frame:
        """`foreground` wherever `alpha` is above 0."""

    @abstractmethod
    def merge_alphas(self, lower: Plane, upper: Plane) -> tuple[Plane, Plane]:
        """The alpha of both layers together, and the upper layer's share of it."""

    @abstractmethod
    def copy_plane(self, plane: Plane) -> Plane: ...

    def composite_layers(self, background: Layer | None, layers: Sequence[Layer]) -> Frame:
        first, others = layers[0].frame, layers[1:]
        if background is None:
            assert first.alpha is not None
            space = ColorSpace(first.space.matrix, first.space.full_range)
            result = self.select_pixels(self._backend.get_solid_frame((0, 0, 0), first.size, space), first, first.alpha)
            result = replace(result, alpha=self.copy_plane(first.alpha) if others else first.alpha)
        elif first.alpha is not None and first.size == background.frame.size:
            result = self.blend_frames(background, first, first.alpha)
        else:
            result, others = map_planes(background.frame, lambda plane, _: self.copy_plane(plane)), layers
        for layer in others:
            self._draw_layer(crop_frame(result, *layer.position, *layer.frame.size), layer.frame)
        return result

    def _draw_layer(self, region: Frame, layer: Frame) -> None:
        """In place."""
        weight = layer.alpha
        if weight is not None:
            if region.alpha is not None:
                region.alpha[...], weight = self.merge_alphas(region.alpha, weight)
            layer = self.blend_frames(Layer(region), layer, weight)
        elif region.alpha is not None:
            region.alpha[...] = 255
        for target, plane in zip(region.planes, layer.planes, strict=True):
            target[...] = plane
