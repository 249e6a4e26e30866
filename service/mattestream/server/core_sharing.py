"""Divides the cores among the processes that are busy, so that one alone may use them all."""

import math
import time

from ..counters import Counters
from ..engine import Engine

_BUSY_CPU_PERCENT = 25


class CoreSharing:
    def __init__(self, engine: Engine, counters: Counters) -> None:
        self._engine, self._counters = engine, counters
        self._time, self._cpu_time = time.monotonic(), time.process_time()

    def update_share(self) -> None:
        """Publishes this process's CPU usage since the last call, and adapts to that of the others."""
        now, cpu_time = time.monotonic(), time.process_time()
        self._counters.set_local("cpu_percent", round(100 * (cpu_time - self._cpu_time) / max(now - self._time, 0.01)))
        self._time, self._cpu_time = now, cpu_time
        self._engine.set_core_share(compute_share(self._engine.worker_count, self._counters.list_others("cpu_percent")))


def compute_share(core_count: int, other_cpu_percents: list[int]) -> int:
    """An equal share among the busy processes, or all the cores that the others leave idle if that is more."""
    busy_count = 1 + sum(percent >= _BUSY_CPU_PERCENT for percent in other_cpu_percents)
    return max(math.ceil(core_count / busy_count), core_count - round(sum(other_cpu_percents) / 100))
