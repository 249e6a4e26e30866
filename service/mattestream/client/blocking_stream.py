"""The blocking stream: the asynchronous one, on an event loop in a thread of its own."""

import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, Concatenate, Self

from anyio.from_thread import BlockingPortal, start_blocking_portal

from .inputs import Source
from .responses import Answer, StreamFrame
from .stream import AsyncStream


class EventLoop:
    """It starts with the first stream."""

    def __init__(self) -> None:
        self._resources, self._start_lock = ExitStack(), threading.Lock()
        self._portal: BlockingPortal | None = None

    def get_portal(self) -> BlockingPortal:
        with self._start_lock:
            if not self._portal:
                self._portal = self._resources.enter_context(start_blocking_portal())
                # Runs at exit, before interpreter shutdown stops the loop's thread.
                weakref.finalize(self, self._resources.close)
            return self._portal

    def stop(self, *error: Any) -> None:
        """After an error, open streams are cancelled."""
        self._resources.__exit__(*error)


def _make_blocking[**Arguments, Result](
    method: Callable[Concatenate[Any, Arguments], Awaitable[Result]],
) -> Callable[Concatenate["Stream", Arguments], Result]:
    @wraps(method)
    def call(self: "Stream", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return self._portal.call(partial(method, self._inner, *arguments, **keywords))

    return call


class Stream:
    """Use it with `with`. One thread may send while another iterates."""

    def __init__(self, loop: EventLoop, inner: AsyncStream) -> None:
        self._portal, self._inner = loop.get_portal(), inner
        self._loop = loop  # which would stop if it were collected

    send = _make_blocking(AsyncStream.send)
    update = _make_blocking(AsyncStream.update)
    set_background = _make_blocking(AsyncStream.set_background)
    set_overlay = _make_blocking(AsyncStream.set_overlay)
    request_key_frame = _make_blocking(AsyncStream.request_key_frame)
    end = _make_blocking(AsyncStream.end)
    receive = _make_blocking(AsyncStream.receive)

    def map(self, frames: Iterable[Source | tuple[Source, Source | None]]) -> Iterator[StreamFrame]:
        """Send each frame or (frame, mask), end the stream, and yield the results. A rejected frame raises."""
        results = self._inner.map(frames)

        async def next_result() -> StreamFrame | None:
            return await anext(results, None)

        return iter(partial(self._portal.call, next_result), None)

    def __iter__(self) -> Iterator[Answer]:
        return iter(self.receive, None)

    def __enter__(self) -> Self:
        self._portal.call(self._inner.__aenter__)
        return self

    def __exit__(self, *_: object) -> None:
        self._portal.call(self._inner.__aexit__)
