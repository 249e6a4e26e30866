"""How the server scales: with pixels, with streams, and with cores."""

import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import cv2

from benchmarks.load import RawStream, post_all, serialize_message, stream_all
from benchmarks.soak.trials import NAVY
from benchmarks.timing import report_result
from tests.images import encode
from tests.servers import DEFAULT_PROCESSES, Server, run_repeatedly
from tests.sockets import encode_form, pack_message

SAMPLE_SECONDS, SAMPLE_RATE = 5, 200


def encode_files(generator, size, format="jpeg"):
    image, mask = (cv2.resize(array, size) for array in generator.get_frame(0))
    return encode(image, format, quality=90, compress_level=1), encode(mask, compress_level=1)


@contextmanager
def start_trimmed_server(processes):
    """Waits until it has released the memory that its warm-up freed, which would hide as much new use."""
    with Server(keep_memory_seconds=1, processes=processes) as server:
        time.sleep(2.5)
        yield server


def measure_pixel_scaling(generator):
    """The same image, once and tiled ten times."""
    image, mask = generator.get_frame(0)
    for work, format, options in [
        ("JPEG", "jpeg", {"color": "navy"}),
        ("PNG, blur", "png", {"blur": 25, "feather": 5}),
    ]:
        costs = []
        for tiles in ((1, 1), (5, 2)):
            tiled = [cv2.repeat(array, *tiles) for array in (image, mask)]
            body = encode_form(image=encode(tiled[0], format, quality=90), mask=encode(tiled[1]), **options)
            with start_trimmed_server(1) as server:
                Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forget the peak so far
                idle = server.get_peak_memory()
                costs.append(
                    (
                        post_all(server.port, [body], 5, 1).get_latency_ms(50),
                        (server.get_peak_memory() - idle) / tiled[1].size,
                    )
                )
        (small, _), (large, bytes_per_pixel) = costs
        detail = f"{large:.0f} ms against {small:.0f}; {bytes_per_pixel:.1f} bytes a pixel against {costs[0][1]:.1f}"
        report_result(
            f"Time for ten times the pixels of 1080p: {work}",
            f"{large / small:.1f}x",
            "about 10x",
            large < 12 * small,
            detail,
        )


def measure_idle_streams(generator):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    messages = [serialize_message(pack_message(*encode_files(generator, (320, 180))))]
    with start_trimmed_server(DEFAULT_PROCESSES) as server, ExitStack() as stack:
        before = server.get_memory()
        for _ in range(1000):
            stack.enter_context(closing(RawStream(server.port, NAVY)))
        each = (server.get_memory() - before) // 1000 >> 10
        run = stream_all(server.port, NAVY | {"mode": "live"}, [], messages, 300, 50, rate=30)
    print(
        f"1,000 idle streams at {each} KiB each, and 50 at 180p and 30 fps: {run.dropped} of 15,000 frames dropped; "
        f"delay p50 {run.get_latency_ms(50):.0f} ms, p99 {run.get_latency_ms(99):.0f} ms"
    )


def measure_gil_share(generator):
    """If the GIL is held for a fifth of the CPU time, one process can fill five cores at most."""
    spy = Path(sys.executable).with_name("py-spy")
    for size in ((320, 180), (1920, 1080)):
        image, mask = encode_files(generator, size)
        bodies, messages = (
            [encode_form(image=image, mask=mask, color="navy")],
            [serialize_message(pack_message(image, mask))],
        )
        loads = {
            "REST": lambda port, bodies=bodies: post_all(port, bodies, 200, 2),
            "stream": lambda port, messages=messages: stream_all(port, NAVY, [], messages, 200),
        }
        for name, load in loads.items():
            # One worker, so that no thread is descheduled while it holds the GIL.
            with (
                Server(workers=1) as server,
                tempfile.NamedTemporaryFile("r") as samples,
                run_repeatedly(partial(load, server.port)),
            ):
                used = -sum(server.process.cpu_times()[:2])
                words = f"record --gil --nonblocking -f raw -d {SAMPLE_SECONDS} -r {SAMPLE_RATE}"
                words += f" -p {server.process.pid} -o"
                if subprocess.run([spy, *words.split(), samples.name], capture_output=True).returncode:
                    return print("Measuring the GIL needs permission to trace a process, as root has.")
                used += sum(server.process.cpu_times()[:2])
                share = sum(int(line.split()[-1]) for line in samples) / SAMPLE_RATE / used
            print(
                f"GIL held, {name} at {size[1]}p: {share:.0%} of CPU time, so at most {1 / share:.0f} cores a process"
            )
    return None


def measure(generator, arguments):
    for part in (measure_pixel_scaling, measure_idle_streams, measure_gil_share):
        part(generator)
