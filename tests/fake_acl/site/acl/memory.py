"""Card and pinned memory. It starts as junk, and its addresses are never reused."""

import ctypes
import functools
import tempfile
from dataclasses import dataclass

import numpy as np

from . import state
from .state import Failure, core, require

_TILE_BYTES = 4 << 20
_CARD_BIT = 1 << 62  # the host cannot read through a card address

core.map_junk.argtypes, core.map_junk.restype = (ctypes.c_size_t, ctypes.c_int, ctypes.c_size_t), ctypes.c_void_p
core.retire.argtypes = (ctypes.c_void_p, ctypes.c_size_t)

_freed = []


@dataclass(eq=False)
class Buffer:
    addresses: range
    chip: int | None  # None for pinned memory


@dataclass(frozen=True)
class Span:
    address: int
    size: int

    def overlaps(self, other):
        return self.address < other.address + other.size and other.address < self.address + self.size

    @property
    def bytes(self):
        return np.ctypeslib.as_array((ctypes.c_uint8 * self.size).from_address(self.address & ~_CARD_BIT))


def allocate(size, chip):
    if size <= 0:
        raise Failure(100000, "the size must be above 0")
    if state.is_nth("allocations", state.settings.fail_allocation):
        raise Failure(207001, "injected: out of memory")
    address = core.map_junk(_count_tiles(size), _get_junk_file().fileno(), _TILE_BYTES)
    require(address, f"the host cannot map {size} bytes")
    address |= 0 if chip is None else _CARD_BIT
    state.live[address] = Buffer(range(address, address + size), chip)
    return address


def release(address, *, on_card, queued_spans):
    buffer = state.find(Buffer, address)
    require((buffer.chip is not None) == on_card, "free and free_host are mixed up")
    whole = Span(address, len(buffer.addresses))
    require(not any(map(whole.overlaps, queued_spans)), "freed while queued work uses it")
    _freed.append(state.live.pop(address).addresses)
    core.retire(address & ~_CARD_BIT, _count_tiles(whole.size) * _TILE_BYTES)


def get_device_span(address, size):
    buffer = _find_buffer(address, size)
    require(buffer and buffer.chip is not None, "a host address where card memory is needed")
    require(buffer.chip == state.get_current_context().chip, "the memory of another chip")
    return Span(address, size)


def get_host_span(address, size, *, pinned):
    buffer = _find_buffer(address, size)
    require(not address & _CARD_BIT, "a card address where host memory is needed")
    require(buffer or not pinned, "an asynchronous copy with pageable memory")
    return Span(address, size)


def require_tensor_layout(spans):
    """The 310P's rule for tensors in one allocation."""
    for span in spans:
        require(span.address % 64 == 0, "a tensor that is not 64-byte aligned")
        padding = Span(span.address + span.size, -span.size % 32 + 32)
        buffer = _find_buffer(span.address, span.size)
        neighbors = [other for other in spans if other.address in buffer.addresses and not other.overlaps(span)]
        require(not any(map(padding.overlaps, neighbors)), "a tensor without 32 spare bytes after it")


def _find_buffer(address, size):
    require(not any(address in addresses for addresses in _freed), "used after it was freed")
    for buffer in state.live.values():
        if isinstance(buffer, Buffer) and address in buffer.addresses:
            require(address + size <= buffer.addresses.stop, "reaches past its allocation")
            return buffer
    return None


def _count_tiles(size):
    return -(-size // _TILE_BYTES)


@functools.cache
def _get_junk_file():
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it serves every later allocation
    file.write(np.random.default_rng(0).bytes(_TILE_BYTES))
    return file
