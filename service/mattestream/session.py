"""The one pipeline: read, matte, composite, write. Images, video files and streams all pass through it."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, overload

from mattestream_kernels import DeviceFault

from .backends.base import Backend
from .compositing.composite import composite_frame
from .compositing.config import CompositeConfig
from .compositing.mattes import MattedFrame, shape_matte, to_gray_frame
from .errors import Problem
from .frame import ColorSpace, Frame, Plane
from .imaging.alpha import cuts_out_subject
from .imaging.planes import resize
from .matting.base import (
    SUPPLIED_SOURCE_NAMES,
    InputKind,
    Matte,
    MatteInput,
    MatteSource,
    RunInOrder,
    contains_subject,
    create_no_subject_error,
    create_sources,
    select_source_name,
)
from .media.target import NATIVE
from .metrics import Stopwatch
from .runtime import MAX_FRAMES_IN_FLIGHT, Runtime
from .sequencer import Position, Sequencer

MAX_WAITING_FRAMES = 2


class SessionState(NamedTuple):
    """What applies to a frame. An update creates a new one, so frames in flight keep theirs."""

    config: CompositeConfig
    sources: Mapping[str, MatteSource]


class FrameContext(NamedTuple):
    backend: Backend
    config: CompositeConfig
    run_in_order: RunInOrder
    stopwatch: Stopwatch


class FrameInput(NamedTuple):
    frame: Frame
    mask: Plane | None  # of the frame's size
    output_space: ColorSpace


class FrameAdapter[Result](ABC):
    """Decodes one frame and encodes its result on the session's threads, so that this overlaps other frames' work.

    After a device fault, both methods are called again with another back end.
    """

    @abstractmethod
    async def read_frame(self, context: FrameContext) -> FrameInput: ...

    @abstractmethod
    async def write_frame(self, result: Frame, context: FrameContext) -> Result: ...

    async def handle_failure(self, problem: Problem, context: FrameContext) -> None:
        """Called before the frame's future fails, while later frames still wait for it."""
        return


@dataclass(eq=False)
class _Task:
    adapter: FrameAdapter[Any]
    state: SessionState
    future: Future[Any] = field(default_factory=Future)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    position: Position = field(default_factory=Position)
    outcome: list[Any] = field(default_factory=list)  # the result or the exception, once there is one


