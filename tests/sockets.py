"""Minimal clients, written from the protocol documentation only."""

import json
import socket as sockets
import struct
from contextlib import contextmanager

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

HEADER = struct.Struct("<BBHIqII")
FRAME, BACKGROUND, OVERLAY = 1, 2, 3
BOUNDARY = "5c1f0a7e9b3d4c62a8e07f1b6d2c9a43"
FORM_CONTENT_TYPE = f"multipart/form-data; boundary={BOUNDARY}"


def pack_message(data, mask=b"", seq=0, timestamp=0, kind=FRAME):
    return HEADER.pack(kind, 0, 0, seq, timestamp, len(data), len(mask)) + data + mask


class Socket:
    def __init__(self, connection):
        self.connection, self._next_seq = connection, 0

    def send_text(self, type, **fields):
        self.connection.send(json.dumps({"type": type, **fields}))

    def send_frame(self, data, mask=b"", timestamp=0):
        self.connection.send(pack_message(data, mask, self._next_seq, timestamp))
        self._next_seq += 1

    def send_image(self, kind, data):
        self.connection.send(pack_message(data, kind=kind, seq=999))

    def receive_message(self):
        """The next message as a dict. A binary message has the type "frame", and a close frame the type "close"."""
        try:
            message = self.connection.recv(60)
        except ConnectionClosed as closed:
            return {"type": "close", "code": closed.rcvd.code if closed.rcvd else 1006}
        if isinstance(message, str):
            return json.loads(message)
        kind, flags, _, seq, timestamp, length, _ = HEADER.unpack_from(message)
        assert (kind, length) == (FRAME, len(message) - HEADER.size)
        return {
            "type": "frame",
            "seq": seq,
            "timestamp": timestamp,
            "key": bool(flags & 1),
            "data": message[HEADER.size :],
        }

    def round_trip(self, data, mask=b""):
        self.send_frame(data, mask)
        return self.receive_message()

    def receive_until_close(self):
        messages = [self.receive_message()]
        while messages[-1]["type"] != "close":
            messages.append(self.receive_message())
        return messages

    def finish(self):
        """End the stream, and return the responses that precede `done`."""
        self.send_text("end")
        *responses, done, close = self.receive_until_close()
        assert (done["type"], close["code"]) == ("done", 1000), done
        self.done = done
        return responses


@contextmanager
def open_socket(url, **arguments):
    with connect(
        url, **{"max_size": None, "max_queue": None, "compression": None, "close_timeout": 1, **arguments}
    ) as connection:
        yield Socket(connection)


@contextmanager
def open_stream(server, **start):
    with open_socket(server.stream_url) as socket:
        socket.send_text("start", **start)
        socket.ready = socket.receive_message()
        assert socket.ready["type"] == "ready", socket.ready
        yield socket


def encode_form(**parts):
    """A multipart body, in which bytes are files."""
    body = []
    for name, part in parts.items():
        file_name, data = ('; filename="a"', part) if isinstance(part, bytes) else ("", str(part).encode())
        body += [
            f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file_name}\r\n\r\n'.encode(),
            data,
            b"\r\n",
        ]
    return b"".join([*body, f"--{BOUNDARY}--\r\n".encode()])


@contextmanager
def start_upload(server, route="composite", length=500_000, body=b"", headers=""):
    """Sends the headers and `body`, which may be shorter than `length`. Yields the TCP socket."""
    headers += f"Host: localhost\r\nContent-Type: {FORM_CONTENT_TYPE}\r\nContent-Length: {length}\r\n"
    with sockets.create_connection(("127.0.0.1", server.port), 20) as connection:
        connection.sendall(f"POST /v1/{route} HTTP/1.1\r\n{headers}\r\n".encode() + body)
        yield connection


@contextmanager
def open_raw_stream(server, host="localhost", start=b"", expected_status=101):
    """Performs the WebSocket handshake and yields the TCP socket. `start` is a text message of under 126 bytes."""
    headers = f"Host: {host}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    with sockets.create_connection(("127.0.0.1", server.port), 20) as connection:
        connection.sendall(f"GET /v1/stream HTTP/1.1\r\n{headers}Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode())
        assert int(connection.recv(4096).split()[1]) == expected_status
        if start:
            connection.sendall(bytes([0x81, 0x80 | len(start), 0, 0, 0, 0]) + start)
        yield connection
