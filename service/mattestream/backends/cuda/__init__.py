"""The CUDA back end, on PyTorch and Triton. `mattestream[cuda]` installs them."""

from typing import Any, cast

from mattestream_kernels.device import open_devices

from ..base import Backend


def open_backends(host: Backend) -> list[Backend]:
    gpus = open_devices("cuda")  # raises before PyTorch is imported, if it is absent or there is no driver
    from .backend import CudaBackend

    return [CudaBackend(cast(Any, gpu), host) for gpu in gpus]
