"""Connection limits that uvicorn lacks: timeouts, header size, and bounds on every read and write buffer.

These classes extend uvicorn's private protocol classes, so pyproject.toml caps uvicorn and websockets.
"""

import asyncio
import socket
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame, Opcode

from ..counters import Counters
from ..errors import CapacityError, Problem, TooLargeError
from ..settings import Settings
from .protocol import MAX_TEXT_LENGTH, encode_fatal_error

MAX_HEADER_BYTES = 64 << 10
MAX_PIPELINED_REQUESTS = 256
MAX_UNSENT_PONGS = 256
MAX_START_BYTES = 4 * MAX_TEXT_LENGTH  # in UTF-8
_FRAGMENT_OVERHEAD_BYTES = 64
_FIRST_REQUEST_GRACE = 0.5  # seconds


def create_protocols(settings: Settings, counters: Counters) -> tuple[type[asyncio.Protocol], type[asyncio.Protocol]]:
    """The HTTP and WebSocket protocol classes."""

    class WriteTimeout(asyncio.Protocol):
        """Aborts a connection whose full write buffer does not shrink. `close()` would wait for it indefinitely."""

        transport: asyncio.Transport
        _write_timer: asyncio.TimerHandle | None = None

        def pause_writing(self) -> None:
            super().pause_writing()
            self._check_write_progress(None)

        def resume_writing(self) -> None:
            _cancel_timer(self._write_timer)
            super().resume_writing()

        def connection_lost(self, exc: Exception | None) -> None:
            _cancel_timer(self._write_timer)
            counters.add("closed_connections", 1)
            super().connection_lost(exc)

        def _check_write_progress(self, previous_size: int | None) -> None:
            size, loop = self.transport.get_write_buffer_size(), asyncio.get_running_loop()
            if previous_size is not None and size >= previous_size:
                self.transport.abort()
            else:
                self._write_timer = loop.call_later(settings.client_timeout, self._check_write_progress, size)

    class HttpProtocol(WriteTimeout, HttpToolsProtocol):
        _header_timer: asyncio.TimerHandle | None = None
        _active_cycle: RequestResponseCycle | None = None
        _header_bytes = 0  # received since the last header block or body chunk, so trailers count too

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            if hasattr(socket, "TCP_USER_TIMEOUT"):  # detects an unreachable peer
                milliseconds = int(settings.client_timeout * 1000)
                transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
            self._restart_header_timer()

        def data_received(self, data: bytes | memoryview) -> None:
            self._header_bytes += len(data)
            super().data_received(data)
            if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
                self.send_400_response("")

        def on_headers_complete(self) -> None:
            _cancel_timer(self._header_timer)
            self._header_bytes = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
            if self._header_bytes > MAX_HEADER_BYTES or len(self.pipeline) >= MAX_PIPELINED_REQUESTS:
                raise ValueError  # uvicorn responds to a parser callback's exception with 400
            self._header_bytes = 0
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._header_bytes = 0
            super().on_body(body)

        def send_400_response(self, msg: str) -> None:
            is_too_long = self._header_bytes > MAX_HEADER_BYTES
            super().send_400_response(f"The request headers exceed {MAX_HEADER_BYTES} bytes." if is_too_long else msg)

        def on_response_complete(self) -> None:
            if not self.pipeline:
                self._restart_header_timer()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            _cancel_timer(self._header_timer)
            self.cycle = self._active_cycle or self.cycle  # uvicorn would notify the last pipelined request instead
            super().connection_lost(exc)

        def shutdown(self) -> None:
            if self.cycle is None:  # its first request may be in transit, and closing now would reset the connection
                self.loop.call_later(_FIRST_REQUEST_GRACE, super().shutdown)
            else:
                super().shutdown()

        def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
            self._active_cycle = cycle
            super()._start_asgi_task(cycle, app)

        def _restart_header_timer(self) -> None:
            _cancel_timer(self._header_timer)
            self._header_timer = self.loop.call_later(settings.client_timeout, self.transport.close)

    class WebSocketProtocol(WriteTimeout, WebSocketsSansIOProtocol):
        _buffered_bytes = 0  # of incomplete messages
        _unsent_pong_count = 0

        def data_received(self, data: bytes) -> None:
            if self.disconnected:
                return None
            # Reading pauses after the first message until the application has validated it, so this has no race.
            if self._buffered_bytes > MAX_START_BYTES and not self.scope.get("is_stream_started"):
                return self._fail_connection(TooLargeError(f"`start` is limited to {MAX_TEXT_LENGTH} characters."))
            self._set_buffered_bytes(self._buffered_bytes + len(data))
            max_total_bytes = max(settings.max_memory_bytes // 4, 2 * settings.max_message_bytes)
            if self._buffered_bytes > 1 << 20 and counters.get_total("buffered_bytes") > max_total_bytes:
                return self._fail_connection(
                    CapacityError(f"Incomplete stream messages exceed {max_total_bytes >> 20} MiB. Try again shortly.")
                )
            super().data_received(data)
            fragment_bytes = (self.conn.current_size or 0) + _FRAGMENT_OVERHEAD_BYTES * len(self.frames)
            return self._set_buffered_bytes(len(self.conn.reader.buffer) + fragment_bytes)

        def handle_ping(self) -> None:
            # Pongs bypass uvicorn's flow control.
            self._unsent_pong_count = 0 if self.writable.is_set() else self._unsent_pong_count + 1
            if self._unsent_pong_count > MAX_UNSENT_PONGS:
                self.transport.abort()
            else:
                super().handle_ping()

        def handle_parser_exception(self) -> None:
            if self.conn.close_sent and self.conn.close_sent.code == CloseCode.MESSAGE_TOO_BIG:
                limit = settings.max_message_bytes.human_readable(separator=" ")
                self._fail_connection(
                    TooLargeError(f"The message exceeds max_message_bytes={limit}. Send smaller or compressed frames.")
                )
            else:
                self._half_close()

        def shutdown(self) -> None:
            """uvicorn would close at once. The stream handler closes after it has sent the frames in flight."""

        def connection_lost(self, exc: Exception | None) -> None:
            self._set_buffered_bytes(0)
            super().connection_lost(exc)

        def _fail_connection(self, problem: Problem) -> None:
            message, close_code = encode_fatal_error(problem)
            if not self.close_sent:
                self.transport.write(Frame(Opcode.TEXT, message.encode()).serialize(mask=False))
            self.conn.fail(close_code)
            self._half_close()

        def _half_close(self) -> None:
            # Closing with unread input resets the connection, and the client would lose the error message.
            self.queue.put_nowait({"type": "websocket.disconnect", "code": CloseCode.ABNORMAL_CLOSURE})
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.disconnected = self.close_sent = True
            self.transport.write_eof()
            self.close_timer = self.close_timer or self.loop.call_later(self.close_timeout, self.transport.close)

        def _set_buffered_bytes(self, size: int) -> None:
            counters.add("buffered_bytes", size - self._buffered_bytes)
            self._buffered_bytes = size

    return HttpProtocol, WebSocketProtocol


def _cancel_timer(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()
