"""A live stream: the newest frame of a real-time source passes through a session to a destination."""

import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict, Unpack

import numpy as np

from ..admission import Reservation
from ..compositing.backgrounds import Canvas, VideoBackground, fit_background
from ..compositing.config import CompositeConfig, create_needs_alpha_error
from ..errors import InvalidOptionError, Problem
from ..frame import GRAY, JPEG, Frame, Plane, Size
from ..imaging.frames import convert_frame, resize_frame, to_rgb_array
from ..matting.base import create_sources
from ..media.images import decode_mask
from ..media.limits import DecodeLimits
from ..media.live.muxer import ALPHA_FORMATS, LiveMuxer
from ..media.live.reader import LiveReader
from ..media.live.source import LiveSource
from ..media.live.virtual_camera import VirtualCamera
from ..media.mask import Mask
from ..media.sniff import is_video
from ..media.target import Target
from ..media.video.reader import DecodedFrame, VideoReader
from ..media.video.synchronizer import FrameSynchronizer
from ..options import Options, OptionValues, parse_model
from ..runtime import Runtime
from ..session import FrameAdapter, FrameContext, FrameInput, SessionState
from .python import Session
from .values import ImageSource, open_video_source, read_file_source

MAX_FRAMES_IN_FLIGHT = 3  # more would add latency
STOP_TIMEOUT = 15.0  # seconds; longer than a stalled network write
_POLL_INTERVAL = 0.1  # seconds
_EMPTY_MASK = Mask(np.zeros((1, 1), np.uint8))
# With an empty mask, these leave only the background.
_FALLBACK_OPTIONS = {"matte": "mask", "invert": False, "threshold": None, "roi": None}

log = logging.getLogger(__name__)

Address = str | os.PathLike[str]


class LiveValues(OptionValues, total=False):
    mask: ImageSource | None
    background: ImageSource | None
    overlay: ImageSource | None
    camera_mode: str | None
    reconnect_timeout: float | None


class LiveStats(TypedDict):
    frames: int  # written
    dropped: int
    failed: int  # written as the background alone
    reconnects: int


@dataclass
class _LiveFrameAdapter(FrameAdapter[Frame]):
    get_frame: Callable[[], Frame]
    mask: Mask | None
    target: Target

    async def read_frame(self, context: FrameContext) -> FrameInput:
        frame = self.get_frame()
        return FrameInput(
            frame, self.mask.fit_to_frame(frame.size, 1) if self.mask else None, self.target.get_space(frame)
        )

    async def write_frame(self, result: Frame, context: FrameContext) -> Frame:
        return context.backend.download_frame(result)


class _InFlightFrame(NamedTuple):
    decoded: DecodedFrame
    adapter: _LiveFrameAdapter
    config: CompositeConfig
    future: Future[Frame]


