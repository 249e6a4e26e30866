"""An asynchronous stream that survives restarts and lost connections."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, Self, Unpack

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from .. import wire
from ..options import Options, OptionValues, parse_model
from ..wire import Kind
from .inputs import Source, to_bytes, to_wire
from .replay_buffer import Message, Packet, ReplayBuffer
from .responses import Answer, Dropped, Failed, KeyFrameWanted, ServerError, StreamFrame

# `send` waits while this much has been sent and its response is unread.
MAX_OUTSTANDING_FRAMES, MAX_OUTSTANDING_BYTES = 1024, 256 << 20
_RETRYABLE_STATUSES = (0, 502, 503, 1001, 1006, 1012, 1013)


class AsyncStream:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        start: dict[str, Any],
        options: Options,
        background: Source | None,
        overlay: Source | None,
        retry_timeout: float,
    ) -> None:
        self._url, self._headers, self._start, self._retry_timeout = url, headers, start, retry_timeout
        self._buffer = ReplayBuffer(start["codec"].lower(), start["mask_codec"].lower(), options)
        self._is_container = start["codec"].lower() == "container"
        self._seqs, self._image_seqs = count(), count()
        self._responses: deque[Answer] = deque()
        self._unread_bytes = 0
        self._awaiting_key_frame = False  # from a reconnect until the new decoder outputs a frame
        self._changed = asyncio.Event()
        self._ready: dict[str, Any] = {}
        self._ended = self._done = False
        self._failure: ServerError | None = None
        for kind, source in ((Kind.BACKGROUND, background), (Kind.OVERLAY, overlay)):
            if source is not None:
                self._buffer.pending.append(Packet(kind, next(self._image_seqs), to_bytes(source)))

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._maintain_connection())
        try:
            await self._wait_until(lambda: self._ready)
        except BaseException:
            self._task.cancel()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        self._failure = self._failure or ServerError("The stream is closed.", "closed")
        self._changed.set()

    async def send(self, frame: Source, mask: Source | None = None, *, timestamp: int = 0) -> int:
        """Send a frame, or a chunk of a container, and return its `seq`. With no mask, the last one applies."""
        data = to_bytes(frame, self._ready["codec"])
        mask_data = b"" if mask is None else to_bytes(mask, self._ready["mask_codec"])
        if not self._has_capacity():
            try:
                await asyncio.wait_for(self._wait_until(self._has_capacity), max(self._retry_timeout, 30))
            except TimeoutError:
                raise ServerError(
                    "Too many responses are unread. Read while you send, or use `map`.", "unread"
                ) from None
        self._check_open()
        self._buffer.add_frame(seq := next(self._seqs), timestamp, data, mask_data)
        await self._flush()
        return seq

    async def update(self, **options: Unpack[OptionValues]) -> None:
        """Change options from the next frame on. None resets one."""
        changes = parse_model(Options, options).model_dump(mode="json", include=set(options))
        await self._send_message({"type": "update", "options": changes})

    async def set_background(self, background: Source) -> None:
        await self._send_message(Packet(Kind.BACKGROUND, next(self._image_seqs), to_bytes(background)))

    async def set_overlay(self, overlay: Source | None) -> None:
        await self._send_message(
            Packet(Kind.OVERLAY, next(self._image_seqs), b"" if overlay is None else to_bytes(overlay))
        )

    async def request_key_frame(self) -> None:
        await self._send_message({"type": "keyframe"})

    async def end(self) -> None:
        """Signal that no frame follows. Iteration stops after the remaining responses."""
        await self._send_message({"type": "end"})

    async def receive(self) -> Answer | None:
        """The next response, or None after the last."""
        await self._wait_until(lambda: self._responses or self._done)
        self._changed.set()
        response = self._responses.popleft() if self._responses else None
        self._unread_bytes -= len(response.data) if isinstance(response, StreamFrame) else 0
        return response

    async def __aiter__(self) -> AsyncIterator[Answer]:
        while response := await self.receive():
            yield response

    async def map(self, frames: Iterable[Source | tuple[Source, Source | None]]) -> AsyncIterator[StreamFrame]:
        """Send each frame or (frame, mask), end the stream, and yield the results. A rejected frame raises."""
        source = iter(frames)

        async def send_frames() -> None:
            try:
                while (item := await asyncio.to_thread(next, source, None)) is not None:  # a camera's read blocks
                    await self.send(*(item if isinstance(item, tuple) else (item,)))
            except ServerError:
                if not self._failure:  # else the loop below raises it
                    raise
            finally:
                with suppress(ServerError):
                    await self.end()

        sender = asyncio.create_task(send_frames())
        try:
            async for response in self:
                if isinstance(response, Failed):
                    raise ServerError(response.detail, response.code)
                if isinstance(response, Dropped) and self._ready["mode"] != "live":
                    raise ServerError(f"Frame {response.seq} was dropped: no key frame precedes it.", response.reason)
                if isinstance(response, StreamFrame):
                    yield response
            await sender
        finally:
            sender.cancel()

    def _has_capacity(self) -> bool:
        return (
            self._buffer.unacknowledged_count + len(self._responses) < MAX_OUTSTANDING_FRAMES
            and self._buffer.unacknowledged_bytes + self._unread_bytes < MAX_OUTSTANDING_BYTES
        )

    def _check_open(self) -> None:
        if self._ended:
            raise RuntimeError("the stream has been ended")

    async def _send_message(self, message: Message) -> None:
        self._check_open()
        self._ended = message == {"type": "end"}
        self._buffer.pending.append(message)
        await self._flush()

    async def _flush(self) -> None:
        self._changed.set()
        await self._wait_until(lambda: not self._buffer.pending)

    async def _wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._failure:
                raise self._failure
            self._changed.clear()
            await self._changed.wait()

    async def _maintain_connection(self) -> None:
        self._outage_start: float | None = None
        while error := await self._run_connection():
            self._outage_start = self._outage_start or time.monotonic()
            outage_seconds = time.monotonic() - self._outage_start
            never_connected = not self._ready and error.status == 0
            # A container cannot be resumed mid-stream.
            cannot_resume = self._is_container and self._ready
            if (
                error.status not in _RETRYABLE_STATUSES
                or never_connected
                or cannot_resume
                or outage_seconds >= self._retry_timeout
            ):
                self._failure = error
                break
            if self._ready.get("mode") == "live":
                self._responses.extend(Dropped(seq, "reconnected") for seq in self._buffer.drop_frames())
            self._awaiting_key_frame = bool(self._ready) and self._buffer.is_inter_coded
            self._changed.set()
            await asyncio.sleep(min(0.05 + outage_seconds, 1))
        self._changed.set()

    async def _run_connection(self) -> ServerError | None:
        """Run one connection, and return the error that ended it early."""
        final_message: dict[str, Any] = {}
        try:
            async with connect(
                self._url,
                additional_headers=self._headers,
                user_agent_header=None,
                compression=None,
                max_size=None,
                ping_timeout=None,
                close_timeout=1,
            ) as socket:
                writer = asyncio.create_task(self._write_messages(socket))
                try:
                    while not self._done:
                        final_message = self._handle_message(await socket.recv()) or final_message
                        self._changed.set()
                finally:
                    writer.cancel()
        except ConnectionClosed as closed:
            code = closed.rcvd.code if closed.rcvd else 1006
            return ServerError(
                final_message.get("detail", "The connection was lost."), final_message.get("code", "lost"), code
            )
        except (OSError, WebSocketException) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else 0
            return ServerError(f"No stream from {self._url}: {error}.", "unreachable", status)
        return None

    async def _write_messages(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):  # the reader reports it
            start = json.dumps({"type": "start", **self._start, "options": to_wire(self._buffer.options)})
            opening: list[str | bytes] = [start, *self._buffer.rewind()]
            for message in opening:
                await socket.send(message)
            while True:
                await self._wait_until(lambda: self._buffer.pending)
                await socket.send(self._buffer.pop_message())
                if self._is_container and self._ready:
                    self._buffer.discard_in_flight()
                self._changed.set()

    def _handle_message(self, message: str | bytes) -> dict[str, Any] | None:
        """Returns the message if it is an error that ends the stream."""
        if isinstance(message, bytes):
            header, ready = wire.Header.of(message), self._ready
            size = (ready["width"], ready["height"]) if ready["width"] else None
            data, is_key = message[wire.HEADER.size :], bool(header.flags & wire.KEY_FRAME)
            self._awaiting_key_frame = False
            self._add_frame_response(
                StreamFrame(data, ready["output_codec"], header.seq, header.timestamp, is_key, size)
            )
            return None
        fields: dict[str, Any] = json.loads(message)
        match fields:
            case {"type": "ready"}:
                self._ready = fields
                if not (self._buffer.pending or self._buffer.unacknowledged_count):
                    self._outage_start = None
            case {"type": "done"}:
                self._done = True
            case {"type": "keyframe"}:
                self._responses.append(KeyFrameWanted())
            case {"type": "dropped", "seq": seq, "reason": reason}:
                self._add_frame_response(Dropped(seq, reason))
            case {"type": "error", "about": "frame", "seq": seq, "code": "damaged_input"} if self._awaiting_key_frame:
                self._add_frame_response(
                    Dropped(seq, "awaiting_keyframe")
                )  # its reference frames were lost, not corrupt
            case {"type": "error", "about": "frame", "seq": seq}:
                self._add_frame_response(Failed(seq, "frame", fields["code"], fields["detail"]))
            case {"type": "error", "about": about, "seq": seq}:
                self._buffer.remove_image(seq)
                self._responses.append(Failed(seq, about, fields["code"], fields["detail"]))
            case {"type": "error"}:
                return fields
        return None

    def _add_frame_response(self, response: Answer) -> None:
        if self._is_container or self._buffer.acknowledge_frame():
            self._outage_start = None
            self._responses.append(response)
            self._unread_bytes += len(response.data) if isinstance(response, StreamFrame) else 0
