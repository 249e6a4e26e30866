"""Opens the back ends that the setting `device` selects, assigns sessions to them, and retires those that fault."""

import logging
import re
import threading
from collections import Counter
from importlib import import_module

from mattestream_kernels import DeviceUnavailable

from .backends.base import Backend
from .errors import InvalidOptionError, UnavailableError
from .plugins import list_plugins

# Until it has run on a GPU, this back end is used only by name.
_NOT_AUTOMATIC = {"cuda"}

log = logging.getLogger(__name__)


class DevicePool:
    def __init__(self, choice: str, cpu: Backend) -> None:
        self.backends, self.reason = open_backends(choice, cpu)
        self.faults: dict[Backend, str] = {}
        self.frame_counts: Counter[Backend] = Counter()  # in flight
        self._cpu = cpu
        self._session_counts: Counter[Backend] = Counter()
        self._rotation = list(self.backends)
        self._lock = threading.Lock()

    def assign_session(self, previous: Backend | None = None) -> Backend:
        """The healthy back end with the fewest sessions. `previous` loses this session."""
        with self._lock:
            backend = min(self._rotation, key=self._session_counts.__getitem__)
            self._rotation.append(self._rotation.pop(self._rotation.index(backend)))  # round robin among equals
            self._session_counts[backend] += 1
            if previous:
                self._session_counts[previous] -= 1
            return backend

    def release_session(self, backend: Backend) -> None:
        with self._lock:
            self._session_counts[backend] -= 1

    def add_frames(self, backend: Backend, count: int) -> None:
        with self._lock:
            self.frame_counts[backend] += count

    def retire_backend(self, backend: Backend, fault: str) -> None:
        with self._lock:
            if backend in self.faults:
                return
            log.error("%s is out of the pool: %s", backend.name, fault)
            self.faults[backend] = fault
            self._rotation.remove(backend)
            if not self._rotation:
                self._rotation, self.backends = [self._cpu], [*self.backends, self._cpu]

    def close(self) -> None:
        for backend in {*self.backends, self._cpu}:
            backend.close()


def open_backends(choice: str, cpu: Backend, *, run_self_test: bool = True) -> tuple[list[Backend], str]:
    """The back ends for a value of the setting `device`, and the reason for the choice."""
    accelerators = [kind for kind in list_plugins("backends", only_packages=True) if kind != "cpu"]
    if not re.fullmatch(rf"auto|cpu|({'|'.join(accelerators)})(:\d+)?", choice):
        known = ", ".join(f"{kind}, {kind}:N" for kind in accelerators)
        raise InvalidOptionError(f"device: {choice!r} is not known. Use auto, cpu, {known}.")
    failures = []
    automatic = [kind for kind in accelerators if kind not in _NOT_AUTOMATIC]
    for name in {"auto": automatic, "cpu": []}.get(choice, [choice]):
        try:
            backends = _open_accelerators(name, cpu, run_self_test)
        except DeviceUnavailable as error:
            failures.append(f"{name} is unavailable: {error}")
            if choice != "auto":
                raise UnavailableError(failures[0]) from None
        else:
            return backends, f"Using {name}, because it is available: {', '.join(each.name for each in backends)}."
    return [cpu], f"Using cpu, because {' '.join(failures) or 'it was asked for.'}"


def _open_accelerators(name: str, cpu: Backend, run_self_test: bool) -> list[Backend]:
    kind = name.partition(":")[0]
    opened: list[Backend] = import_module(f".backends.{kind}", __package__).open_backends(cpu)
    selected = [backend for backend in opened if name in (kind, backend.name)]
    try:
        if not selected:
            raise DeviceUnavailable(f"this host has {', '.join(backend.name for backend in opened)}.")
        for backend in selected if run_self_test else ():
            if failed := next((check for check in backend.run_self_test() if check.failure), None):
                selected = []
                raise DeviceUnavailable(
                    f"{backend.name} failed its self-test ({failed.name}: {failed.failure}). Check that the driver "
                    "matches the toolkit's version, and run `mattestream selftest` for a full report, "
                    "or use --device cpu."
                )
        return selected
    finally:
        for backend in set(opened) - set(selected):
            backend.close()
