"""A foreground and its matte in device memory, and the planes by which a `Frame` refers to them."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from mattestream_kernels.ascend.buffers import Region
from mattestream_kernels.ascend.chip import Chip
from mattestream_kernels.ascend.pieces import DeviceBlend

from ...frame import GRAY, Frame, Plane
from .tiles import TileLayout

_ALPHA_INDEX = -1


class DeviceSubject:
    """Tiles of alpha, of colors, and of the float16 weights that the blend operator takes."""

    def __init__(self, chip: Chip, layout: TileLayout) -> None:
        self.layout, self._alpha_layout, self._chip = layout, TileLayout(layout.size, GRAY), chip
        alpha_bytes = self._alpha_layout.nbytes
        # Alpha and colors are adjacent, so that one copy downloads both.
        self._planes, self._weights = chip.buffers.acquire_regions(
            [alpha_bytes + layout.nbytes, self._get_weight_bytes(layout.nbytes)]
        )
        self._alpha = self._planes.get_slice(0, alpha_bytes)
        self._colors = self._planes.get_slice(alpha_bytes, layout.nbytes)
        self._host_planes: dict[int, Plane] = {}

    def get_tile_regions(self, index: int) -> list[Region]:
        """In the order of the guided filter's outputs."""
        offset, size, alpha = index * self.layout.stride, self.layout.tile_bytes, self._alpha_layout
        return [
            self._colors.get_slice(offset, size),
            self._alpha.get_slice(index * alpha.stride, alpha.tile_bytes),
            self._weights.get_slice(self._get_weight_bytes(offset), self._get_weight_bytes(size)),
        ]

    def to_frame(self) -> Frame:
        shapes = [*enumerate(self.layout.plane_shapes), (_ALPHA_INDEX, self.layout.size[::-1])]
        *planes, alpha = (cast(Plane, DevicePlane(self, index, shape)) for index, shape in shapes)
        return Frame(tuple(planes), self.layout.space, alpha)

    def plan_blend(self, background_tiles: Plane, is_constant: bool) -> DeviceBlend:
        out, channel_count = np.empty_like(background_tiles), self.layout.channel_count
        return DeviceBlend(background_tiles, self._colors, self._weights, out, channel_count, is_constant)

    def download_plane(self, index: int) -> Plane:
        """Each is downloaded at most once."""
        if index not in self._host_planes:
            tiles = self._chip.download_region(self._alpha if index == _ALPHA_INDEX else self._planes)
            self._host_planes.setdefault(_ALPHA_INDEX, self._alpha_layout.unpack_planes(tiles)[0])
            if index != _ALPHA_INDEX:
                self._host_planes.update(enumerate(self.layout.unpack_planes(tiles[self._alpha.size :])))
        return self._host_planes[index]

    def _get_weight_bytes(self, color_bytes: int) -> int:
        return color_bytes // self.layout.channel_count * 2


class DevicePlane:
    """Has an array's shape. Slicing it, or converting it to an array, downloads it."""

    dtype = np.dtype(np.uint8)

    def __init__(self, subject: DeviceSubject, index: int, shape: tuple[int, ...]) -> None:
        self.subject, self.index = subject, index
        self.shape, self.ndim, self.nbytes = shape, len(shape), math.prod(shape)

    def __getitem__(self, key: Any) -> Plane:
        return cast(Plane, self.subject.download_plane(self.index)[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Plane:
        return np.array(self.subject.download_plane(self.index), dtype, copy=copy)


def find_subject(frame: Frame) -> DeviceSubject | None:
    """The subject whose colors and unmodified alpha `frame` has, if there is one."""
    planes: list[object] = [*frame.planes, frame.alpha]
    if not isinstance(first := planes[0], DevicePlane):
        return None
    actual = [(plane.subject, plane.index) if isinstance(plane, DevicePlane) else None for plane in planes]
    indices = (*range(len(first.subject.layout.plane_shapes)), _ALPHA_INDEX)
    return first.subject if actual == [(first.subject, index) for index in indices] else None


def download_frame(frame: Frame) -> Frame:
    planes: list[object] = [*frame.planes, frame.alpha]
    if not any(isinstance(plane, DevicePlane) for plane in planes):
        return frame
    colors = tuple(map(np.asarray, frame.planes))
    return replace(frame, planes=colors, alpha=None if frame.alpha is None else np.asarray(frame.alpha))
