"""Spreads one large call over the idle cores."""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))  # cgroup v2, v1


def list_cgroup_directories(controller: str) -> list[Path]:
    """This process's cgroups and their ancestors, whose limits all apply. In a container only the roots may exist."""
    directories = [_CGROUP, _CGROUP / controller]
    with suppress(OSError):
        for _, controllers, name in (line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()):
            if not controllers or controller in controllers.split(","):
                root, path = _CGROUP / controller if controllers else _CGROUP, Path(name.lstrip("/"))
                directories += [root / each for each in (path, *path.parents)]
    return list(dict.fromkeys(directories))


def count_usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for directory, names in product(list_cgroup_directories("cpu"), _QUOTA_FILES):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


class Cores:
    """Counts the busy threads, so that a call is split only across cores that no other caller is using."""

    def __init__(self, count: int) -> None:
        self.unavailable_count = 0  # cores that other processes are using
        self._idle = count
        self._lock = threading.Lock()
        self._helpers = ThreadPoolExecutor(max(count - 1, 1), "kernel")

    def spread(self, run_part: Callable[[int, int], None], most_parts: int) -> None:
        """Call `run_part(index, parts)` for each of up to `most_parts` parts."""
        with self._lock:
            parts = max(1, min(most_parts, self._idle - self.unavailable_count))
            self._idle -= parts
        try:
            shares = {index: self._helpers.submit(run_part, index, parts) for index in range(1, parts)}
            run_part(0, parts)
            for index, share in shares.items():
                if share.cancel():  # no helper woke in time
                    run_part(index, parts)
                else:
                    share.result()
        finally:
            with self._lock:
                self._idle += parts

    def close(self) -> None:
        self._helpers.shutdown()
