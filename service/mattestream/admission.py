"""Admits work within count and memory limits, and rejects the excess immediately."""

import sys
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Self

from pydantic import ByteSize

from .counters import Counters
from .errors import CapacityError, DrainingError


class Admission:
    """The limits apply to the sum over all the processes that share `counters`."""

    def __init__(self, max_counts: Mapping[str, int], max_bytes: int, counters: Counters | None = None) -> None:
        self.is_open = True
        self.peak_bytes = 0  # the most that this process has reserved since its owner last reset this
        self.max_counts, self.max_bytes, self.counters = max_counts, max_bytes, counters or Counters()

    def admit(self, kind: str) -> "Reservation":
        if not self.is_open:
            raise DrainingError
        if not self.counters.try_add(kind, 1, self.max_counts[kind]):
            raise CapacityError(f"The server already has {self.max_counts[kind]} {kind} in progress. Retry shortly.")
        return Reservation(self, kind)


class Reservation:
    """One admitted request or stream, and the memory reserved for it until the `with` block ends."""

    def __init__(self, admission: Admission, kind: str) -> None:
        self._admission, self._kind = admission, kind
        self._sizes: Counter[str] = Counter()
        self._is_closed = False
        self._lock = threading.Lock()

    @classmethod
    def create_unlimited(cls) -> "Reservation":
        """For a local caller, who is not subject to admission."""
        return Admission({"local": 1}, sys.maxsize).admit("local")

    def reserve(self, purpose: str, size: int) -> None:
        """Hold at least `size` bytes for `purpose`. Call it before allocating them."""
        if size > self._sizes[purpose]:
            self.resize(purpose, size)

    def release(self, purpose: str) -> None:
        self.resize(purpose, 0)

    def resize(self, purpose: str, size: int) -> None:
        """Hold exactly `size` bytes for `purpose`."""
        counters, max_bytes = self._admission.counters, self._admission.max_bytes
        with self._lock:
            if self._is_closed:
                return
            if (extra := size - self._sizes[purpose]) <= 0:
                counters.add("reserved_bytes", extra)
            # The only work in progress may exceed the budget, or it could never run. Input limits still bound it.
            elif not counters.try_add("reserved_bytes", extra, max(max_bytes, self._sizes.total() + extra)):
                needed, used, limit = (
                    ByteSize(each).human_readable() for each in (extra, counters.get_total("reserved_bytes"), max_bytes)
                )
                raise CapacityError(
                    f"Cannot reserve {needed}: {used} of max_memory_bytes={limit} are reserved. Retry shortly."
                )
            self._sizes[purpose] = size
            self._admission.peak_bytes = max(self._admission.peak_bytes, counters.get_local("reserved_bytes"))

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._admission.counters.add("reserved_bytes", -self._sizes.total())
                self._admission.counters.add(self._kind, -1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
