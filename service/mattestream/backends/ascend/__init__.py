"""The Ascend back end. Frames stay in host memory, except a subject that a network on the chip has produced."""

from mattestream_kernels.ascend import open_devices

from ..base import Backend


def open_backends(host: Backend) -> list[Backend]:
    chips = open_devices()
    from .backend import AscendBackend  # only now, since every start on a host without CANN calls this

    return [AscendBackend(chip, host) for chip in chips]
