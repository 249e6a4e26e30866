"""The cost of a workload as a function of its size. Each run has a new process, so that peaks do not carry over."""

import os
import subprocess
import time
from typing import NamedTuple

from benchmarks.load import post_all, serialize_message, stream_all
from tests.servers import COMMAND, Server, create_environment
from tests.sockets import encode_form, pack_message

from .trials import NAVY, create_long_clip, encode_samples

SIZE = (640, 360)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure_server_cost(generate_load, processes):
    with Server(processes=processes) as server:
        start_cpu_time, start_time = server.get_cpu_seconds(), time.perf_counter()
        generate_load(server.port)
        return Cost(
            time.perf_counter() - start_time, server.get_cpu_seconds() - start_cpu_time, server.get_peak_memory()
        )


def measure_streams(stream_count, frame_count, processes):
    messages = [serialize_message(pack_message(*encode_samples(SIZE)))]
    return measure_server_cost(lambda port: stream_all(port, NAVY, [], messages, frame_count, stream_count), processes)


def measure_video(frame_count, directory, processes):
    image, mask = encode_samples(SIZE)
    body = encode_form(video=create_long_clip(directory, image, frame_count), mask=mask, color="navy")
    return measure_server_cost(lambda port: post_all(port, [body], 1, 1, "videos"), processes)


def measure_files(file_count, directory):
    """`mattestream run` on a directory, including its start-up."""
    image, mask = encode_samples(SIZE)
    (inputs := directory / f"inputs-{file_count}").mkdir()
    (directory / "mask.png").write_bytes(mask)
    for index in range(file_count):
        (inputs / f"{index}.jpg").write_bytes(image)
    outputs = directory / f"outputs-{file_count}"
    command = [*COMMAND, "run", inputs, "-o", f"{outputs}/", "--mask", directory / "mask.png", "--color", "navy"]
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=create_environment(), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, len(list(outputs.glob("*.jpg")))) == (0, file_count)
    return Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)
