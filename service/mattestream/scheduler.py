"""Runs each frame as a coroutine on a thread pool. A frame that waits holds no thread, so waits cannot deadlock."""

import logging
import threading
import time
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

# After this long without a step starting, a waiting one exceeds `concurrency`. A slow step may be blocked.
_MAX_STEP_DELAY = 0.02

log = logging.getLogger(__name__)


@types.coroutine
def wait_for_future[Result](future: Future[Result]) -> Generator[Future[Result], None, Result]:
    """Suspend the calling coroutine until `future` is done. It may resume on another thread."""
    if not future.done():
        yield future
    return future.result()


class _Step(NamedTuple):
    coroutine: Coroutine[Any, None, Any]
    on_done: Callable[[Any], None]


class Scheduler:
    """Runs `concurrency` steps at once. More threads than cores would contend for the GIL, and delay the event loop."""

    def __init__(self, thread_count: int) -> None:
        self.executor = ThreadPoolExecutor(thread_count, "worker")
        self.concurrency = self._thread_count = thread_count
        self._steps: deque[_Step] = deque()
        self._active_count = self._runner_count = 0  # coroutines; threads that take steps
        self._last_progress = self._last_step_time = time.monotonic()
        self._has_standby = self._is_closed = False
        self._lock = threading.Lock()

    @property
    def queue_depth(self) -> int:
        """The coroutines that wait for a thread."""
        return len(self._steps)

    def start_threads(self) -> None:
        """Start every thread now. One that is started on demand inherits the priority of its caller."""
        barrier = threading.Barrier(self._thread_count)
        for future in [self.executor.submit(barrier.wait) for _ in range(self._thread_count)]:
            future.result()

    def start_coroutine[Result](
        self, coroutine: Coroutine[Any, None, Result], on_done: Callable[[Result | Exception], None]
    ) -> None:
        """`on_done` is called on a worker thread, with the return value or the exception."""
        with self._lock:
            if not self._active_count:
                self._last_progress = time.monotonic()
            self._active_count += 1
        self._enqueue_step(_Step(coroutine, on_done))

    def get_stall_seconds(self) -> float:
        """How long coroutines have been active without any of them finishing."""
        with self._lock:
            return time.monotonic() - self._last_progress if self._active_count else 0

    def close(self) -> None:
        """Waits for the steps that are running or queued. A coroutine that needs another fails."""
        with self._lock:
            self._is_closed = True
        self.executor.shutdown()

    def _enqueue_step(self, step: _Step) -> None:
        with self._lock, suppress(RuntimeError):  # raised by the executor while the interpreter exits
            if not self._is_closed:
                if self._runner_count < self.concurrency:
                    self.executor.submit(self._run_steps)
                    self._runner_count += 1
                else:
                    self._start_standby()
                self._steps.append(step)
                return
        step.coroutine.close()
        step.on_done(RuntimeError("The engine is closed."))

    def _start_standby(self) -> None:
        if not self._has_standby:
            self.executor.submit(self._wait_on_standby)
            self._has_standby = True

    def _wait_on_standby(self) -> None:
        """Becomes a runner if steps are waiting and the others start none."""
        while True:
            time.sleep(max(self._last_step_time + _MAX_STEP_DELAY - time.monotonic(), 0))
            with self._lock:
                if not self._steps:
                    self._has_standby = False
                    return
                if time.monotonic() >= self._last_step_time + _MAX_STEP_DELAY:
                    self._has_standby = False
                    self._runner_count += 1
                    self._last_step_time = time.monotonic()
                    if len(self._steps) > 1:
                        with suppress(RuntimeError):  # the executor has shut down
                            self._start_standby()
                    break
        self._run_steps()

    def _run_steps(self) -> None:
        has_run_step = False
        while True:
            with self._lock:
                if not self._steps or (has_run_step and self._runner_count > self.concurrency):
                    self._runner_count -= 1
                    return
                step, self._last_step_time, has_run_step = self._steps.popleft(), time.monotonic(), True
            try:
                self._run_step(step)
            except BaseException:
                log.exception("A frame's completion failed.")

    def _run_step(self, step: _Step) -> None:
        try:
            awaited = step.coroutine.send(None)
        except Exception as outcome:
            with self._lock:
                self._active_count -= 1
                self._last_progress = time.monotonic()
            step.on_done(outcome.value if isinstance(outcome, StopIteration) else outcome)
        else:
            awaited.add_done_callback(lambda _: self._enqueue_step(step))
