"""One chip as a `Device`: its threads, its slots, and what happens at a fault."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import LifoQueue

from ..device import DeviceFault
from ..jobs import Array, Job
from . import limits
from .backgrounds import Backgrounds
from .buffers import BufferPool, Region
from .cann import CANN, get_target
from .context import Context
from .models import Execution, ModelRound, OfflineModel, load_model
from .operators import Operators
from .packing import Round, pack_rounds
from .pieces import DeviceBlend, split_job
from .runtime import AclError, Copy, Runtime
from .slot import Slot


class Chip:
    """Callers fill and empty pinned memory themselves, in parallel, and never call CANN.

    The owner thread makes every call but one. The wait for a round is left to a second thread, so that the owner is
    free to queue the next round meanwhile.
    """

    kind = "ascend"

    def __init__(self, index: int) -> None:
        self.name = f"ascend:{index}"
        self.slots = limits.SLOTS
        self._pid = os.getpid()
        self._fault: str | None = None
        self._closed = False
        self._close_lock = threading.Lock()
        self._idle_slots: LifoQueue[Slot] = LifoQueue()  # the slot used last most likely holds the backgrounds
        self._last_queued: Slot | None = None
        self._model_slots = threading.Semaphore(limits.MODEL_SLOTS)
        with ExitStack() as resources:
            runtime, operators = resources.enter_context(CANN)
            self._has_blend_images = operators.has_blend_images
            self._owner, self._waiter = ThreadPoolExecutor(1, self.name), ThreadPoolExecutor(1, f"{self.name} waiter")
            resources.callback(self._owner.shutdown)
            context = self._context = Context(runtime)
            resources.callback(self._close_context, context)
            resources.callback(self._waiter.shutdown)
            self.description = self._owner.submit(lambda: self._open(index, runtime, operators, context)).result()
            self._waiter.submit(context.attach_thread).result()
            self._resources = resources.pop_all()
        self.buffers = BufferPool(
            partial(self._call_on_owner, context.allocate_device_memory),
            partial(self._call_on_owner, context.destroy_handle, "rt.free"),
        )
        atexit.register(self.close)

    def run(self, jobs: Sequence[Job | DeviceBlend]) -> None:
        rounds = list(
            pack_rounds(piece for job in jobs for piece in split_job(job, has_blend_images=self._has_blend_images))
        )
        with self._acquire_slot() as slot:
            results: list[tuple[Array, Array]] = []
            for round_ in rounds:
                slot.stage_inputs(round_)
                self._execute(partial(self._enqueue_blends, slot, round_), slot.stream.synchronize)
                # No `out` is written while a later round may still fault, so earlier results wait in ordinary memory.
                is_last = round_ is rounds[-1]
                results += [(out, values if is_last else values.copy()) for out, values in slot.get_results(round_)]
            for out, values in results:
                out[...] = values

    def load_model(self, path: Path) -> OfflineModel:
        """It stays loaded until the chip closes. An unusable file raises `AclError`, and does not fault the chip."""
        with self._acquire_slot():
            return self._owner.submit(load_model, self._context, path).result()

    def run_models(self, executions: Sequence[Execution]) -> None:
        """Run `executions` in order, and wait for them."""
        round_ = ModelRound(self._context, self._model_stream, executions)
        with self._model_slots, self._acquire_slot() as slot:
            round_.write_inputs(slot)
            self._execute(partial(round_.enqueue, slot), round_.wait_for_completion)
            round_.read_outputs(slot)

    def download_region(self, region: Region) -> Array:
        if region.size > limits.SLOT_BYTES:
            raise MemoryError(f"A region of {region.size} bytes exceeds SLOT_BYTES={limits.SLOT_BYTES}.")
        with self._acquire_slot() as slot:
            addresses = {"source": region.address, "target": slot.pinned.ctypes.data}
            enqueue = partial(slot.stream.copy_memory, Copy.DOWNLOAD, size=region.size, **addresses)
            self._execute(enqueue, slot.stream.synchronize)
            return slot.pinned[: region.size].copy()

    def close(self) -> None:
        """Wait for the batches in flight, then release everything."""
        if os.getpid() != self._pid:
            return
        with self._close_lock:
            if self._closed:
                return
            self._closed = True
            slots = [self._idle_slots.get() for _ in range(self.slots)]
            try:
                self._resources.close()
            finally:
                for slot in slots:  # wakes the callers that were waiting, to be rejected
                    self._idle_slots.put(slot)
        atexit.unregister(self.close)

    def _close_context(self, context: Context) -> None:
        try:
            closed = self._owner.submit(context.close)
        except RuntimeError:  # executors stop before `atexit` handlers run, so this thread takes over the context
            with suppress(AclError):
                context.attach_thread()
            context.close()
        else:
            closed.result()

    def _open(self, index: int, runtime: Runtime, operators: Operators, context: Context) -> str:
        context.open(index)
        backgrounds = Backgrounds(context)
        for _ in range(self.slots):
            self._idle_slots.put(Slot(context, operators, backgrounds))
        self._model_stream = context.create_stream()  # one model must not run on two streams at once
        self.target = get_target(runtime)
        description = f"{self.target.soc_name}, CANN {self.target.cann_version}"
        return description if operators.has_blend_images else f"{description}, without aclnnBlendImagesCustom"

    @contextmanager
    def _acquire_slot(self) -> Iterator[Slot]:
        if os.getpid() != self._pid:
            raise DeviceFault(f"{self.name} does not survive a fork; start processes with `spawn`")
        slot = self._idle_slots.get()
        try:
            if self._closed:
                raise DeviceFault(f"{self.name} is closed")
            self._raise_if_faulted()
            yield slot
        except KeyboardInterrupt:
            # The chip may still be using the slot. Both threads work in order, so this waits until it is not.
            self._owner.submit(lambda: self._waiter.submit(lambda: None)).result().result()
            raise
        finally:
            self._idle_slots.put(slot)

    def _enqueue_blends(self, slot: Slot, round_: Round) -> None:
        slot.enqueue(round_, after=self._last_queued)
        self._last_queued = slot

    def _execute(self, enqueue: Callable[[], None], wait: Callable[[], None]) -> None:
        def submit_round() -> Future[None]:
            self._call_checked(enqueue)
            # Rounds are awaited in the order queued, so none passes that used a background from a failed one.
            return self._waiter.submit(self._call_checked, wait)

        self._owner.submit(submit_round).result().result()

    def _call_on_owner[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        with self._acquire_slot():  # `close` waits for every slot
            return self._owner.submit(self._call_checked, partial(function, *arguments)).result()

    def _call_checked[Result](self, function: Callable[[], Result]) -> Result:
        """Any failure faults the chip."""
        self._raise_if_faulted()
        try:
            return function()
        except Exception as error:
            self._fault = self._fault or f"{self.name} faulted: {error}"
            raise DeviceFault(self._fault) from error

    def _raise_if_faulted(self) -> None:
        if self._fault:
            raise DeviceFault(self._fault)
