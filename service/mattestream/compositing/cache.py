"""Caches decoded, fitted and converted backgrounds and overlays, which cost more to prepare than a frame."""

import threading
from collections.abc import Callable, Hashable

import numpy as np
from cachetools import LRUCache

from ..backends.base import Backend
from ..frame import GRAY, Frame, Size
from ..imaging.frames import crop_frame, map_planes
from ..media.images import decode_image
from ..media.images.decoded import PixelFormat
from ..media.limits import DecodeLimits

_ENTRY_OVERHEAD_BYTES = 4096  # bounds the number of tiny entries


class ContentKey:
    """A file's bytes as a cache key. Equality compares every byte, so no client can receive another's image."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        # Hashing every byte would take longer than comparing them.
        self._hash = hash((len(data), data[:: len(data) // 512 + 1]))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ContentKey) and self.data == other.data


class FrameCache:
    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, tuple[Frame, int]] = LRUCache(max_bytes, lambda entry: entry[1])
        self._lock = threading.Lock()

    def get_frame(self, content: ContentKey, variant: Hashable, create_frame: Callable[[], Frame]) -> Frame:
        with self._lock:
            entry = self._entries.get((content, variant))
        if entry:
            return entry[0]
        frame = create_frame()
        size = frame.nbytes + len(content.data) + _ENTRY_OVERHEAD_BYTES
        if size <= self._entries.maxsize:
            with self._lock:
                self._entries.setdefault((content, variant), (frame, size))
        return frame


class CachedImage:
    """A background or overlay. It retains its latest variant, on the device, whatever the cache evicts."""

    def __init__(self, source: bytes | Frame, cache: FrameCache, limits: DecodeLimits) -> None:
        self._source = source if isinstance(source, Frame) else ContentKey(source)
        self._cache, self._limits = cache, limits
        self._latest: tuple[Hashable, Frame] | None = None
        self._size = source.size if isinstance(source, Frame) else None
        self._lock = threading.Lock()

    def validate(self, backend: Backend) -> None:
        """Raise now if the file cannot be decoded."""
        self._create_variant(backend, "validated", "yuv", lambda frame: crop_frame(frame, 0, 0, 1, 1))

    def get_size(self) -> Size:
        if self._size is None:
            source = self._source
            assert isinstance(source, ContentKey)

            def create_frame() -> Frame:  # the cache holds frames, so the size is stored as one with no pixels
                size = decode_image(source.data, self._limits, "yuv").frame.size
                return Frame((np.empty((*size[::-1], 0), np.uint8),), GRAY)

            self._size = self._cache.get_frame(source, "size", create_frame).size
        return self._size

    def get_variant(
        self, backend: Backend, variant: Hashable, pixel_format: PixelFormat, prepare: Callable[[Frame], Frame]
    ) -> Frame:
        """`variant` identifies all that `prepare` does to the decoded frame."""
        with self._lock:
            if self._latest is None or self._latest[0] != (backend, variant):
                self._latest = (backend, variant), self._create_variant(backend, variant, pixel_format, prepare)
            return self._latest[1]

    def _create_variant(
        self, backend: Backend, variant: Hashable, pixel_format: PixelFormat, prepare: Callable[[Frame], Frame]
    ) -> Frame:
        source = self._source
        if isinstance(source, Frame):
            return backend.upload_frame(prepare(source))

        def create_frame() -> Frame:
            frame = prepare(decode_image(source.data, self._limits, pixel_format).frame)
            # A view would keep the whole of a larger image alive, uncounted.
            return backend.upload_frame(map_planes(frame, lambda plane, _: np.require(plane, requirements=["C", "O"])))

        return self._cache.get_frame(source, (backend, variant), create_frame)
