"""Each trial returns its figures. The tests run short forms, and assert on whatever is not a timing."""

import itertools
import random
import socket
import struct
import threading
import time
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from PIL import Image

from benchmarks.load import RawStream, open_http_connection, post_all, post_form, serialize_message, stream_all
from mattestream.server.garbage import GC_DELAY_SECONDS
from mattestream_kernels.cpu.cores import count_usable_cores
from tests.clips import encode_packets, write_clip
from tests.images import decode, encode
from tests.needs import ROOT
from tests.servers import run_repeatedly, wait_until
from tests.sockets import encode_form, pack_message, start_upload

NAVY = {"options": {"color": "navy"}}
RAMP_SECONDS = 2


def encode_sample(name, size, format):
    return encode(Image.open(ROOT / "samples" / name).resize(size), format, quality=90)


def encode_samples(size, format="jpeg"):
    return encode_sample("photo.jpg", size, format), encode_sample("mask.png", size, "png")


class Usage(NamedTuple):
    megabytes: int
    threads: int
    descriptors: int
    temporary_files: int


class OverloadResult(NamedTuple):
    responses: list  # each one's status and latency
    probe_latencies: list
    memory_samples: list
    rate: float  # of accepted requests
    cpu_seconds: float  # the server's, for each accepted request
    peak_rate: float
    peak_cpu_seconds: float


def measure_usage(server):
    processes = server.list_processes()
    return Usage(
        server.get_memory() >> 20,
        sum(process.num_threads() for process in processes),
        sum(process.num_fds() for process in processes),
        sum(path.is_file() for path in server.scratch.glob("mattestream*")),
    )


def create_long_clip(directory, image, frame_count):
    settings = f"-vf loop={frame_count - 1}:1,scroll=h=0.002 -preset ultrafast -pix_fmt yuv420p"
    return write_clip(directory / f"clip-{frame_count}.mp4", [decode(image)], settings).read_bytes()


def run_overload(server, seconds, capacity):
    """Ten times `capacity` clients, which post again at once, or 1 s after a 503 as `Retry-After` specifies."""
    image, mask = encode_samples((1920, 1080))
    body = encode_form(image=image, mask=mask, color="navy")

    def measure_load(client_count, duration):
        responses, probe_latencies, memory_samples, state = [], [], [], threading.local()

        def post_image():
            if not hasattr(state, "connection"):
                state.connection = connections.enter_context(open_http_connection(server.port))
                time.sleep(random.uniform(0, RAMP_SECONDS / 2))
            start_time = time.perf_counter()
            status, _ = post_form(state.connection, body)
            responses.append((status, time.perf_counter() - start_time))
            time.sleep(random.uniform(1, 1.1) if status == 503 else 0)

        with ExitStack() as connections, run_repeatedly(post_image, client_count):
            probe = connections.enter_context(open_http_connection(server.port))
            time.sleep(RAMP_SECONDS)
            start_time, start_index, start_cpu_time = time.perf_counter(), len(responses), server.get_cpu_seconds()
            while (probe_time := time.perf_counter()) < start_time + duration:
                probe.request("GET", "/healthz")
                assert probe.getresponse().read()
                probe_latencies.append(time.perf_counter() - probe_time)
                memory_samples.append(server.get_memory())
                time.sleep(0.05)
            measured, elapsed = responses[start_index:], time.perf_counter() - start_time
            cpu_seconds = server.get_cpu_seconds() - start_cpu_time
        accepted_count = sum(status == 200 for status, _ in measured)
        return measured, probe_latencies, memory_samples, accepted_count / elapsed, cpu_seconds / max(accepted_count, 1)

    peak = measure_load(min(2 * count_usable_cores(), capacity), seconds / 4)
    return OverloadResult(*measure_load(10 * capacity, seconds), *peak[-2:])


def run_paced_stream(server, competitor, frames, directory):
    """A live 720p stream at 30 fps."""
    paced = [serialize_message(pack_message(*encode_samples((1280, 720))))]
    image, mask = encode_samples((1920, 1080))
    if competitor == "video":
        bodies = [encode_form(video=create_long_clip(directory, image, frames), mask=mask, color="navy")]

    def generate_load():
        if competitor == "video":
            return post_all(server.port, bodies, 1, 1, "videos")
        return stream_all(server.port, NAVY, [], [serialize_message(pack_message(image, mask))], frames, window=64)

    with run_repeatedly(generate_load):
        return stream_all(server.port, NAVY | {"mode": "live"}, [], paced, frames, rate=30)


def run_churn(server, requests, streams, uploads, directory, seed):
    """Mixed requests, then streams and uploads that disconnect early. Returns the usage once the server is idle."""
    rng, bodies = random.Random(seed), []
    for format, options in itertools.product(
        ("jpeg", "jpeg", "png", "webp"), ({"color": "red"}, {"blur": 9}, {"format": "png"}, None)
    ):
        size = (rng.randint(16, 1400), rng.randint(16, 900))
        image, mask = encode_samples(size, format)
        bodies.append(
            encode_form(
                image=image,
                mask=mask,
                **(options or {"background": encode_sample("background.jpg", size[::-1], "jpeg")}),
            )
        )
    post_all(server.port, bodies, requests)

    image, mask = encode_samples((640, 360))
    clip = write_clip(directory / "clip.mkv", [decode(image)] * 60).read_bytes()
    kinds = [
        ("jpeg", [image] * 5),
        ("h264", encode_packets([decode(image)] * 5, "h264")),
        ("container", [clip[:-300]]),
    ]
    for codec, units in itertools.islice(itertools.cycle(kinds), streams):
        with closing(RawStream(server.port, NAVY | {"codec": codec})) as stream:
            data = b"".join(serialize_message(pack_message(unit, mask)) for unit in units)
            stream.connection.sendall(data + data[:100])
            stream.receive()
            stream.connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )  # a reset, not a close
    video = encode_form(video=clip, mask=mask, color="red")
    for route, body in itertools.islice(itertools.cycle([("videos", video), ("composite", bodies[0])]), uploads):
        with (
            suppress(ConnectionError),
            start_upload(server, route, len(body), body[: rng.choice([len(body) // 2, len(body)])]),
        ):
            time.sleep(0.02)
    wait_until(lambda: server.get_metric("admitted") == server.get_metric("reserved_bytes") == 0)
    wait_until(lambda: sum(len(process.net_connections()) for process in server.list_processes()) <= 2)
    time.sleep(GC_DELAY_SECONDS + 1)  # for the collection of reference cycles
    return measure_usage(server)
