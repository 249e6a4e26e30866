"""One server's work on one job: the bodies of the workflow's steps."""

import copy
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from ...adapters import video_segments
from ...admission import Reservation
from ...engine import Engine
from ...errors import DISK_FULL, CapacityError, DrainingError, ModelDownloadingError, Problem, UnavailableError
from ...media.video.segments import Segment
from ...options import Options, parse_model
from ..priority import lower_thread_priority, yield_to_streams
from ..problems import to_problem
from .quota import DiskQuota
from .store import (
    JobDirectory,
    JobProgress,
    JobStore,
    commit_durably,
    create_partial_file,
    read_optional_file,
    write_file,
)

MAX_CRASH_COUNT = 5  # servers that may die in one step, before the job is taken to be the cause
VALIDATION_TIMEOUT = 5  # seconds; an input that takes longer to open is validated when its job runs
_CHECK_INTERVAL = 0.25
_RETRY_INTERVAL = 2
_OUTPUT_PREFIX = "output-"
_ENCODING_FRACTION = 0.99  # of `progress`; the remainder is the join

# A step's checkpoint: `segment`, `format`, `error` or `cancelled`.
Outcome = dict[str, Any]


class ServerStopping(BaseException):
    """DBOS records only an `Exception`, so this leaves the workflow pending for another server."""


class _StoppedError(Exception):
    """Unwinds the frame loop."""


def validate_inputs(engine: Engine, directory: JobDirectory, options: Options, reservation: Reservation) -> None:
    """Raises what the job would raise before its first frame."""
    deadline = time.monotonic() + VALIDATION_TIMEOUT

    def check_deadline(done: float, total: float) -> None:
        if time.monotonic() > deadline:
            raise _StoppedError

    with suppress(_StoppedError, CapacityError), _open_inputs(directory) as files:
        video_segments.validate_video(_apply_job_limits(engine), files, options, reservation, check_deadline)


