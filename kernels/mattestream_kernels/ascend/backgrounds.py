"""Constant backgrounds that stay on the card."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass

from ..jobs import Array
from . import limits
from .context import Context, Stream
from .runtime import ALIGNMENT, Copy, round_up
from .sources import Constant


@dataclass(eq=False)
class Resident:
    address: int
    size: int
    # A collected array's id may be reused. A strong reference would prevent that, but retain host memory.
    owner: weakref.ref[Array]


class Backgrounds:
    """A ring of card memory, in which the newest background overwrites the oldest.

    Nothing is freed, so nothing has to wait for queued work. The caller keeps all copies in and out of it in order.
    """

    def __init__(self, context: Context) -> None:
        self._start = self._next = context.allocate_device_memory(limits.BACKGROUND_BYTES)
        self._residents: dict[Hashable, Resident] = {}  # oldest first

    def get_resident(self, constant: Constant, staging: Array, stream: Stream) -> Resident:
        """The device copy of `constant`. If it is new, queue its upload by way of the pinned memory `staging`."""
        values = constant.values
        key = (id(constant.owner), values.ctypes.data, values.shape)
        resident = self._residents.get(key)
        if resident is None or resident.owner() is not constant.owner:
            self._residents.pop(key, None)
            resident = Resident(self._reserve_range(values.nbytes), values.nbytes, weakref.ref(constant.owner))
            constant.write(staging)
            stream.copy_memory(Copy.UPLOAD, source=staging.ctypes.data, target=resident.address, size=resident.size)
            self._residents[key] = resident
        return resident

    def _reserve_range(self, size: int) -> int:
        fits = self._next + size <= self._start + limits.BACKGROUND_BYTES
        address = self._next if fits else self._start
        self._next = round_up(address + size, ALIGNMENT)
        retained = [
            (key, resident)
            for key, resident in self._residents.items()
            if resident.address >= self._next or resident.address + resident.size <= address
        ]
        self._residents = dict(retained[1:] if len(retained) == limits.BACKGROUND_COUNT else retained)
        return address
