"""The frame loop of a video job. Decoding, compositing and encoding overlap, with a few frames in flight."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO, Protocol

import av

from ..admission import Reservation
from ..frame import ColorSpace, Frame, Plane
from ..imaging.frames import resize_frame
from ..media.video.reader import DecodedFrame
from ..media.video.segments import SegmentWriter
from ..media.video.writer import OutputConfig, VideoWriter
from ..options import Options
from ..runtime import Runtime
from ..session import MAX_WAITING_FRAMES, FrameAdapter, FrameContext, FrameInput, Session
from .interrupts import raise_if_interrupted, recover_interrupts
from .video_inputs import VideoInputs

# Called with the seconds done and the total, or 0 if that is unknown. It may raise, which cancels the job.
Progress = Callable[[float, float], None]
OpenWriter = Callable[[OutputConfig, Session], AbstractContextManager[VideoWriter | SegmentWriter]]
_POLL_INTERVAL = 0.1  # seconds between calls of the progress callback while no frame completes


class FrameWriter(Protocol):
    def prepare_frame(self, frame: Frame) -> Any:
        """Any thread may call it, in any order. Its result is passed to `write_frame`."""

    def write_frame(self, frame: Any, start: float, duration: float) -> None: ...

    def write_audio(self, packet: "av.Packet[Any]") -> None: ...


def write_video(
    runtime: Runtime,
    files: Mapping[str, BinaryIO],
    options: Options,
    output: Path,
    reservation: Reservation,
    progress: Progress,
) -> str:
    """`files` has `video`, and may have `mask`, `background` and `overlay`. Returns the format written."""
    with open_inputs(runtime, files, options, reservation, progress) as (inputs, reporter, resources):

        def open_writer(config: OutputConfig, _: Session) -> VideoWriter:
            return VideoWriter(output, config, inputs.reader, reporter.check_cancelled)

        return write_frames(runtime, inputs, open_writer, reporter, resources)


@contextmanager
def open_inputs(
    runtime: Runtime,
    files: Mapping[str, BinaryIO],
    options: Options,
    reservation: Reservation,
    progress: Progress,
    seek_time: float = 0,
) -> "Iterator[tuple[VideoInputs, _ProgressReporter, ExitStack]]":
    with recover_interrupts(), ExitStack() as resources:
        reporter = _ProgressReporter(progress)
        try:
            inputs = VideoInputs(runtime, files, options, reservation, resources, reporter.check_cancelled, seek_time)
            yield inputs, reporter, resources
        except Exception as error:
            _clear_frames(error)
            if reporter.error:  # a cancelled read appears to FFmpeg as a truncated file
                _clear_frames(reporter.error)
                raise reporter.error from None
            raise
        finally:
            reporter.error = None  # its traceback refers to `reporter`


def _clear_frames(error: Exception) -> None:
    """Drops the locals of each finished frame and its callers, which would keep the codecs and their threads alive."""
    for traceback_frame, _ in traceback.walk_tb(error.__traceback__):
        frame: FrameType | None = traceback_frame
        with suppress(RuntimeError):  # the frame is still running
            while frame:
                frame.clear()
                frame = frame.f_back


class _ProgressReporter:
    def __init__(self, callback: Progress) -> None:
        self._callback, self._progress, self._deadline = callback, (0.0, 0.0), 0.0
        self.error: Exception | None = None

    def report_progress(self, done: float, total: float) -> None:
        self._progress, self._deadline = (done, total), time.monotonic() + _POLL_INTERVAL
        raise_if_interrupted()
        try:
            self._callback(done, total)
        except Exception as error:
            self.error = error
            raise

    def check_cancelled(self) -> None:
        if self.error:
            raise self.error
        if time.monotonic() >= self._deadline:
            self.report_progress(*self._progress)


@dataclass
class _VideoFrameAdapter(FrameAdapter[Any]):
    inputs: VideoInputs
    writer: FrameWriter
    space: ColorSpace
    decoded: DecodedFrame
    get_mask: Callable[[], Plane | None]

    async def read_frame(self, context: FrameContext) -> FrameInput:
        frame = resize_frame(self.decoded.to_frame(prefer_rgb=not self.space.is_yuv), self.inputs.reader.size)
        if frame.alpha is not None and not self.inputs.has_alpha and context.config.options.matte != "alpha":
            frame = replace(frame, alpha=None)
        return FrameInput(frame, self.get_mask(), self.space)

    async def write_frame(self, result: Frame, context: FrameContext) -> Any:
        return self.writer.prepare_frame(context.backend.download_frame(result))


def write_frames(
    runtime: Runtime, inputs: VideoInputs, open_writer: OpenWriter, reporter: _ProgressReporter, resources: ExitStack
) -> str:
    format_name, config = inputs.choose_output()
    composite_frames(runtime, inputs, config.space, partial(open_writer, config), reporter, resources)
    return format_name


def composite_frames(
    runtime: Runtime,
    inputs: VideoInputs,
    space: ColorSpace,
    open_writer: Callable[[Session], AbstractContextManager[FrameWriter]],
    reporter: _ProgressReporter,
    resources: ExitStack,
) -> None:
    session = Session(runtime, inputs.config, "video", inputs.thread_count)
    resources.callback(session.close, wait=False, cancel=True)
    in_flight: deque[tuple[DecodedFrame, Future[Any]]] = deque()

    def write_audio(packet: "av.Packet[Any]") -> None:
        inputs.check_duration((packet.pts or packet.dts or 0) * float(packet.time_base))
        writer.write_audio(packet)

    def flush_frames(max_in_flight: int) -> None:
        while len(in_flight) > max_in_flight:
            decoded, future = in_flight.popleft()
            while not future.done() and not wait([future], _POLL_INTERVAL).done:
                reporter.check_cancelled()
            writer.write_frame(future.result(), decoded.start, decoded.duration)
            reporter.report_progress(*inputs.get_progress(decoded))

    with open_writer(session) as writer:
        for index, decoded in enumerate(inputs.reader.read_frames(write_audio)):
            inputs.check_duration(decoded.start, index)
            if inputs.advance_background(decoded):
                session.update_config(inputs.config)
            adapter = _VideoFrameAdapter(inputs, writer, space, decoded, inputs.get_mask(decoded))
            in_flight.append((decoded, session.submit_frame(adapter)))
            flush_frames(session.max_in_flight + MAX_WAITING_FRAMES - 1)
        flush_frames(0)
        session.check_subject()
