"""A load generator that only copies bytes: one thread, pre-encoded requests, and no parsing beyond lengths."""

import re
import select
import socket
import time
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks.wire import HANDSHAKE, serialize_message

_CONTENT_LENGTH = re.compile(rb"content-length: (\d+)")
_BINARY, _PING = 0x82, 0x89
_HEADER_BYTES = 1024
_receive_buffer = memoryview(bytearray(1 << 20))


class Workload(NamedTuple):
    request: bytes
    is_stream: bool
    window_size: int  # requests in flight on each connection


class _Client:
    def __init__(self, connection, workload):
        self.connection, self._workload = connection, workload
        self.response_count, self.in_flight_count = 0, 0
        self._unsent, self._header, self._body_bytes = memoryview(b""), b"", 0
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if workload.is_stream:
            connection.sendall(HANDSHAKE)
            assert (response := connection.recv(4096)).startswith(b"HTTP/1.1 101"), response
            connection.sendall(serialize_message({"type": "start", "options": {"color": "navy"}}))
            assert b'"ready"' in (response := connection.recv(4096)), response
        connection.setblocking(False)

    def send_requests(self, can_start):
        """Returns whether the socket's buffer is full."""
        while self._unsent or (can_start and self.in_flight_count < self._workload.window_size):
            if not self._unsent:
                self._unsent = memoryview(self._workload.request)
                self.in_flight_count += 1
            try:
                self._unsent = self._unsent[self.connection.send(self._unsent) :]
            except BlockingIOError:
                return True
        return False

    def receive_responses(self):
        data = _receive_buffer[: self.connection.recv_into(_receive_buffer)]
        assert data, "The server closed the connection."
        while data:
            if not self._body_bytes:
                header = self._header + data[:_HEADER_BYTES]
                parse = _parse_frame_header if self._workload.is_stream else _parse_http_header
                if not (sizes := parse(header)):
                    self._header = header
                    return
                data, self._header, self._body_bytes = data[sizes[0] - len(self._header) :], b"", sizes[1]
                if not self._body_bytes:  # a ping
                    continue
            byte_count = min(self._body_bytes, len(data))
            data, self._body_bytes = data[byte_count:], self._body_bytes - byte_count
            if not self._body_bytes:
                self.response_count += 1
                self.in_flight_count -= 1


def _parse_http_header(data):
    """The sizes of the header and the body, or None if the header is incomplete."""
    if (end := data.find(b"\r\n\r\n")) < 0:
        return None
    assert data.startswith(b"HTTP/1.1 200"), data
    return end + 4, int(_CONTENT_LENGTH.search(data)[1])


def _parse_frame_header(data):
    if len(data) < 2:
        return None
    assert data[0] in (_BINARY, _PING), data
    header_size = 2 + (data[1] if data[0] == _PING else {126: 2, 127: 8}.get(data[1], 0))
    if len(data) < header_size:
        return None
    return header_size, 0 if data[0] == _PING else int.from_bytes(data[2:header_size]) or data[1]


def generate_load(port, workload, connection_count, start_time, end_time):
    """The responses between the two monotonic times, and the CPU seconds of this process. Load starts at once."""
    with ExitStack() as resources:
        poller, clients = resources.enter_context(select.epoll()), {}
        for _ in range(connection_count):
            connection = resources.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            clients[connection.fileno()] = _Client(connection, workload)
            poller.register(connection, select.EPOLLIN | select.EPOLLOUT)
        is_blocked = dict.fromkeys(clients, True)

        def run_until(is_done, can_start=True):
            while not is_done():
                for descriptor, events in poller.poll(0.01):
                    if events & ~select.EPOLLOUT:
                        clients[descriptor].receive_responses()
                    if clients[descriptor].send_requests(can_start) != is_blocked[descriptor]:
                        is_blocked[descriptor] ^= True
                        poller.modify(descriptor, select.EPOLLIN | select.EPOLLOUT * is_blocked[descriptor])
            return sum(client.response_count for client in clients.values()), time.process_time()

        start_count, start_cpu_time = run_until(lambda: time.monotonic() >= start_time)
        end_count, end_cpu_time = run_until(lambda: time.monotonic() >= end_time)
        run_until(lambda: not any(client.in_flight_count for client in clients.values()), can_start=False)
    return end_count - start_count, end_cpu_time - start_cpu_time
