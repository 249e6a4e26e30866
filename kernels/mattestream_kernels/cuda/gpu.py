"""The four kernels on PyTorch. The arithmetic and its order are the CPU's, so `uint8` results are identical."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from ..device import DeviceFault
from ..jobs import Array, Blend, Job, Select

_FAULT_MARKERS = ("CUDA error", "CUDA driver error", "Triton Error [CUDA]", "CUDNN_STATUS", "CUBLAS_STATUS")


class Gpu:
    """With a CPU `torch.device`, the same code runs on CPU tensors."""

    kind = "cuda"
    slots = 2

    def __init__(self, device: torch.device) -> None:
        self.device, self.is_cuda = device, device.type == "cuda"
        self.name = f"cuda:{device.index or 0}"
        self.description = torch.cuda.get_device_name(device) if self.is_cuda else "PyTorch on CPU tensors"

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make this the thread's current GPU, and translate its errors."""
        try:
            if self.is_cuda and torch.cuda.current_device() != self.device.index:
                with torch.cuda.device(self.device):
                    yield
            else:
                yield
        except RuntimeError as error:
            message = str(error).partition("\n")[0]
            if isinstance(error, torch.OutOfMemoryError) or "out of memory" in message or "ALLOC_FAILED" in message:
                raise MemoryError(f"{self.name} is out of memory") from error
            if any(marker in message for marker in _FAULT_MARKERS):
                raise DeviceFault(f"{self.name} faulted: {message}") from error
            raise

    def run(self, jobs: Sequence[Job]) -> None:
        with self.activate():
            results = [(job.out, self._compute_result(job).cpu().numpy()) for job in jobs if job.out.size]
        for out, result in results:
            out[...] = result.view(out.dtype).reshape(out.shape)

    def close(self) -> None:
        """PyTorch's allocator owns the memory."""

    def _compute_result(self, job: Job) -> torch.Tensor:
        if isinstance(job, Blend):
            background, foreground, mask, _ = job.with_channel_axis()
            return _blend(self._upload(background), self._upload(foreground), self._upload(mask), job.full_scale)
        if isinstance(job, Select):
            return torch.where(self._upload(job.condition), self._upload_bits(job.x), self._upload_bits(job.y))
        return torch.diag_embed(self._upload_bits(job.x))

    def _upload(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)

    def _upload_bits(self, array: Array) -> torch.Tensor:
        return self._upload(array.view(f"i{array.itemsize}"))


def _blend(background: torch.Tensor, foreground: torch.Tensor, mask: torch.Tensor, full_scale: float) -> torch.Tensor:
    if background.dtype == mask.dtype == torch.uint8:
        weight = mask.int()
        return ((foreground * weight + background * (255 - weight) + 127) // 255).byte()
    back, front, share = background.float(), foreground.float(), mask.float() * float(np.float32(1 / full_scale))
    result = back + (front - back) * share
    if background.dtype == torch.uint8:
        return (result.nan_to_num(0).clamp(0, 255) + 0.5).byte()
    return torch.where(share == 0, back, torch.where(share == 1, front, result)).to(background.dtype)