class Session:
    """A sequence of frames that share options, matte state and one device. Any thread may call any method."""

    def __init__(
        self, runtime: Runtime, config: CompositeConfig, kind: InputKind, max_in_flight: int = MAX_FRAMES_IN_FLIGHT
    ) -> None:
        self.runtime, self._kind = runtime, kind
        self.state = SessionState(config, create_sources(config.options, runtime.models, kind, {}))
        self.backend = runtime.devices.assign_session()
        self.max_in_flight = min(max_in_flight, runtime.worker_count)
        self._max_pending, self._running_count = self.max_in_flight + MAX_WAITING_FRAMES, 0
        self._waiting: deque[_Task] = deque()
        self._in_flight: deque[_Task] = deque()  # running, or finished behind one that is
        self._sequencer = Sequencer()
        self._changed = threading.Condition()
        self._is_closed = self._is_delivering = self.has_subject = False
        self.source_name: str | None = None  # the matte source that found the subject, or the last one tried

    @overload
    def submit_frame(self, frame: Frame, mask: Plane | None = None) -> Future[Frame]: ...

    @overload
    def submit_frame[Result](
        self, frame: FrameAdapter[Result], *, state: SessionState | None = None
    ) -> Future[Result]: ...

    def submit_frame(
        self, frame: Frame | FrameAdapter[Any], mask: Plane | None = None, *, state: SessionState | None = None
    ) -> Future[Any]:
        """Futures complete in submission order. Blocks while `max_in_flight + MAX_WAITING_FRAMES` are incomplete.

        `state` is an earlier value of `self.state`, for a frame that arrived before an update.
        """
        with self._changed:
            self._changed.wait_for(
                lambda: len(self._waiting) + len(self._in_flight) < self._max_pending or self._is_closed
            )
            if self._is_closed:
                raise RuntimeError("The session is closed.")
            task = _Task(_HostFrameAdapter(frame, mask) if isinstance(frame, Frame) else frame, state or self.state)
            self._waiting.append(task)
            started = self._take_startable_tasks()
        self._start_tasks(started)
        return task.future

    def update_config(self, config: CompositeConfig) -> None:
        """Applies from the next frame. Matte state is kept, unless an option of that matte source changes."""
        with self._changed:
            sources = create_sources(config.options, self.runtime.models, self._kind, self.state.sources)
            self.state = SessionState(config, sources)

    def check_subject(self) -> None:
        """Raises if the frames of an image or a video file have had no subject so far."""
        if self.source_name and not self.has_subject:
            raise create_no_subject_error(self.source_name)

    def close(self, *, wait: bool = True, cancel: bool = False) -> None:
        """Accept no more frames. With `cancel`, those that have not started are cancelled."""
        with self._changed:
            if not self._is_closed:
                self._is_closed = True
                self._release_device_if_idle()
            cancelled = list(self._waiting) if cancel else []
            self._changed.notify_all()
        for task in cancelled:
            task.future.cancel()
        with self._changed:
            self._changed.wait_for(lambda: not wait or not (self._in_flight or self._is_delivering))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(wait=not error_type, cancel=bool(error_type))

    def _take_startable_tasks(self) -> list[_Task]:
        started = []
        while self._waiting and self._running_count < self.max_in_flight:
            task = self._waiting.popleft()
            if task.future.set_running_or_notify_cancel():
                self._sequencer.append_position(task.position)
                self._in_flight.append(task)
                self._running_count += 1
                started.append(task)
        self._changed.notify_all()
        return started

    def _start_tasks(self, tasks: list[_Task]) -> None:
        for task in tasks:
            self.runtime.scheduler.start_coroutine(self._run_task(task), partial(self._finish_task, task))

    def _finish_task(self, task: _Task, outcome: Any) -> None:
        self._sequencer.remove_position(task.position)
        with self._changed:
            task.outcome.append(outcome)
            self._running_count -= 1
            started = self._take_startable_tasks()
            was_delivering, self._is_delivering = self._is_delivering, True
        self._start_tasks(started)
        if was_delivering:
            return
        # One thread delivers at a time, and without the lock, since a future's callbacks may call the session.
        while True:
            with self._changed:
                if not (self._in_flight and self._in_flight[0].outcome):
                    self._is_delivering = False
                    self._changed.notify_all()
                    return
                task = self._in_flight.popleft()
                self._release_device_if_idle()
                self._changed.notify_all()
            outcome = task.outcome.pop()
            (task.future.set_exception if isinstance(outcome, Exception) else task.future.set_result)(outcome)

    def _release_device_if_idle(self) -> None:
        if self._is_closed and not self._in_flight:
            self.runtime.devices.release_session(self.backend)

    async def _run_task(self, task: _Task) -> Any:
        task.stopwatch.end_stage("queue")
        devices = self.runtime.devices
        while True:
            with self._changed:
                if self.backend in devices.faults:
                    self.backend = devices.assign_session(previous=self.backend)
                backend = self.backend
            context = FrameContext(backend, task.state.config, partial(self._run_in_order, task, None), task.stopwatch)
            devices.add_frames(backend, 1)
            try:
                return await self._process_frame(task, context)
            except Problem as problem:
                await task.adapter.handle_failure(problem, context)
                raise
            except DeviceFault as fault:
                devices.retire_backend(backend, str(fault))
            finally:
                devices.add_frames(backend, -1)

    async def _process_frame(self, task: _Task, context: FrameContext) -> Any:
        backend, config, _, stopwatch = context
        frame, mask, output_space = await task.adapter.read_frame(context)
        stopwatch.end_stage("decode")
        matted = shape_matte(backend, await self._compute_matte(task, backend, frame, mask), config)
        stopwatch.end_stage("matte")
        result = composite_frame(backend, matted, config, output_space)
        stopwatch.end_stage("blend")
        result = replace(result, dpi=config.options.get_dpi(frame.dpi), timestamp=frame.timestamp)
        output = await task.adapter.write_frame(result, context)
        stopwatch.end_stage("encode")
        self.runtime.meter.record_frame(stopwatch)
        return output

    async def _compute_matte(self, task: _Task, backend: Backend, frame: Frame, mask: Plane | None) -> MattedFrame:
        name = select_source_name(task.state.config.options, mask is not None, partial(_is_cutout, backend, frame))
        device_frame = backend.upload_frame(frame)

        async def run_source(name: str) -> Matte:
            source = task.state.sources[name]
            # Frames that are rerun on another device are ordered afresh.
            run_in_order = partial(self._run_in_order, task, (source, backend))
            matte = await source.compute_matte(MatteInput(backend, device_frame, frame, mask, run_in_order))
            if self._kind != "stream" and not self.has_subject:
                self.source_name = name
                if name in SUPPLIED_SOURCE_NAMES or contains_subject(backend.download_matte(matte.alpha)):
                    self.has_subject = True
            return matte

        alpha, subject = await run_source(name)
        if self._kind == "image":
            if not self.has_subject and name == "person" and task.state.config.options.matte == "auto":
                alpha, subject = await run_source("object")
            self.check_subject()
        matte = backend.upload_frame(to_gray_frame(alpha))
        if mask is not None and name != "mask":  # a garbage matte
            matte = backend.multiply_mattes(matte, backend.upload_frame(to_gray_frame(mask)))
        subject = device_frame if subject is frame or subject is device_frame else backend.upload_frame(subject)
        return MattedFrame(matte.planes[0], subject, device_frame)

    def _run_in_order(self, task: _Task, scope: Hashable, stage: Hashable) -> AbstractAsyncContextManager[None]:
        return self._sequencer.run_in_order(task.position, (scope, stage))


@dataclass
class _HostFrameAdapter(FrameAdapter[Frame]):
    frame: Frame
    mask: Plane | None

    async def read_frame(self, context: FrameContext) -> FrameInput:
        mask = None if self.mask is None else resize(self.mask, self.frame.size)
        return FrameInput(self.frame, mask, NATIVE.get_space(self.frame))

    async def write_frame(self, result: Frame, context: FrameContext) -> Frame:
        return context.backend.download_frame(result)


def _is_cutout(backend: Backend, frame: Frame) -> bool:
    return frame.alpha is not None and cuts_out_subject(backend.download_matte(frame.alpha))
