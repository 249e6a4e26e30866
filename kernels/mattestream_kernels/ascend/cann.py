"""Initializes CANN for the first of its users in this process, and releases it after the last."""

import os
import re
import threading
from pathlib import Path
from typing import NamedTuple

from ..device import DeviceUnavailable
from .operators import Operators
from .runtime import Runtime

_ALREADY_INITIALIZED = 100002
_VERSION_FILES = ("share/info/runtime/version.info", "runtime/version.info", "compiler/version.info")


class Target(NamedTuple):
    """What an offline model is compiled for."""

    soc_name: str
    cann_version: str


def get_target(runtime: Runtime) -> Target:
    return Target(runtime.acl.get_soc_name() or "Ascend", _read_cann_version())


class _Cann:
    """Not a generator, whose clean-up would also run from its destructor, where CANN must not be finalized."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0

    def __enter__(self) -> tuple[Runtime, Operators]:
        with self._lock:
            if self._user_count == 0:
                self._initialize()
            self._user_count += 1
            return self._runtime, self._operators

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if self._user_count == 0:
                self._operators.release_cann_reference()

    def _initialize(self) -> None:
        self._runtime = _import_pyacl()
        self._operators = Operators(self._runtime)
        # If another library in this process, such as torch-npu, initialized CANN, this still counts a reference.
        if (status := self._runtime.acl.init()) != _ALREADY_INITIALIZED:
            self._runtime.check_status("acl.init", status)


def _read_cann_version() -> str:
    """Without a version file, the name of the installation directory, which the installer derives from the version."""
    home = Path(os.environ["ASCEND_HOME_PATH"])
    for path in (home / name for name in _VERSION_FILES):
        if path.is_file() and (match := re.search(r"^Version=([\w.+-]+)", path.read_text(errors="replace"), re.M)):
            return match[1]
    return home.resolve().name


def _import_pyacl() -> Runtime:
    try:
        import acl
    except ImportError as error:
        raise DeviceUnavailable(
            f"CANN's Python module `acl` cannot be imported ({error}). Install Huawei's CANN toolkit and driver, "
            "and source its set_env.sh. The PyPI packages `acl` and `pyacl` are unrelated."
        ) from error
    if not hasattr(acl, "rt"):
        raise DeviceUnavailable(f"{acl} is not CANN's `acl`. Uninstall it, and source CANN's set_env.sh.")
    return Runtime(acl)


CANN = _Cann()
