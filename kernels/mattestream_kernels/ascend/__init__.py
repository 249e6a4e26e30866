"""The Ascend 310P back end: pyACL moves the data, and CANN's built-in operators do the arithmetic.

The path of a batch: jobs -> `pieces` -> `packing` into rounds -> a `slot` of the `chip` -> `operators`.
Networks run as offline `models`, on `buffers` that stay on the device.
"""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from ..device import DeviceUnavailable
from .cann import CANN, Target, get_target
from .context import Context
from .runtime import AclError

if TYPE_CHECKING:
    from .chip import Chip

_CHECK_DRIVER = (
    "Check that `npu-smi info` lists the chips with free memory, that the driver matches CANN's version, "
    "and that a container is given the /dev/davinci* nodes and the driver's mounts."
)


def query_target() -> Target:
    """The first chip's, without allocating its slots."""
    try:
        with CANN as (runtime, _), closing(Context(runtime)) as context:
            context.open(0)
            return get_target(runtime)
    except AclError as error:
        raise DeviceUnavailable(f"An Ascend chip cannot be opened: {error}. {_CHECK_DRIVER}") from error


def open_devices() -> list["Chip"]:
    """One device for each chip."""
    try:
        with CANN as (runtime, _), ExitStack() as on_failure:
            count = runtime.call("rt.get_device_count")
            if count == 0:
                raise DeviceUnavailable(f"CANN is installed, but finds no Ascend chip. {_CHECK_DRIVER}")
            from .chip import Chip  # only now, since every `run` on a host without CANN comes through here

            chips: list[Chip] = []
            for index in range(count):
                chips.append(Chip(index))
                on_failure.callback(chips[-1].close)
            on_failure.pop_all()
            return chips
    except AclError as error:
        raise DeviceUnavailable(f"An Ascend chip cannot be opened: {error}. {_CHECK_DRIVER}") from error
