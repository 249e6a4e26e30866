"""`mattestream run`: executes each task, locally or on a server, and commits its result atomically."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..adapters.interrupts import raise_if_interrupted, recover_interrupts
from ..errors import InvalidOptionError, Problem
from ..media.sequences import create_sequence, is_pattern
from ..media.sniff import FORMATS_BY_SUFFIX, MEDIA_TYPES
from ..options import Options
from ..temporary_files import commit_file, create_temporary_file, is_stream, open_output, spool_inputs
from .manifest import Manifest, compute_fingerprint
from .messages import escape_text, format_error
from .plan import Plan, Task, get_file_id
from .progress import ProgressDisplay

if TYPE_CHECKING:
    from .local import LocalRunner
    from .remote import RemoteRunner


def run_tasks(
    paths: Mapping[str, Path],
    output: str,
    options: Options,
    server: str | None,
    overwrite: bool,
    frame_rate: str | None = None,
) -> bool:
    """`paths` has `source`, and may have `mask`, `background` and `overlay`. Returns whether nothing failed."""
    # KeyboardInterrupt unwinds the stack, which removes the unfinished output.
    with recover_interrupts(signal.SIGINT, signal.SIGTERM, signal.SIGHUP), ExitStack() as resources:
        files = resources.enter_context(spool_inputs(paths))
        patterns = {field: path for field, path in paths.items() if is_pattern(path)}
        if patterns or frame_rate:
            from ..media.video.sequence_input import spool_sequences

            video = resources.enter_context(files["source"].open("rb")) if files["source"].is_file() else None
            files |= resources.enter_context(spool_sequences(patterns, frame_rate, video))
        plan = Plan(paths["source"], output, files, options)
        images, videos = ([task for task in plan.tasks if task.kind == kind] for kind in ("image", "video"))
        runner: LocalRunner | RemoteRunner
        if server:
            from .remote import open_remote_runner

            runner = resources.enter_context(open_remote_runner(server))
        else:
            from .local import open_local_runner

            runner = resources.enter_context(open_local_runner(single_image=len(images) == 1 and not videos))
        display = resources.enter_context(ProgressDisplay(len(plan.tasks)))
        executor = _TaskExecutor(plan, runner, display, paths, server, overwrite)
        run_task, threads = executor.run_task, ThreadPoolExecutor(runner.concurrency)
        resources.callback(threads.shutdown, cancel_futures=True)
        # Videos and a single image run on the main thread, where SIGINT interrupts them immediately.
        image_errors = threads.map(run_task, images) if len(images) > 1 else map(run_task, images)
        failed_count = 0
        for error in chain(image_errors, map(run_task, videos)):
            raise_if_interrupted()
            if error:
                print(f"mattestream: {error}", file=sys.stderr)
                failed_count += 1
            display.advance_file_count()
    if paths["source"].is_dir() and (plan.tasks or plan.skipped):
        _print_summary(plan, len(executor.up_to_date_sources), failed_count)
    if all(task.source in plan.skipped for task in plan.tasks):
        raise Problem(f"{paths['source']} contains no images or videos.")
    return not failed_count and not plan.has_unreadable_paths


def _print_summary(plan: Plan, up_to_date_count: int, failed_count: int) -> None:
    written_count = sum(task.source not in plan.skipped for task in plan.tasks) - failed_count - up_to_date_count
    up_to_date = f"{up_to_date_count} up to date, " if up_to_date_count else ""
    counts = f"{written_count} written, {up_to_date}{failed_count} failed, {len(plan.skipped)} skipped"
    lines = [escape_text(f"  {path}: {reason}") for path, reason in sorted(plan.skipped.items())]
    print(f"mattestream: {counts}{':' if lines else '.'}", *lines, sep="\n", file=sys.stderr)


class _TaskExecutor:
    def __init__(
        self,
        plan: Plan,
        runner: "LocalRunner | RemoteRunner",
        display: ProgressDisplay,
        input_paths: Mapping[str, Path],
        server: str | None,
        overwrite: bool,
    ) -> None:
        self.up_to_date_sources: list[Path] = []
        self._input_paths, self._server = input_paths, server
        self._plan, self._runner, self._display, self._overwrite = plan, runner, display, overwrite
        self._load_manifest = cache(Manifest)
        self._result_ids: set[tuple[int, int]] = set()
        self._commit_lock = threading.Lock()

    def run_task(self, task: Task) -> str | None:
        """Returns the error message, if the task failed."""
        try:
            if task.error:
                raise task.error
            if not self._plan.derives_names and task.kind == "video" and is_pattern(task.output):
                with (
                    create_sequence(task.output, self._overwrite, self._input_paths.values()) as pattern,
                    self._display.track_video(task.source.name, self._runner.reports_frames) as on_progress,
                ):
                    self._runner.composite_sequence(task.files, self._plan.options, pattern, on_progress)
            elif not self._plan.derives_names and is_stream(task.output):
                # Muxers seek, so the result is complete before it is copied to the stream.
                with open_output(task.output) as stream, create_temporary_file() as temporary:
                    self._composite(task, temporary)
                    with temporary.open("rb") as file:
                        shutil.copyfileobj(file, stream)
            else:
                self._write_file(task)
        except (Problem, OSError) as error:
            if not self._plan.skip_unsupported(task, error):
                return f"{escape_text(str(task.source))}: {format_error(error)}"
        return None

    def _write_file(self, task: Task) -> None:
        options = self._plan.options
        fingerprint = compute_fingerprint(task.files, options, self._server)
        if self._plan.is_resumable and not self._overwrite and self._is_up_to_date(task, fingerprint):
            self.up_to_date_sources.append(task.source)
            return
        # Fail before a long video if the format is predictable. An opaque result keeps its source's.
        if self._plan.derives_names and task.kind == "video":
            is_opaque = options.replaces_background or "background" in task.files
            if name := options.format or (is_opaque and FORMATS_BY_SUFFIX.get(task.source.suffix.lower())):
                self._check_destination(task, task.get_derived_path(name))
        task.output.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_file(task.output.parent) as temporary:
            name = self._composite(task, temporary)
            destination = task.get_derived_path(name) if self._plan.derives_names else task.output
            with self._commit_lock:
                self._check_destination(task, destination)
                if self._plan.derives_names:
                    self._load_manifest(destination.parent).add_result(task.source, temporary, fingerprint)
                commit_file(temporary, destination)
                self._result_ids.add(get_file_id(destination))

    def _is_up_to_date(self, task: Task, fingerprint: bytes) -> bool:
        with self._commit_lock:
            manifest = self._load_manifest(task.output.parent)
        if not manifest.had_results:
            return False
        for destination in map(task.get_derived_path, MEDIA_TYPES):  # the result's format depends on the pixels
            if manifest.is_up_to_date(task.source, destination, fingerprint):
                with self._commit_lock:
                    self._result_ids.add(get_file_id(destination))
                return True
        return False

    def _composite(self, task: Task, output: Path) -> str:
        raise_if_interrupted()
        if task.kind == "image":
            return self._runner.composite_image(task.files, self._plan.options, output)
        with self._display.track_video(task.source.name, self._runner.reports_frames) as update_bar:

            def on_progress(done: float, total: float) -> None:
                raise_if_interrupted()
                update_bar(done, total)

            return self._runner.composite_video(task.files, self._plan.options, output, on_progress)

    def _check_destination(self, task: Task, destination: Path) -> None:
        if destination.exists():
            if (file_id := get_file_id(destination)) in self._plan.input_ids:
                raise InvalidOptionError(f"--output: {destination} is also an input. Choose another name.")
            if file_id in self._result_ids:  # names that differ only in case
                raise InvalidOptionError(f"--output: {destination} is the result of another input. Rename one input.")
            if not destination.is_file():
                raise InvalidOptionError(f"--output: {destination} is not a regular file.")
        is_protected = self._plan.derives_names and not self._overwrite and os.path.lexists(destination)
        if is_protected and not self._load_manifest(destination.parent).has_result(task.source, destination):
            raise InvalidOptionError(
                f"{destination} exists and is not an earlier result of this input. Pass --overwrite to replace it."
            )
