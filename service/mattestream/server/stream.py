"""The WebSocket handler of the stream protocol: one task reads, one writes, and workers process the frames."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from starlette.websockets import WebSocket, WebSocketDisconnect

from ..adapters.stream import FrameRequest
from ..adapters.stream_config import StreamConfig
from ..errors import CapacityError, ClientTimeoutError, DrainingError, Problem
from ..media.codecs.base import EncodedFrame
from ..session import MAX_WAITING_FRAMES
from ..wire import Kind
from . import prometheus, protocol
from .problems import to_problem
from .protocol import BinaryMessage, End, KeyFrameRequest, Message, Update
from .service import RequestContext, Service

START_TIMEOUT = 10
MAX_PENDING_STREAMS = 512
MAX_UNSENT_RESPONSES = 1024

Outcome = EncodedFrame | Problem | None


class _PendingResponse(NamedTuple):
    seq: int
    timestamp: int
    outcome: asyncio.Future[Outcome]


class StreamHandler:
    def __init__(self, socket: WebSocket, service: Service, context: RequestContext) -> None:
        self._socket, self._service, self._context = socket, service, context
        self._settings = service.engine.settings
        header = socket.headers.get("authorization")
        self._protocol = protocol.StreamProtocol(lambda key: service.accepts_key(key) or service.accepts_header(header))
        self._send_queue: asyncio.Queue[_PendingResponse | str | None] = asyncio.Queue()
        self._in_flight: set[asyncio.Future[Outcome]] = set()  # submitted and not yet sent
        self._progress = asyncio.Event()
        self._waiting_frame: tuple[FrameRequest, asyncio.Future[Outcome]] | None = None  # in live mode, or for memory
        self._container_frame_count = 0
        self._container_mask = b""

    async def run(self) -> None:
        code = 1006
        with suppress(WebSocketDisconnect, OSError):  # the client disconnected or stopped reading
            await self._socket.accept()
            try:
                await self._serve_stream()
                final_message, code = self._protocol.encode_done()
            except Problem as problem:
                final_message, code = protocol.encode_fatal_error(problem)
                self._context.log_fields["code"] = problem.code
            await self._send_message(final_message)
            await self._socket.close(code)
        self._context.status = code
        state = self._protocol
        self._context.log_fields.update(frames=state.frame_count, dropped=state.drop_count, errors=state.error_count)

    async def _serve_stream(self) -> None:
        if self._service.is_draining:
            raise DrainingError
        config = await self._wait_for_start()
        with self._service.engine.admission.admit("streams") as reservation:
            self._is_live = config.mode == "live"
            self._stream = self._service.engine.open_stream(config, reservation)
            self._send_queue.put_nowait(self._protocol.encode_ready(config))
            reader, writer = asyncio.create_task(self._read_messages()), asyncio.create_task(self._write_messages())
            try:
                await asyncio.wait([reader, writer, self._service.closing], return_when=asyncio.FIRST_COMPLETED)
                failure = reader.exception() if reader.done() else DrainingError()
                if not isinstance(failure, WebSocketDisconnect):
                    reader.cancel()
                    self._send_queue.put_nowait(None)
                    await writer
                if failure:
                    raise failure
            finally:
                reader.cancel()
                writer.cancel()
                self._stream.close()
                await asyncio.gather(reader, writer, return_exceptions=True)
                # Tracebacks reference this handler until the next collection, so free its codecs and frames now.
                del self._stream, self._send_queue, self._in_flight, self._waiting_frame

    async def _wait_for_start(self) -> StreamConfig:
        """At the limit the oldest pending stream is closed, so idle connections cannot block a client with a key."""
        pending, counters = self._service.pending_streams, self._service.cluster.counters
        if pending and counters.get_total("pending_streams") >= MAX_PENDING_STREAMS:
            (oldest := next(iter(pending))).cancel()
            del pending[oldest]
        task: asyncio.Task[Any] = asyncio.create_task(
            self._receive_event(min(START_TIMEOUT, self._settings.client_timeout))
        )
        pending[task] = None
        counters.set_local("pending_streams", len(pending))
        await asyncio.wait([task, self._service.closing], return_when=asyncio.FIRST_COMPLETED)
        pending.pop(task, None)
        counters.set_local("pending_streams", len(pending))
        if task.cancel():
            raise DrainingError
        if task.cancelled():
            raise CapacityError(f"{MAX_PENDING_STREAMS} streams have not sent `start`. Send it on connecting.")
        return cast(StreamConfig, task.result())

    async def _read_messages(self) -> None:
        while True:
            await self._wait_for_capacity()
            match await self._receive_event(self._settings.idle_timeout):
                case BinaryMessage(kind=Kind.FRAME) as frame:
                    self._stream.memory.set_message_bytes(len(frame.data) + len(frame.mask))
                    if self._stream.container:
                        await self._demux_container(frame)
                    elif frame.problem:
                        self._enqueue_response(frame.seq, frame.timestamp).set_result(frame.problem)
                    else:
                        self._enqueue_frame(
                            frame.seq, frame.timestamp, self._stream.create_request(frame.data, frame.mask)
                        )
                case BinaryMessage() as layer:
                    await self._set_layer(layer)
                case Update(options):
                    try:
                        self._stream.update_options(options)
                    except Problem as problem:
                        self._send_queue.put_nowait(self._protocol.encode_error("update", None, problem))
                case KeyFrameRequest():
                    self._stream.is_key_frame_requested = True
                case End():
                    return await self._demux_container(None)

    async def _set_layer(self, layer: BinaryMessage) -> None:
        try:
            if layer.problem:
                raise layer.problem
            await self._run_on_worker(partial(self._stream.set_image, layer.kind, layer.data))
        except Problem as problem:
            self._send_queue.put_nowait(self._protocol.encode_error(layer.kind.name.lower(), layer.seq, problem))

    async def _demux_container(self, chunk: BinaryMessage | None) -> None:
        """Enqueues every frame that `chunk` completes. None flushes the demuxer."""
        if not (container := self._stream.container):
            return
        if chunk and chunk.problem:
            raise chunk.problem
        self._container_mask = (chunk and chunk.mask) or self._container_mask
        decoded = await self._run_on_worker(partial(container.advance, chunk.data if chunk else None))
        while decoded:
            request, self._container_mask = self._stream.create_request(b"", self._container_mask, decoded.frame), b""
            self._enqueue_frame(self._container_frame_count, decoded.microseconds, request)
            self._container_frame_count += 1
            await self._wait_for_capacity()
            decoded = await self._run_on_worker(container.advance)

    def _enqueue_frame(self, seq: int, timestamp: int, request: FrameRequest) -> None:
        if self._waiting_frame:
            request.supersede(self._waiting_frame[0])
            self._waiting_frame[1].set_result(None)
        self._waiting_frame = request, self._enqueue_response(seq, timestamp)
        self._submit_waiting_frame()

    def _enqueue_response(self, seq: int, timestamp: int) -> asyncio.Future[Outcome]:
        outcome = asyncio.get_running_loop().create_future()
        self._send_queue.put_nowait(_PendingResponse(seq, timestamp, outcome))
        return outcome

    def _submit_waiting_frame(self) -> None:
        memory, count = self._stream.memory, len(self._in_flight)
        if not (self._waiting_frame and count < self._window_size and memory.try_reserve_frames(count + 1)):
            memory.release_frames(count)
        else:
            (request, outcome), self._waiting_frame = self._waiting_frame, None
            self._in_flight.add(outcome)
            loop = outcome.get_loop()
            self._stream.submit_request(request).add_done_callback(
                lambda task: loop.call_soon_threadsafe(_set_outcome, outcome, task)
            )

    @property
    def _window_size(self) -> int:
        """Waiting frames keep the workers busy in complete mode. In live mode they would add latency."""
        max_in_flight, core_share = self._stream.session.max_in_flight, self._service.engine.core_share
        if core_share < max_in_flight:  # the session would run every frame at once, on cores of other processes
            return core_share + 1
        return max_in_flight + (0 if self._is_live else MAX_WAITING_FRAMES)

    async def _wait_for_capacity(self) -> None:
        while self._send_queue.qsize() >= MAX_UNSENT_RESPONSES or (
            not self._is_live and (self._waiting_frame or len(self._in_flight) >= self._window_size)
        ):
            self._progress.clear()
            await self._progress.wait()

    async def _write_messages(self) -> None:
        while (item := await self._send_queue.get()) is not None:
            if isinstance(item, str):
                await self._send_message(item)
            else:
                outcome = await item.outcome
                if isinstance(outcome, CapacityError):
                    raise outcome
                if reason := protocol.get_drop_reason(outcome):
                    prometheus.get_drop_counter(reason).inc()
                for message in self._protocol.encode_response(item.seq, item.timestamp, outcome):
                    await self._send_message(message)
                self._in_flight.discard(item.outcome)
                self._submit_waiting_frame()
            self._progress.set()

    async def _run_on_worker[Result](self, task: Callable[[], Result]) -> Result:
        try:
            return await asyncio.wrap_future(self._service.engine.scheduler.executor.submit(task))
        except Exception as error:
            raise to_problem(error) from None

    async def _receive_event(self, timeout: float) -> protocol.Event:
        try:
            async with asyncio.timeout(timeout):
                message = await self._socket.receive()
        except TimeoutError:
            raise ClientTimeoutError(
                f"No message was received for {timeout:g} s. Reconnect when there is data to send."
            ) from None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        event = self._protocol.receive(message["bytes"] if message.get("text") is None else message["text"])
        self._socket.scope["is_stream_started"] = True  # lifts the connection's MAX_START_BYTES limit
        return event

    async def _send_message(self, message: Message) -> None:
        async with asyncio.timeout(self._settings.client_timeout):
            await (self._socket.send_text(message) if isinstance(message, str) else self._socket.send_bytes(message))


def _set_outcome(outcome: asyncio.Future[Outcome], task: Future[EncodedFrame]) -> None:
    if not outcome.done() and not task.cancelled():
        error = task.exception()
        outcome.set_result(to_problem(error).with_traceback(None) if error else task.result())
