"""A chip's context, and the resources created in it."""

import ctypes
from contextlib import suppress

import numpy as np

from ..jobs import Array
from . import limits
from .runtime import AclError, Copy, Runtime

_HUGE_PAGES_FIRST = 0
_EVENT_FOR_SYNC = 1


class Context:
    """Tracks every handle, so that `close` releases all of them, even after a fault or a partial `open`."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.call = runtime, runtime.call
        self._streams: list[Stream] = []
        self._handles: dict[tuple[str, int], None] = {}  # (destructor, handle), in creation order

    def open(self, chip_index: int) -> None:
        """Make the calling thread the owner."""
        self.call("rt.set_device", chip_index)
        self._handles["rt.reset_device", chip_index] = None
        self._handle = self.create_handle("rt.create_context", chip_index, destructor="rt.destroy_context")

    def attach_thread(self) -> None:
        self.call("rt.set_context", self._handle)

    def allocate_device_memory(self, size: int) -> int:
        return self.create_handle("rt.malloc", size, _HUGE_PAGES_FIRST, destructor="rt.free")

    def allocate_pinned_memory(self, size: int) -> Array:
        address = self.create_handle("rt.malloc_host", size, destructor="rt.free_host")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def create_event(self) -> int:
        return self.create_handle("rt.create_event_ex_with_flag", _EVENT_FOR_SYNC, destructor="rt.destroy_event")

    def create_stream(self) -> "Stream":
        self._streams.append(Stream(self))
        return self._streams[-1]

    def create_handle(self, name: str, *arguments: int | str, destructor: str) -> int:
        return self._track_handle(self.call(name, *arguments), destructor)

    def create_object(self, name: str, *arguments: int, destructor: str) -> int:
        """For a constructor that returns a pointer and no status."""
        if not (handle := self.runtime.get_function(name)(*arguments)):
            raise AclError(f"acl.{name} returned a null pointer")
        return self._track_handle(handle, destructor)

    def destroy_handle(self, destructor: str, handle: int) -> None:
        # Removed first, because another thread may receive the same address as soon as it is released.
        del self._handles[destructor, handle]
        try:
            self.call(destructor, handle)
        except AclError:
            self._track_handle(handle, destructor)  # `close` retries
            raise

    def close(self) -> None:
        # Streams are destroyed first: no queued work may outlive its memory. A faulted chip may fail any call.
        for stream in self._streams:
            with suppress(AclError):
                stream.destroy()
        for destructor, handle in reversed(self._handles):
            with suppress(AclError):
                self.call(destructor, handle)

    def _track_handle(self, handle: int, destructor: str) -> int:
        self._handles[destructor, handle] = None
        return handle


class Stream:
    """A queue of work that the chip runs in order. Only `synchronize` blocks."""

    def __init__(self, context: Context) -> None:
        self._call = context.call
        self.handle = self._call("rt.create_stream")
        self._enqueued_count = self._completed_count = 0

    def copy_memory(self, kind: Copy, *, source: int, target: int, size: int) -> None:
        self._enqueue("rt.memcpy_async", target, size, source, size, kind.value, self.handle)

    def record_event(self, event: int) -> None:
        self._enqueue("rt.record_event", event, self.handle)

    def wait_for_event(self, event: int) -> None:
        self._enqueue("rt.stream_wait_event", self.handle, event)

    def execute_model(self, model_id: int, inputs: int, outputs: int) -> None:
        self._enqueue("mdl.execute_async", model_id, inputs, outputs, self.handle)

    def synchronize(self) -> None:
        enqueued_count = self._enqueued_count  # another thread may enqueue more during the wait
        self._call("rt.synchronize_stream_with_timeout", self.handle, limits.TIMEOUT_MILLISECONDS)
        self._completed_count = enqueued_count

    def destroy(self) -> None:
        # Work is only pending after a fault, and then it may never finish.
        is_idle = self._completed_count == self._enqueued_count
        self._call("rt.destroy_stream" if is_idle else "rt.destroy_stream_force", self.handle)

    def _enqueue(self, name: str, *arguments: int) -> None:
        try:
            self._call(name, *arguments)
        finally:
            self._enqueued_count += 1
