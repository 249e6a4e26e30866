"""Gives live streams priority over video files."""

import os
import sys
import threading
import time

from ..engine import Engine

VIDEO_NICENESS = 10
MAX_YIELD_SECONDS = 1.0  # for each frame, so that a job still advances beside streams that use every worker
_POLL_INTERVAL = 0.005


def lower_thread_priority() -> None:
    """On Linux niceness is per thread, and codec threads inherit it."""
    if sys.platform == "linux":
        thread_id = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread_id, os.getpriority(os.PRIO_PROCESS, thread_id) + VIDEO_NICENESS)


def yield_to_streams(engine: Engine) -> None:
    """Call between frames. Mattes run on the shared workers, which niceness does not reach.

    While a stream is open, this blocks until under half of the workers are busy.
    """
    deadline, max_frame_count = time.monotonic() + MAX_YIELD_SECONDS, max(engine.worker_count // 2, 1)
    counters = engine.admission.counters
    while counters.get_total("streams") and time.monotonic() < deadline:
        other_core_count = sum(counters.list_others("cpu_percent")) // 100
        if sum(list(engine.devices.frame_counts.values())) + other_core_count < max_frame_count:
            return
        time.sleep(_POLL_INTERVAL)