class LiveStream:
    """Runs on its own threads until the source ends or it is closed. `Engine.open_live` creates it; use `with`."""

    def __init__(self, runtime: Runtime, source: Address, destination: Address, values: LiveValues) -> None:
        self._runtime, self._stop, self._finished = runtime, threading.Event(), threading.Event()
        self._frame_count = self._failed_count = 0
        self._error: BaseException | None = None
        self._failure = ""  # why the previous frame had no matte
        self._canvas: Canvas | None = None  # the output's size and color space, once it is open
        self._config_lock = threading.Lock()
        options: Any = dict(values)
        mask, background, overlay, camera_mode, timeout = (
            options.pop(name, None) for name in ("mask", "background", "overlay", "camera_mode", "reconnect_timeout")
        )
        if timeout is not None and not timeout >= 0:
            raise InvalidOptionError(f"reconnect_timeout: {timeout} is not valid; it must be 0 or more seconds.")
        source, destination, parsed = os.fspath(source), os.fspath(destination), parse_model(Options, options)
        side = runtime.settings.max_stream_side
        live_source = LiveSource(source, DecodeLimits("source", side * side, side), camera_mode)
        self._reader = LiveReader(live_source, self._stop, math.inf if timeout is None else timeout)

        with ExitStack() as resources:
            output = Path(destination)
            self._mask = None if mask is None else self._read_mask(mask, output)
            if parsed.matte == "mask" and not self._mask:
                raise InvalidOptionError("matte is mask, but no mask is given.")
            self._backgrounds = None if background is None else self._open_background(background, output, resources)
            if self._backgrounds and (first := self._backgrounds.get_frame(0, 0)):
                background = to_rgb_array(first.to_frame())
            self._session = resources.enter_context(Session(runtime, "stream", background, overlay, options))
            config = self._session.state.config
            self._output = self._create_output(source, destination, config)
            self._check_transparency(config)
            self._resources = resources.pop_all()
        threading.Thread(target=self._run_stream, name="live", daemon=True).start()

    def update_options(self, **options: Unpack[OptionValues]) -> None:
        """Applies from the next frame, and None resets a value. After an error, nothing has changed."""
        if fixed := {"format", "quality"} & options.keys():
            raise InvalidOptionError(f"{fixed.pop()}: a live stream keeps its encoder. Start a new one to change it.")
        with self._config_lock:
            config = self._session.state.config.replace_options(options)
            self._check_transparency(config)
            self._session.update_config(config)

    def get_stats(self) -> LiveStats:
        dropped_count = self._reader.buffer.dropped_count + self._reader.skipped_count
        return LiveStats(
            frames=self._frame_count,
            dropped=dropped_count,
            failed=self._failed_count,
            reconnects=self._reader.reconnect_count,
        )

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether the stream has ended within `timeout` seconds. Raises the error that ended it."""
        if (is_finished := self._finished.wait(timeout)) and self._error:
            error, self._error = self._error, None
            raise error
        return is_finished

    def close(self) -> None:
        """Stops reading, writes the frames in flight, and completes the output."""
        self._stop.set()
        self.wait(STOP_TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_mask(self, source: ImageSource, output: Path) -> Mask:
        with open_video_source("mask", source, output) as file:
            file.seek(0)
            data = read_file_source("mask", file, self._runtime.settings)
        return decode_mask(data, self._runtime.create_image_limits("mask", Reservation.create_unlimited()))

    def _open_background(self, source: ImageSource, output: Path, resources: ExitStack) -> FrameSynchronizer | None:
        """None for an image."""
        if not is_video(file := resources.enter_context(open_video_source("background", source, output))):
            return None
        limits = DecodeLimits("background", self._runtime.settings.max_video_pixels)
        return resources.enter_context(closing(FrameSynchronizer(VideoReader(file, limits) for _ in repeat(None))))

    def _advance_background(self, decoded: DecodedFrame) -> None:
        if self._backgrounds and (frame := self._backgrounds.get_frame(decoded.start, decoded.duration)):
            background = VideoBackground(frame.to_frame, float(frame.pixel_aspect))
            with self._config_lock:
                if (config := self._session.state.config).background:  # or an update has replaced the video
                    self._session.update_config(replace(config, background=background))

    def _create_output(self, source: str, destination: str, config: CompositeConfig) -> LiveMuxer | VirtualCamera:
        if destination.partition(":")[0] == "virtualcam":
            return VirtualCamera(destination, config.options.format)
        if destination != "-" and "://" not in destination:
            if not (path := Path(destination)).parent.is_dir() or path.is_dir():
                raise InvalidOptionError(f"destination: {path} is not a file in an existing directory.")
            if path.exists() and "://" not in source and Path(source).exists() and path.samefile(source):
                raise InvalidOptionError(f"destination: {path} is also the source. Choose another name.")
        return LiveMuxer(destination, config.options.format, config.is_transparent, self._stop)

    def _check_transparency(self, config: CompositeConfig) -> None:
        if config.is_transparent and not self._output.supports_alpha:
            raise create_needs_alpha_error("destination", self._output.name, ALPHA_FORMATS)

    def _run_stream(self) -> None:
        try:
            with self._resources, closing(self._output):
                self._warm_up()
                reading: Future[None] = Future()
                threading.Thread(target=self._run_reader, args=(reading,), name="live source", daemon=True).start()
                self._process_frames(reading)
        except BaseException as error:
            self._error = error
        finally:
            self._stop.set()
            self._finished.set()

    def _run_reader(self, reading: Future[None]) -> None:
        try:
            self._reader.read_source()
            reading.set_result(None)
        except BaseException as error:
            reading.set_exception(error)
        self._reader.buffer.changed.set()

    def _warm_up(self) -> None:
        """Loads the model and the layers before the source opens, so that no backlog builds up meanwhile."""
        config, frame = self._session.state.config, Frame((np.zeros((64, 64, 3), np.uint8),))
        adapter = _LiveFrameAdapter(lambda: frame, self._mask, self._output.target)
        if self._session.submit_frame(adapter, state=self._create_state(config)).exception():
            self._composite_background(adapter, config)  # raises, unless only the matte has failed

    def _process_frames(self, reading: Future[None]) -> None:
        buffer, session = self._reader.buffer, self._session
        in_flight: deque[_InFlightFrame] = deque()
        while True:
            buffer.changed.clear()
            is_ending = reading.done() or self._stop.is_set()
            has_capacity = len(in_flight) < min(session.max_in_flight, MAX_FRAMES_IN_FLIGHT)
            if has_capacity and (decoded := buffer.take_frame()):
                self._advance_background(decoded)
                adapter = _LiveFrameAdapter(partial(_to_square_pixels, decoded), self._mask, self._output.target)
                state = session.state
                future = session.submit_frame(adapter, state=state)
                future.add_done_callback(lambda _: buffer.changed.set())
                in_flight.append(_InFlightFrame(decoded, adapter, state.config, future))
            for item in buffer.take_audio() if self._canvas else ():
                self._output.write_audio(item)
            if in_flight and in_flight[0].future.done():
                self._write_result(in_flight.popleft())
            elif is_ending and not in_flight:
                return reading.result() if reading.done() else None
            else:
                buffer.changed.wait(_POLL_INTERVAL)

    def _write_result(self, item: _InFlightFrame) -> None:
        error = item.future.exception()
        result = self._composite_background(item.adapter, item.config) if error else item.future.result()
        self._record_failure(error)
        if not self._canvas:
            space = self._output.target.get_space(result)
            self._output.open_output(convert_frame(result, space), self._reader.info, item.config.options.quality)
            self._canvas = Canvas(result.size, space, "contain", 1)
        frame = _fit_result(result, self._canvas, self._output.supports_alpha)
        self._output.write_frame(frame, item.decoded.start, item.decoded.duration)
        self._frame_count += 1

    def _composite_background(self, adapter: _LiveFrameAdapter, config: CompositeConfig) -> Frame:
        state = self._create_state(replace(config, options=config.options.model_copy(update=_FALLBACK_OPTIONS)))
        return self._session.submit_frame(replace(adapter, mask=_EMPTY_MASK), state=state).result()

    def _create_state(self, config: CompositeConfig) -> SessionState:
        """With its own matte sources, so that the stream's temporal state is not affected."""
        return SessionState(config, create_sources(config.options, self._runtime.models, "stream", {}))

    def _record_failure(self, error: BaseException | None) -> None:
        """Logs each change, not each frame."""
        failure = "" if error is None else error.code if isinstance(error, Problem) else type(error).__name__
        if failure and failure != self._failure:
            log.warning("The matte failed, so the output is the background alone. %s", error)
        elif self._failure and not failure:
            log.info("The matte has recovered.")
        self._failure = failure
        self._failed_count += error is not None


def _to_square_pixels(decoded: DecodedFrame) -> Frame:
    width, height = (frame := decoded.to_frame()).size
    return resize_frame(frame, (max(round(width * decoded.pixel_aspect), 1), height))


def _fit_result(frame: Frame, canvas: Canvas, has_alpha: bool) -> Frame:
    """The source's size may change, but the encoder's cannot."""
    alpha = frame.alpha
    if frame.size != canvas.size:
        alpha = alpha if alpha is None else _fit_alpha(Frame((alpha,), GRAY), canvas.size)
        frame = fit_background(replace(frame, alpha=None), canvas)
    if has_alpha and alpha is None:
        alpha = np.full(canvas.size[::-1], 255, np.uint8)
    return replace(convert_frame(frame, canvas.space), alpha=alpha if has_alpha else None)


def _fit_alpha(alpha: Frame, size: Size) -> Plane:
    return fit_background(alpha, Canvas(size, JPEG, "contain", 1)).planes[0]
