"""The default of the setting `processes`."""

import os
from contextlib import suppress

from mattestream_kernels.cpu.cores import count_usable_cores, list_cgroup_directories

from ..settings import Settings

MAX_DEFAULT_PROCESSES = 64
PROCESS_BYTES = 1 << 30  # the libraries, the person models, and their runs


def choose_process_count(settings: Settings, core_count: int, memory_bytes: int) -> int:
    """One for each core, because a small frame holds the GIL for most of its time, and as many as fit in memory."""
    core_count = min(settings.workers or core_count, core_count)
    spare_bytes = memory_bytes - settings.max_memory_bytes * 5 // 4  # with the stream messages that are arriving
    return max(1, min(core_count, MAX_DEFAULT_PROCESSES, spare_bytes // (PROCESS_BYTES + settings.cache_bytes)))


def get_default_process_count(settings: Settings) -> int:
    return choose_process_count(settings, count_usable_cores(), get_memory_limit())


def get_memory_limit() -> int:
    """The container's limit. Without one, half of the machine's memory, which other programs also need."""
    physical_bytes, limits = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), []
    for directory in list_cgroup_directories("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # cgroup v2, v1
            with suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int((directory / name).read_text()))
    return min((limit for limit in limits if limit <= physical_bytes), default=physical_bytes // 2)
