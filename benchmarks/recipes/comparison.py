"""Times our call and a baseline in alternation, by the wall clock or by CPU time."""

import time

from benchmarks.timing import get_cpu_seconds, report_ratio, time_interleaved


def compare_speed(name, ours, baseline, round_count, use_cpu_time):
    clock = get_cpu_seconds if use_cpu_time else time.perf_counter
    times = time_interleaved({"ours": ours, "baseline": baseline}, round_count, clock)
    our_ms, baseline_ms = (1000 * seconds for seconds in times.values())
    report_ratio(name, baseline_ms / our_ms, 1, f"{our_ms:.0f} ms against {baseline_ms:.0f} ms")
