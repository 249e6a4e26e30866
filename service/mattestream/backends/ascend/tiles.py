"""Lays a frame of any size out as tiles of one size, because an offline model has fixed shapes."""

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from cachetools import LRUCache

from ...frame import ColorSpace, Frame, Plane, Size
from ...imaging.planes import get_chroma_size

TILE_WIDTH, TILE_HEIGHT = 640, 360
MAX_TILE_COUNT = 48  # 4096x2160, in either orientation
MAX_CACHE_BYTES = 256 << 20
# Whole RGB pixels, a multiple of the copy alignment, and more than the 32 spare bytes that must follow a tensor.
_GAP_BYTES = 192


@dataclass(frozen=True)
class TileLayout:
    """Tiles are in row-major order. Each holds its part of every plane, one after another."""

    size: Size
    space: ColorSpace

    @property
    def origins(self) -> list[tuple[int, int]]:
        """The top and left of each tile."""
        return list(product(range(0, self.size[1], TILE_HEIGHT), range(0, self.size[0], TILE_WIDTH)))

    @property
    def channel_count(self) -> int:
        return 3 if self.space.matrix == "rgb" else 1

    @property
    def plane_shapes(self) -> list[tuple[int, ...]]:
        return self._get_shapes(self.size)

    @property
    def tile_bytes(self) -> int:
        return sum(map(math.prod, self._get_shapes((TILE_WIDTH, TILE_HEIGHT))))

    @property
    def stride(self) -> int:
        return self.tile_bytes + _GAP_BYTES

    @property
    def nbytes(self) -> int:
        return len(self.origins) * self.stride

    def pack_planes(self, planes: Sequence[Plane]) -> Plane:
        """A flat array of `nbytes`."""
        tiles = np.zeros(self.nbytes, np.uint8)
        for tile, part in self._pair_views(tiles, planes):
            height, width = part.shape[:2]
            tile[:height, :width] = part
            # With an odd size, the last chroma sample also covers the next row or column.
            tile[:height, width : width + 1] = part[:, -1:]
            tile[height : height + 1] = tile[height - 1]
        return tiles

    def unpack_planes(self, tiles: Plane) -> tuple[Plane, ...]:
        planes = tuple(np.empty(shape, np.uint8) for shape in self.plane_shapes)
        for tile, part in self._pair_views(tiles, planes):
            part[...] = tile[: part.shape[0], : part.shape[1]]
        return planes

    def _pair_views(self, tiles: Plane, planes: Sequence[Plane]) -> Iterator[tuple[Plane, Plane]]:
        shapes, stride = self._get_shapes((TILE_WIDTH, TILE_HEIGHT)), self.stride
        for index, (top, left) in enumerate(self.origins):
            offset = index * stride
            for plane, shape in zip(planes, shapes, strict=True):
                height, width = shape[:2]
                y, x = top // TILE_HEIGHT * height, left // TILE_WIDTH * width
                yield tiles[offset : offset + math.prod(shape)].reshape(shape), plane[y : y + height, x : x + width]
                offset += math.prod(shape)

    def _get_shapes(self, size: Size) -> list[tuple[int, ...]]:
        if self.space.is_yuv:
            return [size[::-1], get_chroma_size(size)[::-1], get_chroma_size(size)[::-1]]
        return [(*size[::-1], 3) if self.channel_count == 3 else size[::-1]]


class TileCache:
    """Constant backgrounds as tiles. The chip recognizes a resident background by the identity of its array."""

    def __init__(self) -> None:
        self._entries: LRUCache[int, tuple[weakref.ref[Plane], Plane]] = LRUCache(
            MAX_CACHE_BYTES, lambda entry: entry[1].nbytes
        )
        self._lock = threading.Lock()

    def get_tiles(self, frame: Frame, layout: TileLayout) -> Plane:
        owner = frame.planes[0]
        with self._lock:
            entry = self._entries.get(id(owner))
            if not entry or entry[0]() is not owner:  # a collected array's id may be reused
                entry = self._entries[id(owner)] = weakref.ref(owner), layout.pack_planes(frame.planes)
            return entry[1]
