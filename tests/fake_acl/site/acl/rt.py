"""`acl.rt`: devices, contexts, streams, events, memory and copies."""

import numpy as np

from . import memory, state
from .state import Context, Failure, api, find, find_in_context, get_current_context, register, require
from .streams import Event, Stream, list_queued_spans

_UPLOAD, _DOWNLOAD, _ON_CARD = 1, 2, 3
_COUNTERS = {_UPLOAD: "uploads", _DOWNLOAD: "downloads", _ON_CARD: "card_copies"}
_EVENT_SYNC = 1


@api(gives_value=True)
def get_device_count():
    return state.settings.chips


@api()
def set_device(chip):
    state.set_devices[_validate_chip(chip)] += 1
    state.thread.context = state.get_default_context(chip)


@api()
def reset_device(chip):
    require(state.set_devices[_validate_chip(chip)] > 0, "reset_device without set_device")
    state.set_devices[chip] -= 1


@api(gives_value=True)
def create_context(chip):
    state.thread.context = Context(_validate_chip(chip))
    return register(state.thread.context)


@api()
def set_context(handle):
    state.thread.context = find(Context, handle)


@api()
def destroy_context(handle):
    context = find(Context, handle)
    in_use = any(getattr(resource, "context", None) is context for resource in state.live.values())
    require(not in_use, "a context destroyed before its streams, events and models")
    del state.live[handle]


@api(gives_value=True)
def create_stream():
    return register(Stream(get_current_context()))


@api()
def destroy_stream(handle):
    require(not find_in_context(Stream, handle).queued, "a stream destroyed without a synchronize")
    del state.live[handle]


@api()
def destroy_stream_force(handle):
    find_in_context(Stream, handle).queued.clear()
    del state.live[handle]


@api()
def synchronize_stream_with_timeout(handle, milliseconds):
    if milliseconds < -1 or milliseconds == 0:
        raise Failure(107000, "the timeout must be -1 or above 0")
    find_in_context(Stream, handle).synchronize()


def synchronize_stream(handle):
    return synchronize_stream_with_timeout(handle, -1)


@api(gives_value=True)
def create_event_ex_with_flag(flag):
    require(flag & _EVENT_SYNC, "an event that streams cannot wait for")
    return register(Event(get_current_context()))


@api()
def destroy_event(handle):
    find_in_context(Event, handle)
    del state.live[handle]


@api()
def record_event(event, stream):
    find_in_context(Stream, stream).record(find_in_context(Event, event))


@api()
def stream_wait_event(stream, event):
    find_in_context(Stream, stream).wait_for(find_in_context(Event, event))


@api(gives_value=True)
def malloc(size, policy):
    require(policy in (0, 1, 2), f"allocation policy {policy}")
    return memory.allocate(size, get_current_context().chip)


@api(gives_value=True)
def malloc_host(size):
    get_current_context()
    return memory.allocate(size, None)


@api()
def free(address):
    memory.release(address, on_card=True, queued_spans=list_queued_spans())


@api()
def free_host(address):
    memory.release(address, on_card=False, queued_spans=list_queued_spans())


@api()
def memcpy(target, target_size, source, size, kind):
    """Copies at once, whatever is queued."""
    to, from_ = _get_copy_spans(target, target_size, source, size, kind, pinned=False)
    np.copyto(to.bytes, from_.bytes)


@api()
def memcpy_async(target, target_size, source, size, kind, handle):
    stream = find_in_context(Stream, handle)
    to, from_ = _get_copy_spans(target, target_size, source, size, kind, pinned=True)
    require(target % 64 == source % 64 == 0, "an asynchronous copy that is not 64-byte aligned")
    stream.enqueue(lambda: np.copyto(to.bytes, from_.bytes), reads=[from_], writes=[to])


def _get_copy_spans(target, target_size, source, size, kind, *, pinned):
    if not 0 < size <= target_size:
        raise Failure(100000, "the count is 0, or above dest_max")
    require(kind in _COUNTERS, f"copy kind {kind}")
    to = (
        memory.get_host_span(target, size, pinned=pinned) if kind == _DOWNLOAD else memory.get_device_span(target, size)
    )
    from_ = (
        memory.get_host_span(source, size, pinned=pinned) if kind == _UPLOAD else memory.get_device_span(source, size)
    )
    require(not to.overlaps(from_), "a copy onto itself")
    state.counts[_COUNTERS[kind]] += 1
    state.counts[f"bytes of {_COUNTERS[kind]}"] += size
    return to, from_


def _validate_chip(chip):
    if chip not in range(state.settings.chips):
        raise Failure(107001, f"there is no chip {chip}")
    return chip
