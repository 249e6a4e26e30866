import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.timing import describe_machine, report_result
from mattestream.settings import Settings
from tests.needs import ROOT
from tests.servers import Server

from . import linearity, trials

FAULT_TESTS = "worker_exception or killed_worker or full_disk or schemathesis or test_damage or arbitrary"


def scale_count(count):
    return max(round(count * arguments.scale), 1)


def report_errors(server):
    errors = [line for line in server.read_log_lines() if line["level"] == "error"]
    report_result("  errors in the log", len(errors), 0, not errors, errors[:1] or "")


def check_overload(directory):
    capacity, seconds = Settings.model_fields["max_requests"].default, scale_count(60)
    with Server(processes=arguments.processes) as server:
        result = trials.run_overload(server, seconds, capacity)
        statuses = dict(Counter(status for status, _ in result.responses))
        label = f"{10 * capacity} clients for {seconds} s: statuses"
        report_result(label, len(statuses), "200, 503", statuses.keys() == {200, 503}, statuses)
        rejections = [latency for status, latency in result.responses if status == 503]
        for name, latencies in {"503 responses": rejections, "/healthz": result.probe_latencies}.items():
            median, slowest = np.percentile(latencies, [50, 99]) * 1000
            report_result(f"  {name}, p99", f"{slowest:.0f} ms", "100 ms", slowest < 100, f"p50 {median:.0f} ms")
        early, late = (max(half) for half in np.array_split(result.memory_samples, 2))
        label = "  peak memory, second half over first"
        report_result(label, f"{late / early:.2f}x", "1.1x", late < 1.1 * early, f"{late >> 20} MiB")
        ratio, detail = result.rate / result.peak_rate, f"{result.rate:.0f}/s against {result.peak_rate:.0f}"
        report_result("  accepted work over the peak", f"{ratio:.2f}x", "0.9x", ratio >= 0.9, detail)
        ratio = result.peak_cpu_seconds / result.cpu_seconds  # unaffected by the cores that the clients take
        report_result("  the same, for each CPU second of the server", f"{ratio:.2f}x", "0.9x", ratio >= 0.9)
        report_errors(server)


def check_fairness(directory):
    frame_count = scale_count(450)
    with Server(processes=arguments.processes) as server:
        for competitor in ("stream", "video"):
            run = trials.run_paced_stream(server, competitor, frame_count, directory)
            label = f"A 30 fps stream beside an unpaced 1080p {competitor}"
            detail = f"{run.dropped} of {frame_count} dropped; p99 latency {run.get_latency_ms(99):.0f} ms"
            report_result(label, f"{run.rate:.1f} fps", "30 fps", run.rate > 29.5, detail)
        report_errors(server)


def check_leaks(directory):
    counts = [scale_count(count) for count in (2000, 200, 50)]
    # It releases freed memory between rounds, which would otherwise look like a leak.
    with Server(processes=arguments.processes, keep_memory_seconds=1) as server:
        rounds = [trials.run_churn(server, *counts, directory, seed) for seed in range(9)]
        print("After each round of {} requests, {} reset streams and {} aborted uploads:".format(*counts))
        print(*(f"  {usage}" for usage in rounds), sep="\n")
        _, before, *_, last = rounds
        tolerance = 2 * server.get_metric("processes")
        is_stable = all(new <= old + tolerance for new, old in zip(last[1:], before[1:], strict=True))
        ratio = last.megabytes / before.megabytes
        report_result("  memory, ninth round over second", f"{ratio:.2f}x", "1.1x", ratio < 1.1)
        report_result("  threads, descriptors and files are stable", str(is_stable), "True", is_stable)
        report_errors(server)


def check_linearity(directory):
    processes = arguments.processes
    for name, usual_count, measure_cost in [
        ("frames of a stream", 600, lambda count: linearity.measure_streams(1, count, processes)),
        ("frames of a video", 300, lambda count: linearity.measure_video(count, directory, processes)),
        ("concurrent streams", 20, lambda count: linearity.measure_streams(count, 30, processes)),
        ("files of a directory", 300, lambda count: linearity.measure_files(count, directory)),
    ]:
        count = scale_count(usual_count)
        usual, large = measure_cost(count), measure_cost(10 * count)
        time_ratio, cpu_ratio, memory_ratio = np.divide(large, usual)
        detail = f"{large.seconds:.1f} s against {usual.seconds:.1f}; CPU time {cpu_ratio:.1f}x"
        report_result(f"{10 * count} {name} over {count}: time", f"{time_ratio:.1f}x", "12x", time_ratio < 12, detail)
        # Only concurrent work may need more memory.
        limit = 10 if name == "concurrent streams" else 1.2
        detail = f"{large.peak_bytes >> 20} MiB against {usual.peak_bytes >> 20}"
        report_result("  peak memory", f"{memory_ratio:.2f}x", f"{limit}x", memory_ratio < limit, detail)


def check_faults(directory):
    print("Faults, Schemathesis and corrupt files:", flush=True)
    command = [sys.executable, "-m", "pytest", "-q", f"--fuzz={scale_count(10)}", "-k", FAULT_TESTS]
    if status := subprocess.call(command, cwd=ROOT):
        sys.exit(status)


CHECKS = {
    "overload": check_overload,
    "fairness": check_fairness,
    "leaks": check_leaks,
    "linearity": check_linearity,
    "faults": check_faults,
}

parser = argparse.ArgumentParser(prog="make soak ARGS=...")
parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS)
parser.add_argument("--scale", type=float, default=1, help="multiplies every duration and count")
parser.add_argument("--processes", default="", help="the server's setting")
arguments = parser.parse_args()

print(describe_machine())
for check_name in arguments.only:
    with tempfile.TemporaryDirectory() as directory_name:
        CHECKS[check_name](Path(directory_name))