class Execution:
    """Encoding is one pass, on a low-priority thread. Each step waits for the pass's next segment."""

    def __init__(self, engine: Engine, store: JobStore, key: str, is_stopping: threading.Event) -> None:
        self._engine, self._store, self._directory = _apply_job_limits(engine), store, store.get_directory(key)
        self._is_stopping, self._is_closed = is_stopping, threading.Event()
        self._outcomes: queue.Queue[Outcome | Exception] = queue.Queue(1)
        self._thread: threading.Thread | None = None
        self._segments: list[Segment] = []
        self._partial: Path | None = None
        self._input_bytes = self._segment_bytes = 0
        self._next_check_time = self._last_done = 0.0
        self._first_sample: tuple[float, float] | None = None  # the time, and the seconds of video done

    def encode_segment(self, finished: Sequence[Segment]) -> Outcome:
        return self._run_step(None if self._thread else self._encode, finished)

    def join_segments(self, segments: Sequence[Segment]) -> Outcome:
        return self._run_step(self._join, segments)

    def close(self) -> None:
        self._is_closed.set()
        if self._thread:
            self._thread.join()

    def _run_step(self, task: Callable[..., None] | None, segments: Sequence[Segment]) -> Outcome:
        try:
            with self._count_crashes():
                if task:
                    self._segments = list(segments)
                    self._thread = threading.Thread(target=self._run_task, args=(task,), name="job", daemon=True)
                    self._thread.start()
                outcome = self._wait_for_outcome()
                if isinstance(outcome, Exception):
                    raise outcome
                return outcome
        except Exception as error:
            if not (self._directory.files / "video").exists():
                return {"cancelled": True}
            if self._is_stopping.is_set():
                raise ServerStopping from None
            problem = to_job_problem(error)
            return {"error": {"status": problem.status, "code": problem.code, "detail": problem.detail}}

    def _wait_for_outcome(self) -> Outcome | Exception:
        while True:
            self._check_stopped()
            with suppress(queue.Empty):
                return self._outcomes.get(timeout=_CHECK_INTERVAL)

    @contextmanager
    def _count_crashes(self) -> Iterator[None]:
        """The file outlives a step only if the process dies during it."""
        path = self._directory.files / "attempts"
        crash_count = int(read_optional_file(path) or 0)
        if crash_count >= MAX_CRASH_COUNT:
            raise Problem(f"A server died {crash_count} times in the same segment of this job, so it was abandoned.")
        write_file(path, str(crash_count + 1))
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def _run_task(self, task: Callable[..., None]) -> None:
        lower_thread_priority()
        with suppress(_StoppedError):
            try:
                self._run_with_retries(task)
            except Exception as error:
                self._put_outcome(error)

    def _run_with_retries(self, task: Callable[..., None]) -> None:
        """Waits out the errors that a request would leave to its client to retry."""
        request = self._directory.read_request()
        if not request:
            raise _StoppedError
        self._quota = DiskQuota(self._store, self._directory, self._engine.settings.max_job_bytes)
        self._segment_seconds = request.segment_seconds
        self._input_bytes = sum(path.stat().st_size for path in self._directory.get_input_paths().values())
        self._min_progress = self._directory.read_progress().progress
        while True:
            for path in self._directory.files.glob(f"{_OUTPUT_PREFIX}*"):  # left by an interrupted attempt
                path.unlink(missing_ok=True)
            self._partial, self._first_sample = None, None
            self._segment_bytes = sum(path.stat().st_size for path in self._get_segment_paths())
            try:
                with self._engine.admission.admit("jobs") as reservation, _open_inputs(self._directory) as files:
                    return task(files, parse_model(Options, request.options), reservation)
            except (CapacityError, DrainingError, ModelDownloadingError):
                self._is_closed.wait(_RETRY_INTERVAL)
                self._check_stopped()

    def _encode(self, files: dict[str, BinaryIO], options: Options, reservation: Reservation) -> None:
        plan = video_segments.SegmentPlan(
            self._segments[-1] if self._segments else None,
            self._segment_seconds,
            self._create_output_file,
            self._commit_segment,
        )
        video_segments.write_segments(self._engine, files, options, plan, reservation, self._report_progress)

    def _commit_segment(self, segment: Segment, path: Path) -> None:
        self._segment_bytes += path.stat().st_size
        self._partial = None
        self._quota.reserve(self._input_bytes + 2 * self._segment_bytes)
        commit_durably(path, self._directory.get_segment_path(len(self._segments)))
        self._segments.append(segment)
        self._put_outcome({"segment": segment._asdict()})

    def _join(self, files: dict[str, BinaryIO], options: Options, reservation: Reservation) -> None:
        output = self._create_output_file()

        def check_output(*_: float) -> None:
            if self._is_check_due():
                self._quota.reserve(self._input_bytes + self._segment_bytes + output.stat().st_size)

        segments = list(zip(self._segments, self._get_segment_paths(), strict=True))
        name = video_segments.join_video(self._engine, files, options, segments, output, reservation, check_output)
        self._next_check_time = 0
        check_output()
        commit_durably(output, self._directory.result)
        self._put_outcome({"format": name})

    def _report_progress(self, done: float, total: float) -> None:
        if done != self._last_done:  # once for each frame; the reader also calls this, to check for cancellation
            self._last_done = done
            yield_to_streams(self._engine)
        if not self._is_check_due():
            return
        partial_bytes = self._partial.stat().st_size if self._partial else 0
        # The join needs the size of the segments again.
        self._quota.reserve(self._input_bytes + 2 * (self._segment_bytes + partial_bytes))
        if done and total:
            start_time, start_done = self._first_sample = self._first_sample or (time.monotonic(), done)
            eta = (time.monotonic() - start_time) / (done - start_done) * (total - done) if done > start_done else None
            # A resumed job repeats some frames, but its progress does not decrease.
            progress = self._min_progress = max(round(min(done / total, 1) * _ENCODING_FRACTION, 4), self._min_progress)
            eta_seconds = None if eta is None else round(max(eta, 0), 1)
            self._directory.write_progress(JobProgress(progress=progress, eta_seconds=eta_seconds))

    def _is_check_due(self) -> bool:
        if time.monotonic() < self._next_check_time:
            return False
        self._next_check_time = time.monotonic() + _CHECK_INTERVAL
        self._check_stopped()
        return True

    def _check_stopped(self) -> None:
        if self._is_closed.is_set() or self._is_stopping.is_set() or not (self._directory.files / "video").exists():
            raise _StoppedError

    def _put_outcome(self, outcome: Outcome | Exception) -> None:
        while True:
            with suppress(queue.Full):
                return self._outcomes.put(outcome, timeout=_CHECK_INTERVAL)
            self._check_stopped()

    def _create_output_file(self) -> Path:
        self._partial = create_partial_file(self._directory.files, _OUTPUT_PREFIX)
        return self._partial

    def _get_segment_paths(self) -> list[Path]:
        return [self._directory.get_segment_path(index) for index in range(len(self._segments))]


def to_job_problem(error: Exception) -> Problem:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return UnavailableError(
            "The disk of data_directory is full. Delete finished jobs, or retry later.", code="disk_full"
        )
    return to_problem(error)


def _apply_job_limits(engine: Engine) -> Engine:
    """A view of `engine` that shares its threads, devices and models."""
    view, settings = copy.copy(engine), engine.settings
    view.settings = settings.model_copy(
        update={"max_video_seconds": settings.max_job_seconds, "max_video_bytes": math.inf}  # the quota limits output
    )
    return view


@contextmanager
def _open_inputs(directory: JobDirectory) -> Iterator[dict[str, BinaryIO]]:
    with ExitStack() as resources:
        yield {field: resources.enter_context(path.open("rb")) for field, path in directory.get_input_paths().items()}
