"""A video file in resumable parts: validate the inputs, encode the segments, and join them."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..admission import Reservation
from ..media.video.formats import GIF
from ..media.video.segments import Segment, SegmentJoiner, SegmentWriter
from ..media.video.writer import OutputConfig, VideoWriter
from ..options import Options
from ..runtime import Runtime
from ..session import Session
from .video import Progress, open_inputs, write_frames

PREROLL_SECONDS = 2.0  # matted but not written, so that the matte's state has converged where a pass resumes


class SegmentPlan(NamedTuple):
    previous: Segment | None  # the last one that an earlier pass finished
    segment_seconds: float
    create_file: Callable[[], Path]
    on_segment: Callable[[Segment, Path], None]  # called once the file is complete


def validate_video(
    runtime: Runtime, files: Mapping[str, BinaryIO], options: Options, reservation: Reservation, progress: Progress
) -> None:
    """Raises what `write_video` would raise before its first frame."""
    runtime.models.check_enabled(options.model)
    with open_inputs(runtime, files, options, reservation, progress) as (inputs, reporter, _):
        VideoWriter(Path(os.devnull), inputs.choose_output()[1], inputs.reader, reporter.check_cancelled).close()


def write_segments(
    runtime: Runtime,
    files: Mapping[str, BinaryIO],
    options: Options,
    plan: SegmentPlan,
    reservation: Reservation,
    progress: Progress,
) -> None:
    """One pass from `plan.previous` to the end. The matte's state carries across its segments."""
    resume_time = plan.previous and plan.previous.next_start
    seek_time = (resume_time or 0) - PREROLL_SECONDS
    with open_inputs(runtime, files, options, reservation, progress, seek_time) as (inputs, reporter, resources):

        @contextmanager
        def open_writer(config: OutputConfig, session: Session) -> Iterator[SegmentWriter]:
            def report_segment(segment: Segment, path: Path) -> None:
                plan.on_segment(segment._replace(has_subject=session.has_subject), path)

            reader = inputs.reader
            session.has_subject = bool(plan.previous and plan.previous.has_subject)
            start = reader.first.start if resume_time is None else resume_time
            writer = SegmentWriter(
                config, reader, reporter.check_cancelled, start, plan.segment_seconds, plan.create_file, report_segment
            )
            with closing(writer):
                yield writer
                writer.finish()

        write_frames(runtime, inputs, open_writer, reporter, resources)


def join_video(
    runtime: Runtime,
    files: Mapping[str, BinaryIO],
    options: Options,
    segments: Sequence[tuple[Segment, Path]],
    output: Path,
    reservation: Reservation,
    progress: Progress,
) -> str:
    """Write the segments with the input's audio. Returns the format written."""
    with open_inputs(runtime, files, options, reservation, progress) as (inputs, reporter, _):
        name, config = inputs.choose_output()
        if config.codec is GIF:  # one segment, and no audio
            shutil.copyfile(segments[0][1], output)
        else:
            with SegmentJoiner(output, config, inputs.reader, reporter.check_cancelled, segments) as joiner:
                joiner.copy_tracks()
        return name
