"""Runs tasks on an `Engine` in this process."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from mattestream_kernels.cpu.cores import count_usable_cores

from ..adapters.values import read_file_source
from ..adapters.video import Progress
from ..admission import Reservation
from ..engine import Engine
from ..options import Options
from ..process import configure_libraries
from .flags import load_settings

_MAX_MODEL_THREADS = 8


class LocalRunner:
    reports_frames = True

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.concurrency = engine.worker_count
        self._read_cached_file = lru_cache(2)(self._read_file)

    def composite_image(self, files: Mapping[str, Path], options: Options, output: Path) -> str:
        contents = {
            field: (self._read_cached_file if field in ("background", "overlay") else self._read_file)(field, path)
            for field, path in files.items()
        }
        result = self._engine.submit_image(contents, options, Reservation.create_unlimited()).result()
        output.write_bytes(result.data)
        return result.format

    def composite_video(self, files: Mapping[str, Path], options: Options, output: Path, progress: Progress) -> str:
        with _open_files(files) as opened:
            return self._engine.write_video(opened, options, output, Reservation.create_unlimited(), progress)

    def composite_sequence(self, files: Mapping[str, Path], options: Options, output: Path, progress: Progress) -> None:
        with _open_files(files) as opened:
            self._engine.write_sequence(opened, options, output, Reservation.create_unlimited(), progress)

    def _read_file(self, field: str, path: Path) -> bytes:
        return read_file_source(field, path, self._engine.settings)


@contextmanager
def _open_files(files: Mapping[str, Path]) -> Iterator[dict[str, BinaryIO]]:
    with ExitStack() as stack:
        yield {field: stack.enter_context(path.open("rb")) for field, path in files.items()}


@contextmanager
def open_local_runner(single_image: bool) -> Iterator[LocalRunner]:
    configure_libraries(settings := load_settings({}))
    # Sharing one image among threads pays only where no other image could use their cores.
    thread_count = min(settings.workers or count_usable_cores(), _MAX_MODEL_THREADS)
    with Engine(**{"model_threads": thread_count} if single_image else {}) as engine:
        yield LocalRunner(engine)
