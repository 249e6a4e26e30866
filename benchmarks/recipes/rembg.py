"""The same photos of people, posted to `/api/remove` on our server and on `rembg s`, both on loopback."""

import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import psutil

from benchmarks.quality.scenes import composite_clip, load_dancer_cutouts
from benchmarks.timing import report_ratio, report_result
from mattestream.imaging.frames import to_rgb_array
from mattestream_kernels.cpu.cores import count_usable_cores
from tests.images import decode, encode
from tests.needs import DATA, MODELS
from tests.servers import DEFAULT_PROCESSES, Server, wait_until

REQUEST_COUNT = 12


@contextmanager
def start_rembg(command):
    assert (MODELS / "u2net.onnx").exists(), "rembg would download u2net.onnx; put it in .models/"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # rembg opens a browser at start-up, and sizes its thread pool by the host's cores instead of the usable ones.
    variables = {"U2NET_HOME": str(MODELS), "BROWSER": "true", "OMP_NUM_THREADS": str(count_usable_cores())}
    arguments = [command, "s", "--host", "127.0.0.1", "--port", str(port), "--no-ui", "--log_level", "error"]
    environment = os.environ | variables | {"ORT_DISABLE_TELEMETRY": "1"}

    def is_listening():
        assert process.poll() is None, "rembg has exited"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with psutil.Popen(arguments, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(is_listening, 200)
            yield f"http://127.0.0.1:{port}", process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def measure_server(url, process, fields, use_cpu_time):
    """Seconds for each 1080p photo with one client per core, and the matte's mean absolute error x1000."""
    photos = [(DATA / "stills" / f"{name}_1080p.jpg").read_bytes() for name in ("portrait", "desk")]
    clock = (lambda: sum(process.cpu_times()[:2])) if use_cpu_time else time.perf_counter
    with httpx.Client(base_url=url, timeout=200, trust_env=False) as client:

        def post_photo(photo):
            return client.post("/api/remove", files={"file": photo}, data=fields).raise_for_status().content

        errors = []
        for framing, background in (("full-length", "park"), ("close-up", "gallery")):
            shot = composite_clip(load_dancer_cutouts(framing, np.s_[5::30]), background)
            for frame, truth, _ in zip(*shot, strict=True):
                alpha = decode(post_photo(encode(to_rgb_array(frame), "jpeg", quality=95)))[..., 3]
                errors.append(np.abs(alpha.astype(int) - truth).mean() / 0.255)
        list(map(post_photo, photos))  # loads whatever depends on the size
        with ThreadPoolExecutor(count_usable_cores()) as clients:
            start = clock()
            list(clients.map(post_photo, photos * (REQUEST_COUNT // len(photos))))
            return (clock() - start) / REQUEST_COUNT, np.mean(errors)


def measure_servers(command, use_cpu_time):
    with Server(device="cpu", processes=DEFAULT_PROCESSES) as server:
        seconds, error = measure_server(server.url, server.process, {}, use_cpu_time)
    with start_rembg(command) as (url, process):
        baseline_seconds, baseline_error = measure_server(url, process, {"model": "u2net"}, use_cpu_time)
    detail = f"{seconds:.2f} s against {baseline_seconds:.2f} s"
    report_ratio("1080p cutouts a second, against `rembg s` with u2net", baseline_seconds / seconds, 3, detail)
    report_result(
        "matte error on a person, MAD x1000", f"{error:.1f}", f"< {baseline_error:.1f}", error < baseline_error
    )
