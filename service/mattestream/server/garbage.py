"""Collects the reference cycles of errors and containers. They are too few to trigger a collection, but large."""

import asyncio
import gc
import time

GC_DELAY_SECONDS = 2
_HARMLESS_PAUSE_SECONDS = 0.02
_INTERVAL_TO_PAUSE_RATIO = 500
_MAX_FULL_INTERVAL = 60


class GarbageCollector:
    """A full collection traverses every open stream while frames wait, so a slow one runs less often."""

    def __init__(self) -> None:
        self._is_scheduled = False
        self._next_full_time = 0.0

    def schedule_collection(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            asyncio.get_running_loop().call_later(GC_DELAY_SECONDS, self._collect_garbage)

    def _collect_garbage(self) -> None:
        self._is_scheduled = False
        if time.monotonic() < self._next_full_time:
            gc.collect(1)  # only the objects that are newer than the last collection
            self.schedule_collection()
            return
        start_cpu_time = time.thread_time()
        gc.collect()
        if (pause := time.thread_time() - start_cpu_time) > _HARMLESS_PAUSE_SECONDS:
            self._next_full_time = time.monotonic() + min(pause * _INTERVAL_TO_PAUSE_RATIO, _MAX_FULL_INTERVAL)
