"""Interleaved timing, and result rows."""

import platform
import re
import resource
import statistics
import time
from pathlib import Path

import psutil

from mattestream_kernels.cpu.cores import count_usable_cores


def get_cpu_seconds():
    """Of this process and its descendants, running or finished."""
    finished = resource.getrusage(resource.RUSAGE_CHILDREN)
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.process_time() + finished.ru_utime + finished.ru_stime + running


def measure_seconds(function, clock=time.perf_counter):
    started = clock()
    function()
    return clock() - started


def time_interleaved(candidates, rounds, clock=time.perf_counter):
    """The median seconds of each. Runs are interleaved, so that system noise affects all equally."""
    times = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, function in candidates.items():
            times[name].append(measure_seconds(function, clock))
    return {name: statistics.median(values) for name, values in times.items()}


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{model[1] if model else platform.machine()}, {count_usable_cores()} cores, Python {platform.python_version()}"
    )


def report_result(label, figure, target, met, detail=""):
    print(f"{label:58}{figure:>10}  {target:>12}  {'met' if met else 'MISSED':6}  {detail}", flush=True)


def report_ratio(label, ratio, target, detail=""):
    report_result(label, f"{ratio:.2f}x", f"{target:g}x", ratio >= target, detail)
