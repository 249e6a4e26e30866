"""Standard input, standard output and FIFOs for FFmpeg, whose own blocking reads and writes cannot be interrupted."""

import errno
import os
import select
import threading
from pathlib import Path

_POLL_INTERVAL = 0.1  # seconds
_STOP_TIMEOUT = 2.0  # seconds that a write may still block after `stop` is set


class PipeReader:
    """Returns EOF once `stop` is set."""

    def __init__(self, address: str, stop: threading.Event) -> None:
        self._stop = stop
        self._descriptor = os.dup(0) if address == "-" else os.open(address, os.O_RDONLY | os.O_NONBLOCK)

    def read(self, size: int) -> bytes:
        while not self._stop.is_set():
            if select.select([self._descriptor], [], [], _POLL_INTERVAL)[0]:
                return os.read(self._descriptor, size)
        return b""

    def close(self) -> None:
        os.close(self._descriptor)


class PipeWriter:
    """A failed write sets `error`, because PyAV prints an exception that is raised in its callback."""

    def __init__(self, address: str, stop: threading.Event) -> None:
        self._stop = stop
        self.error: OSError | None = None
        self._descriptor = os.dup(1) if address == "-" else _open_fifo(Path(address), stop)

    def write(self, data: bytes) -> int:
        remaining = memoryview(data)
        try:
            while remaining and not self.error:
                is_stopping = self._stop.is_set()
                if select.select([], [self._descriptor], [], _STOP_TIMEOUT if is_stopping else _POLL_INTERVAL)[1]:
                    # Only this many bytes are certain not to block.
                    remaining = remaining[os.write(self._descriptor, remaining[: select.PIPE_BUF]) :]
                elif is_stopping:
                    raise TimeoutError(errno.ETIMEDOUT, "The pipe is not being read")
        except OSError as error:
            self.error = error
        return len(data)

    def close(self) -> None:
        os.close(self._descriptor)


def _open_fifo(path: Path, stop: threading.Event) -> int:
    while True:
        try:
            return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            if stop.wait(_POLL_INTERVAL):
                raise OSError(errno.ENXIO, "The FIFO has no reader") from None
