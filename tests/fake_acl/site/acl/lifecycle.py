"""CANN's reference-counted initialization."""

import ctypes

from . import state
from .state import Failure, api, require


@api(needs_init=False)
def init():
    state.reference_count += 1
    if state.initialized:
        raise Failure(100002, "already initialized")
    state.initialized = True


@api()
def finalize():
    require(state.reference_count == 1, f"finalize with {state.reference_count} references")
    _release_reference()


@api()
def finalize_reference(count_pointer):
    _release_reference()
    ctypes.c_uint64.from_address(count_pointer).value = state.reference_count


def _release_reference():
    state.reference_count -= 1
    if state.reference_count == 0:
        state.initialized = False
        leaks = sorted(type(resource).__name__ for resource in state.live.values())
        require(not leaks, f"left at finalize: {leaks}")
        require(not +state.set_devices, "a device was set and never reset")
