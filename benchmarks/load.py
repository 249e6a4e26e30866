"""Load generators. They share the cores with the server, so everything is encoded before the clock starts."""

import http.client
import itertools
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
from websockets.frames import Opcode

from benchmarks.wire import HANDSHAKE, serialize_message
from tests.needs import ROOT
from tests.servers import wait_until
from tests.sockets import FORM_CONTENT_TYPE, HEADER


@dataclass
class LoadResult:
    seconds: float = 0
    latencies: list = field(default_factory=list)
    results: dict = field(default_factory=dict)  # by the index of the input
    dropped: int = 0

    @property
    def rate(self):
        return len(self.latencies) / self.seconds

    def get_latency_ms(self, percentile):
        return np.percentile(self.latencies, percentile) * 1000


def run_concurrently(work, count):
    run, started = LoadResult(), time.perf_counter()
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, [run] * count))
    run.seconds = time.perf_counter() - started
    return run


def post_form(connection, body, route="composite"):
    connection.request("POST", f"/v1/{route}", body, {"Content-Type": FORM_CONTENT_TYPE})
    response = connection.getresponse()
    return response.status, response.read()


def open_http_connection(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600))


def post_all(port, bodies, count, clients=4, route="composite"):
    numbers = itertools.count()

    def client(run):
        with open_http_connection(port) as connection:
            while (number := next(numbers)) < count:
                started = time.perf_counter()
                status, run.results[number % len(bodies)] = post_form(connection, bodies[number % len(bodies)], route)
                run.latencies.append(time.perf_counter() - started)
                assert status == 200, run.results[number % len(bodies)]

    return run_concurrently(client, clients)


class RawStream:
    """Sends the output of `serialize_message`. A library's client would cost a tenth of what is being measured."""

    def __init__(self, port, start, *opening):
        self.connection = socket.create_connection(("127.0.0.1", port), 120)
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.connection.makefile("rb")
        self.connection.sendall(HANDSHAKE)
        while self.file.readline().strip():
            pass
        self.connection.sendall(b"".join([serialize_message({"type": "start", **start}), *opening]))
        assert (ready := self.receive())["type"] == "ready", ready

    def receive(self):
        kind, length = self.file.read(2)
        payload = self.file.read(length if length < 126 else int.from_bytes(self.file.read(2 if length == 126 else 8)))
        opcode = kind & 15
        return self.receive() if opcode == Opcode.PING else json.loads(payload) if opcode == Opcode.TEXT else payload

    def send_frames(self, messages, count, run, window=8, rate=None):
        """Keep `window` frames in flight, or send `rate` per second without waiting for responses."""
        window_slots, sent = threading.Semaphore(count if rate else window), []

        def send():
            first = time.perf_counter()
            for number in range(count):
                window_slots.acquire()
                due = first + number / rate if rate else time.perf_counter()
                if rate:
                    time.sleep(max(0, due - time.perf_counter()))
                sent.append(due)
                self.connection.sendall(messages[number % len(messages)])

        threading.Thread(target=send, daemon=True).start()
        for number in range(count):
            response = self.receive()
            window_slots.release()
            if isinstance(response, dict):
                assert response["type"] == "dropped", response
                run.dropped += 1
            else:
                run.latencies.append(time.perf_counter() - sent[number])
                run.results[number % len(messages)] = memoryview(response)[HEADER.size :]

    def close(self):
        self.file.close()
        self.connection.close()


def stream_all(port, start, opening, messages, count, streams=1, **pacing):
    def client(run):
        with closing(RawStream(port, start, *opening)) as stream:
            stream.send_frames(messages, count, run, **pacing)
            stream.connection.sendall(serialize_message({"type": "end"}))
            assert stream.receive()["type"] == "done"
            stream.receive()  # the close

    return run_concurrently(client, streams)


@contextmanager
def start_baseline_server(*arguments):
    """Runs `python ARGUMENTS PORT`, and yields the port once it accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([sys.executable, *arguments, str(port)], cwd=ROOT) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.kill()
