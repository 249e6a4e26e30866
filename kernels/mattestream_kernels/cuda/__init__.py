"""The CUDA device. This module imports PyTorch only if the host has a driver, because that takes seconds."""

import ctypes
from importlib.util import find_spec

from ..device import Device, DeviceUnavailable

REQUIREMENTS = "CUDA needs an NVIDIA GPU, its driver, and the extra mattestream[cuda]."


def open_devices() -> list[Device]:
    """One device for each GPU."""
    if missing := [name for name in ("torch", "triton", "onnx2torch") if not find_spec(name)]:
        raise DeviceUnavailable(f"{', '.join(missing)} cannot be imported. {REQUIREMENTS}")
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise DeviceUnavailable(f"the driver's libcuda.so.1 cannot be loaded. {REQUIREMENTS}") from None
    import torch

    from .gpu import Gpu

    if not torch.cuda.is_available():
        raise DeviceUnavailable(f"PyTorch {torch.__version__} finds no usable GPU. {REQUIREMENTS}")
    return [Gpu(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
