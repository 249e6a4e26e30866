"""Groups requests for one device. A batch is what is waiting when the device becomes free; there is no timer."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any

from mattestream_kernels import DeviceFault


@dataclass(eq=False)
class _Request:
    run_batch: Callable[[list[Any]], Sequence[Any]]
    queue_key: object
    item: Any
    sequence: object | None
    future: Future[Any] = field(default_factory=Future)


class Batcher:
    def __init__(
        self, executor: Executor, concurrency: int, max_batch_size: int, on_batch: Callable[[int], None]
    ) -> None:
        self._executor, self._max_batch_size, self._on_batch = executor, max_batch_size, on_batch
        self._free_slots = concurrency
        self._waiting: list[_Request] = []
        self._running_sequences: set[object] = set()
        self._lock = threading.Lock()

    def submit[Item, Result](
        self,
        run_batch: Callable[[list[Item]], Sequence[Result]],
        queue_key: object,
        item: Item,
        sequence: object | None = None,
    ) -> Future[Result]:
        """Items with an equal `queue_key` may share one call of `run_batch`, which returns a result for each.

        Items with the same `sequence` share state, so they run one at a time, in submission order.
        """
        request = _Request(run_batch, queue_key, item, sequence)
        with self._lock:
            self._waiting.append(request)
            has_free_slot = self._free_slots > 0
            self._free_slots -= has_free_slot
        if has_free_slot:
            self._schedule_batch()
        return request.future

    def _schedule_batch(self) -> None:
        """The caller holds a slot."""
        try:
            self._executor.submit(self._run_next_batch)
        except RuntimeError:  # the executor has shut down
            with self._lock:
                abandoned, self._waiting = self._waiting, []
                self._free_slots += 1
            for request in abandoned:
                request.future.set_exception(RuntimeError("The engine is closed."))

    def _run_next_batch(self) -> None:
        with self._lock:
            batch = self._take_batch()
            if not batch:
                self._free_slots += 1
                return
        self._run_batch(batch)
        with self._lock:
            self._running_sequences.difference_update(request.sequence for request in batch)
        # A new task, not a loop, so that a shared executor also runs other work.
        self._schedule_batch()

    def _take_batch(self) -> list[_Request]:
        """The oldest request that can run, and the others of its queue."""
        batch: list[_Request] = []
        remaining: list[_Request] = []
        blocked = set(self._running_sequences)
        for request in self._waiting:
            fits = not batch or (request.queue_key == batch[0].queue_key and len(batch) < self._max_batch_size)
            (batch if fits and request.sequence not in blocked else remaining).append(request)
            if request.sequence is not None:
                blocked.add(request.sequence)
        self._waiting = remaining
        self._running_sequences.update(request.sequence for request in batch if request.sequence is not None)
        return batch

    def _run_batch(self, batch: list[_Request]) -> None:
        try:
            results = batch[0].run_batch([request.item for request in batch])
        except Exception as error:
            if len(batch) == 1 or isinstance(error, DeviceFault):
                for request in batch:
                    request.future.set_exception(error)
                return
        else:
            self._on_batch(len(batch))
            for request, result in zip(batch, results, strict=True):
                request.future.set_result(result)
            return
        # Halving isolates an invalid item, and finds a batch size that fits in memory.
        self._run_batch(batch[: len(batch) // 2])
        self._run_batch(batch[len(batch) // 2 :])
