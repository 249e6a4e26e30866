"""What every back end provides, and how one is opened by name."""

import threading
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Protocol

from .jobs import Job

# Each name is a subpackage with `open_devices() -> list[Device]`.
BACK_ENDS = ("ascend", "cuda", "cpu")


class DeviceUnavailable(RuntimeError):
    """A back end cannot start. The message gives the cause and the remedy."""


class DeviceFault(RuntimeError):
    """The device broke while running a batch, and must not be used again."""


class Device(Protocol):
    name: str  # "cpu", "ascend:0"
    kind: str  # one of BACK_ENDS
    description: str  # the processor or chip, for reports
    slots: int  # how many batches it pays to have in `run` at once

    def run(self, jobs: Sequence[Job]) -> None:
        """Run independent jobs as one batch and wait for them. Any thread may call this.

        After a `DeviceFault` no `out` has been written, so the same jobs can run elsewhere.
        """

    def close(self) -> None:
        """Release what the device holds."""


def open_devices(kind: str) -> list[Device]:
    """Every device of one back end. The caller closes them."""
    if kind not in BACK_ENDS:
        raise ValueError(f"device {kind!r} is unknown; expected {' or '.join(BACK_ENDS)}")
    devices: list[Device] = import_module(f".{kind}", __package__).open_devices()
    return devices


_shared: dict[str, list[Device]] = {}
_opening = threading.Lock()


@cache
def shared_device(name: str) -> Device:
    """The process-wide device called `name`, such as "cpu", "ascend" (the first chip) or "ascend:1"."""
    kind = name.partition(":")[0]
    with _opening:
        if kind not in _shared:
            _shared[kind] = open_devices(kind)
    for device in _shared[kind]:
        if name in (kind, device.name):
            return device
    raise ValueError(f"device {name!r} is unknown; found {', '.join(device.name for device in _shared[kind])}")
