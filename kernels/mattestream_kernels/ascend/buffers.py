"""Pooled device memory for tensors that outlive a batch: recurrent state, mattes and foregrounds."""

import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from . import limits
from .runtime import get_tensor_stride, round_up

_PAGE_BYTES = 2 * limits.MIB


class Lease:
    """Its buffer returns to the pool when the last reference is dropped. Queued work must hold one."""


@dataclass(frozen=True)
class Region:
    """A range of device memory."""

    address: int
    size: int
    lease: Lease

    def get_slice(self, offset: int, size: int) -> "Region":
        assert offset + size <= self.size
        return replace(self, address=self.address + offset, size=size)


class BufferPool:
    """Reuses buffers by size, so a steady workload allocates nothing."""

    def __init__(self, allocate: Callable[[int], int], free: Callable[[int], None]) -> None:
        self._allocate, self._free = allocate, free
        # Finalizers append without the lock, because garbage collection can run them on a thread that holds it.
        self._idle_addresses: defaultdict[int, deque[int]] = defaultdict(deque)
        self._allocated_bytes = 0
        self._lock = threading.Lock()

    def acquire_regions(self, sizes: Sequence[int]) -> list[Region]:
        """One region for each size, in order, in one buffer."""
        *offsets, end = accumulate(map(get_tensor_stride, sizes), initial=0)
        capacity, lease = round_up(end, _PAGE_BYTES), Lease()
        with self._lock:
            idle_addresses = self._idle_addresses[capacity]
            address = idle_addresses.pop() if idle_addresses else self._allocate_buffer(capacity)
        weakref.finalize(lease, idle_addresses.append, address)
        return [Region(address + offset, size, lease) for offset, size in zip(offsets, sizes, strict=True)]

    def _allocate_buffer(self, capacity: int) -> int:
        for size, addresses in self._idle_addresses.items():
            while addresses and self._allocated_bytes + capacity > limits.POOL_BYTES:
                self._free(addresses.pop())
                self._allocated_bytes -= size
        if self._allocated_bytes + capacity > limits.POOL_BYTES:
            raise MemoryError(
                f"Cannot allocate {capacity} bytes: {self._allocated_bytes} of POOL_BYTES={limits.POOL_BYTES} are used."
            )
        address = self._allocate(capacity)
        self._allocated_bytes += capacity
        return address
