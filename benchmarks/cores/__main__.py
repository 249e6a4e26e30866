import argparse
import io
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context
from pathlib import Path

from PIL import Image

from benchmarks.wire import serialize_message
from mattestream_kernels.cpu.cores import count_usable_cores
from tests.sockets import FORM_CONTENT_TYPE, encode_form, pack_message

from .clients import Workload, generate_load

ROOT = Path(__file__).parents[2]
STILLS = ROOT.parent / "shared/data/stills"
SIZES = {"1080p": (1920, 1080), "240p": (426, 240)}
RAMP_SECONDS = 0.5
CORES_PER_GENERATOR = 4
CPUS = sorted(os.sched_getaffinity(0))


def create_workloads(image_path, mask_path):
    workloads = {}
    for name, size in SIZES.items():
        image, mask = io.BytesIO(), io.BytesIO()
        Image.open(image_path).convert("RGB").resize(size).save(image, "jpeg", quality=90)
        Image.open(mask_path).convert("L").resize(size).save(mask, "png")
        body = encode_form(image=image.getvalue(), mask=mask.getvalue(), color="navy")
        header = f"Host: localhost\r\nContent-Type: {FORM_CONTENT_TYPE}\r\nContent-Length: {len(body)}\r\n\r\n"
        workloads[f"REST {name}"] = Workload(f"POST /v1/composite HTTP/1.1\r\n{header}".encode() + body, False, 1)
        message = serialize_message(pack_message(image.getvalue(), mask.getvalue()))
        workloads[f"streams {name}"] = Workload(message, True, 3)
    return workloads


def order_cpus():
    """One hardware thread of each physical core first, so that a small count does not share cores."""

    def get_sibling_index(cpu):
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.exists() and cpu != int(re.match(r"\d+", path.read_text())[0])

    return sorted(CPUS, key=get_sibling_index), sum(not get_sibling_index(cpu) for cpu in CPUS)


@contextmanager
def start_server(cpus, process_count):
    """Yields a function that waits until the server is ready, and returns its port. 0 processes is the default."""
    with tempfile.TemporaryDirectory() as directory, (log := Path(directory, "log")).open("w") as file:
        command = [sys.executable, "-m", "mattestream", "serve", "--port=0", "--drain-delay=0", "--max-requests=1024"]
        command += [f"--data-directory={directory}", *([f"--processes={process_count}"] if process_count else [])]
        os.sched_setaffinity(0, cpus)
        process = subprocess.Popen(command, stderr=file, env={"MATTESTREAM_DEVICE": "cpu", **os.environ})
        os.sched_setaffinity(0, CPUS)

        def wait_for_port():
            while not (ready := re.search(r"Ready at \S+:(\d+)", text := log.read_text())):
                assert process.poll() is None and "Warm-up failed" not in text, text
                time.sleep(0.05)
            return int(ready[1])

        try:
            yield wait_for_port
        finally:
            process.terminate()
            process.wait()


def read_metric(port, name):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
        return [float(value) for value in re.findall(rf"(?m)^{name}\b\S* (\S+)", reply.read().decode())]


def measure_workload(generators, port, workload, core_count, seconds):
    """Responses a second, the server's CPU seconds a second by process, and the generators' total."""
    generator_count, connection_count = (
        math.ceil(core_count / CORES_PER_GENERATOR),
        (3 - workload.is_stream) * core_count,
    )
    start_time = time.monotonic() + RAMP_SECONDS
    counts = [len(range(index, connection_count, generator_count)) for index in range(generator_count)]
    runs = [generators.submit(generate_load, port, workload, each, start_time, start_time + seconds) for each in counts]
    samples = []
    for sample_time in (start_time, start_time + seconds):
        time.sleep(max(sample_time - time.monotonic(), 0))
        samples.append(read_metric(port, "process_cpu_seconds_total"))
    response_count, generator_seconds = map(sum, zip(*(run.result() for run in runs), strict=True))
    usage = [(end - start) / seconds for start, end in zip(*samples, strict=True)]
    return response_count / seconds, usage, generator_seconds / seconds


def parse_arguments():
    usable_count = count_usable_cores()
    has_stills = (STILLS / "portrait_1080p.jpg").exists()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cores")
    core_counts = [*(2**power for power in range((usable_count - 1).bit_length())), usable_count]
    parser.add_argument("--cores", type=int, nargs="+", default=core_counts, help="the first is the base of the ratios")
    parser.add_argument("--processes", type=int, nargs="+", default=[0, 1], help="counts to compare; 0 is the default")
    parser.add_argument("--seconds", type=float, default=1.5, help="the duration of each measurement")
    parser.add_argument("--image", default=STILLS / "portrait_1080p.jpg" if has_stills else ROOT / "samples/photo.jpg")
    parser.add_argument(
        "--mask", default=STILLS / "portrait_1080p_mask.png" if has_stills else ROOT / "samples/mask.png"
    )
    arguments = parser.parse_args()
    if not 1 <= min(arguments.cores) <= max(arguments.cores) <= len(CPUS):
        parser.error(f"--cores must be from 1 to {len(CPUS)}")
    return arguments


def main():
    arguments = parse_arguments()
    workloads, base_rates = create_workloads(arguments.image, arguments.mask), {}
    cpus, physical_count = order_cpus()
    print(f"{count_usable_cores()} usable cores; {len(CPUS)} hardware threads on {physical_count} physical cores")
    print(f"{platform.machine()}, Python {platform.python_version()}")
    print("CPU columns are in cores. The generators use the cores that the server lacks, or else share its cores.")
    print(f"{'cores':>5} {'processes':>9}  {'work':14}{'frames/s':>9}{'ratio':>8}  server CPU (min-max)  generator CPU")
    for core_count in arguments.cores:
        measured_counts = set()
        for requested_count in arguments.processes:
            if requested_count in measured_counts:
                continue
            with ExitStack() as resources:
                wait_for_port = resources.enter_context(start_server(cpus[:core_count], requested_count))
                generator_cpus = cpus[core_count:] or cpus
                generators = resources.enter_context(
                    ProcessPoolExecutor(
                        math.ceil(core_count / CORES_PER_GENERATOR),
                        get_context("fork"),
                        os.sched_setaffinity,
                        (0, generator_cpus),
                    )
                )
                port = wait_for_port()
                measured_counts.add(process_count := int(read_metric(port, "mattestream_processes")[0]))
                for name, workload in workloads.items():
                    rate, usage, generator_usage = measure_workload(
                        generators, port, workload, core_count, arguments.seconds
                    )
                    print(
                        f"{core_count:5} {process_count:9}  {name:14}{rate:9.0f}"
                        f"{rate / base_rates.setdefault(name, rate or math.nan):7.1f}x"
                        f"  {sum(usage):8.1f} ({min(usage):4.1f}-{max(usage):4.1f})  {generator_usage:13.2f}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
