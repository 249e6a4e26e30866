"""Process-wide library settings. Only a program's entry point applies them, and no result depends on them."""

import ctypes
import logging
import platform
import warnings
from functools import cache
from typing import Any

import cv2
from numba.core import event
from PIL import Image

from .settings import Settings

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

log = logging.getLogger(__name__)


class _CompilationLogger(event.Listener):  # type: ignore[misc]
    """Compiling takes seconds, so the log shows each loop that was not in Numba's cache."""

    def on_start(self, compilation: Any) -> None:
        function = compilation.data["dispatcher"].py_func
        if function.__module__.startswith("mattestream"):
            log.info("Compiling %s.%s.", function.__module__, function.__name__)

    def on_end(self, compilation: Any) -> None:
        """Required by the interface."""


@cache
def _log_compilations() -> None:
    event.register("numba:compile", _CompilationLogger())


def configure_libraries(settings: Settings | None = None) -> None:
    # Frames already run in parallel, one on each core. OpenCV's thread pool would only add CPU time.
    cv2.setNumThreads(0)
    if settings:
        # Pillow raises at twice this value. It also checks images nested in a file, which `DecodeLimits` cannot see.
        Image.MAX_IMAGE_PIXELS = (max(settings.max_still_pixels, settings.max_stream_side**2) + 1) // 2
    # Decoders' warnings and errors describe the input, and would be mistaken for errors of the server.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    logging.getLogger("PIL").setLevel(logging.CRITICAL)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    _log_compilations()
    if _glibc:
        # Faulting in fresh pages can cost a large frame as much as its work, so freed memory stays in one heap.
        for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            _glibc.mallopt(parameter, value)


def release_freed_memory() -> None:
    """Blocks every thread that allocates, so call it when the process is idle."""
    if _glibc:
        _glibc.malloc_trim(0)
