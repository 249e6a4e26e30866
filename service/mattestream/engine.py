"""The public API: images, video files and sessions, on one set of devices and models."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, Unpack, cast

from .adapters import image as image_adapter
from .adapters import video as video_adapter
from .adapters import video_sequence
from .adapters.live import Address, LiveStream, LiveValues
from .adapters.python import Session
from .adapters.stream import Stream
from .adapters.stream_config import StreamConfig
from .adapters.values import FileSource, ImageSource, open_video_source
from .admission import Reservation
from .counters import Counters
from .media.output_format import add_output_format
from .media.sequences import create_sequence, is_pattern
from .media.video.sequence_input import spool_sequences
from .metrics import Meter
from .options import Options, OptionValues, parse_model
from .runtime import Runtime
from .settings import Settings
from .temporary_files import commit_file, create_temporary_file, resolve_output_file

# These protect a server from uploads. A local caller gets them only by asking.
_UPLOAD_LIMITS = {"max_video_seconds": math.inf, "max_video_pixels": sys.maxsize, "max_video_bytes": sys.maxsize}


class Engine(Runtime):
    """Owns the devices, models and threads. Keywords are settings. It is thread-safe; use it with `with`."""

    def __init__(
        self,
        server_settings: Settings | None = None,
        meter: Meter | None = None,
        counters: Counters | None = None,
        /,
        **settings: Any,
    ) -> None:
        """The positional arguments are the server's. Its engine enforces every limit, and waits for no download."""
        unlimited = {name: value for name, value in _UPLOAD_LIMITS.items() if name not in settings}
        resolved = server_settings or parse_model(Settings, settings).model_copy(update=unlimited)
        super().__init__(resolved, meter or Meter(), is_serving=bool(server_settings), counters=counters)

    def composite_image(
        self,
        image: ImageSource,
        *,
        mask: ImageSource | None = None,
        background: ImageSource | None = None,
        overlay: ImageSource | None = None,
        **options: Unpack[OptionValues],
    ) -> Any:
        """An array gives an array, a PIL image a PIL image, and a path, bytes or a binary file encoded bytes."""
        with Session(self, "image", background, overlay, options) as session:
            return session.process_frame(image, mask)

    def composite_video(
        self,
        video: FileSource,
        output: str | os.PathLike[str],
        *,
        mask: ImageSource | None = None,
        background: ImageSource | None = None,
        overlay: ImageSource | None = None,
        on_progress: Callable[[float], object] | None = None,
        frame_rate: float | str | None = None,
        overwrite: bool = False,
        **options: Unpack[OptionValues],
    ) -> Path:
        """Write `output` whole or not at all, in the format of its extension.

        `on_progress` receives the fraction that is done. An exception that it raises cancels the work.
        A path such as `frames/%04d.png` is an image sequence. `frame_rate` is that of the input sequences, and
        `overwrite` lets an output sequence replace an existing one.
        """
        path, sources = Path(output), {"video": video, "mask": mask, "background": background, "overlay": overlay}
        parsed = parse_model(Options, add_output_format(options, path))

        def report_progress(done: float, total: float) -> None:
            if on_progress:
                on_progress(min(done / total, 1) if total else 0)

        destination = resolve_output_file(path)
        patterns = {field: Path(cast(str, source)) for field, source in sources.items() if is_pattern(source)}
        with ExitStack() as resources:
            files = {
                field: resources.enter_context(open_video_source(field, source, destination))
                for field, source in sources.items()
                if source is not None and field not in patterns
            }
            for field, spool in resources.enter_context(
                spool_sequences(patterns, frame_rate, files.get("video"))
            ).items():
                files[field] = resources.enter_context(spool.open("rb"))
            if is_pattern(path):
                temporary = resources.enter_context(create_sequence(path, overwrite, sources.values()))
                self.write_sequence(files, parsed, temporary, Reservation.create_unlimited(), report_progress)
                report_progress(1, 1)
                return path
            temporary = resources.enter_context(create_temporary_file(destination.parent))
            self.write_video(files, parsed, temporary, Reservation.create_unlimited(), report_progress)
            report_progress(1, 1)
            commit_file(temporary, destination)
        return path

    def open_session(
        self,
        *,
        background: ImageSource | None = None,
        overlay: ImageSource | None = None,
        **options: Unpack[OptionValues],
    ) -> Session:
        """For the frames of one video or camera, which share the matte's state."""
        return Session(self, "stream", background, overlay, options)

    def open_live(self, source: Address, destination: Address, **values: Unpack[LiveValues]) -> LiveStream:
        """Starts to process a pipe, a camera or a URL in real time. It opens any address, so pass only trusted ones."""
        return LiveStream(self, source, destination, values)

    # The forms that the server and the command line use: validated options, and a reservation to account memory to.
    submit_image = image_adapter.submit_image
    write_video = video_adapter.write_video
    write_sequence = video_sequence.write_sequence

    def open_stream(self, config: StreamConfig, reservation: Reservation) -> Stream:
        return Stream(self, config, reservation)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
