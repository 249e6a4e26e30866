"""Admits a session's frames to each stateful stage in submission order. All other stages overlap."""

import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager

from .scheduler import wait_for_future


class Position:
    """One in-flight frame in its `Sequencer`."""

    def __init__(self) -> None:
        self.completed_stages: set[Hashable] = set()
        self.waiter: tuple[Hashable, Future[None]] | None = None


class Sequencer:
    """A frame waits only for earlier frames, so the earliest can always run."""

    def __init__(self) -> None:
        self._positions: list[Position] = []
        self._lock = threading.Lock()

    def append_position(self, position: Position) -> None:
        with self._lock:
            self._positions.append(position)

    def remove_position(self, position: Position) -> None:
        """Later frames no longer wait for this one, in any stage."""
        with self._lock:
            self._positions.remove(position)
        self._resume_waiters()

    @asynccontextmanager
    async def run_in_order(self, position: Position, stage: Hashable) -> AsyncIterator[None]:
        """Enter once every earlier frame has completed `stage` or been removed."""
        with self._lock:
            waiter = position.waiter = None if self._is_next(position, stage) else (stage, Future())
        if waiter:
            await wait_for_future(waiter[1])
        try:
            yield
        finally:
            with self._lock:
                position.completed_stages.add(stage)
            self._resume_waiters()

    def _is_next(self, position: Position, stage: Hashable) -> bool:
        earlier_positions = self._positions[: self._positions.index(position)]
        return all(stage in earlier.completed_stages for earlier in earlier_positions)

    def _resume_waiters(self) -> None:
        ready = []
        with self._lock:
            for position in self._positions:
                if position.waiter and self._is_next(position, position.waiter[0]):
                    ready.append(position.waiter[1])
                    position.waiter = None
        for future in ready:
            future.set_result(None)
