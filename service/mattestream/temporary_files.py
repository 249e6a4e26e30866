"""Temporary files, which make an output atomic and a piped input seekable."""

import errno
import os
import select
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PIPE_OPEN_TIMEOUT = 5  # seconds for another process to open the other end of a FIFO
_DESCRIPTORS = Path("/proc/self/fd")


@contextmanager
def create_temporary_file(directory: Path | None = None) -> Iterator[Path]:
    """An empty file for `commit_file`. With O_TMPFILE it has no directory entry, so SIGKILL leaves nothing behind."""
    directory = directory or Path(tempfile.gettempdir())
    with ExitStack() as cleanup:
        try:
            _DESCRIPTORS.stat()
            descriptor = os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o666)
            cleanup.callback(os.close, descriptor)
            path = _DESCRIPTORS / str(descriptor)
        except (AttributeError, OSError):
            path = cleanup.enter_context(_reserve_hidden_name(directory))
            path.touch()
        yield path


def commit_file(temporary: Path, destination: Path) -> None:
    """Atomically replace `destination`, keeping its permissions."""
    with suppress(OSError):
        shutil.copymode(destination, temporary)
    with _reserve_hidden_name(destination.parent) as link:
        if temporary.parent == _DESCRIPTORS:
            # link() cannot replace a file. Before Python 3.14, only a dir_fd makes it follow the symlink.
            os.link(temporary, link, src_dir_fd=int(temporary.name))
            temporary = link
        temporary.replace(destination)


def is_stream(path: Path) -> bool:
    """Whether `path` is a FIFO, a character device or an open descriptor, none of which may be replaced."""
    is_descriptor = path.parent in (Path("/dev"), Path("/dev/fd"), _DESCRIPTORS) and path.is_file()
    return is_descriptor or path.is_fifo() or path.is_char_device()


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A stream is written directly. A file is replaced when the block succeeds; a symlink to it is kept."""
    if is_stream(path):
        with os.fdopen(_open_stream(path), "ab") as stream:
            yield stream
        return
    path = resolve_output_file(path)
    with create_temporary_file(path.parent) as temporary:
        with temporary.open("wb") as file:
            yield file
        commit_file(temporary, path)


def resolve_output_file(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not a regular file or a pipe", str(path))
    return Path(os.path.realpath(path))


@contextmanager
def spool_inputs(paths: Mapping[str, Path]) -> Iterator[dict[str, Path]]:
    """Yields `paths`, with each pipe replaced by a seekable copy. One process may write several, so all are polled."""
    with ExitStack() as resources:
        files, pipes, poller = dict(paths), {}, select.poll()
        for field, path in paths.items():
            if path.is_char_device() or path.is_block_device():
                raise OSError(errno.EINVAL, "Not a regular file or a pipe", str(path))
            if path.is_fifo():
                files[field] = resources.enter_context(create_temporary_file())
                resources.callback(os.close, descriptor := os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                pipes[descriptor] = path, resources.enter_context(files[field].open("wb"))
                poller.register(descriptor, select.POLLIN)
        while pipes:
            # After the timeout, a read raises BlockingIOError for a slow writer, and returns EOF if there is none.
            for descriptor in list(dict(poller.poll(PIPE_OPEN_TIMEOUT * 1000)) or pipes):
                path, copy = pipes[descriptor]
                with suppress(BlockingIOError):
                    if copy.write(os.read(descriptor, 1 << 16)):
                        continue
                    if not copy.tell():
                        raise OSError(errno.ENODATA, "No process wrote to this pipe", str(path))
                    copy.close()
                    poller.unregister(descriptor)
                    del pipes[descriptor]
        yield files


def _open_stream(path: Path) -> int:
    deadline = time.monotonic() + PIPE_OPEN_TIMEOUT
    while time.monotonic() < deadline:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO or not path.is_fifo():
                raise
            time.sleep(0.02)
        else:
            os.set_blocking(descriptor, True)
            return descriptor
    raise OSError(errno.ENXIO, "No process reads from this pipe", str(path))


@contextmanager
def _reserve_hidden_name(directory: Path) -> Iterator[Path]:
    path = directory / f".mattestream-{os.urandom(8).hex()}"
    try:
        yield path
    except OSError as error:
        if error.filename == str(path):  # report a path that the user knows
            error.filename = error.filename2 or str(directory)
        raise
    finally:
        with suppress(OSError):
            path.unlink()
