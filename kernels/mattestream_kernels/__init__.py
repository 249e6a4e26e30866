"""Compositing kernels: arrays in, arrays out, on the CPU or an Ascend card.

Every argument, `out` included, may be a view such as `image[y0:y1, x0:x1]`, and `out` may be one of the inputs.
"""

from numpy.typing import ArrayLike

from .device import Device, DeviceFault, DeviceUnavailable, shared_device
from .jobs import Array, Blend, Diagonal, Job, Select

__all__ = [
    "Blend",
    "Device",
    "DeviceFault",
    "DeviceUnavailable",
    "Job",
    "Select",
    "background_replace",
    "blend_images",
    "matrix_diag",
    "select",
]


def background_replace(
    background: Array,
    foreground: Array,
    mask: Array,
    *,
    normalize: bool = False,
    out: Array | None = None,
    device: str | Device = "cpu",
) -> Array:
    """Return `background + (foreground - background) * mask`.

    A uint8 mask runs 0-255. A float mask runs 0-1, or 0-255 with `normalize`.
    """
    return _run(Blend.plan(background, foreground, mask, normalize=normalize, out=out), device)


def blend_images(
    rgb: Array, alpha: Array, frame: Array, *, out: Array | None = None, device: str | Device = "cpu"
) -> Array:
    """Lay `rgb` over `frame`: `frame * (1 - alpha/255) + rgb * alpha/255`, all uint8."""
    return _run(Blend.plan_overlay(rgb, alpha, frame, out=out), device)


def select(
    condition: ArrayLike, x: ArrayLike, y: ArrayLike, *, out: Array | None = None, device: str | Device = "cpu"
) -> Array:
    """Return `x` where `condition`, else `y`, bit for bit, with NumPy's broadcasting."""
    return _run(Select.plan(condition, x, y, out=out), device)


def matrix_diag(x: Array, *, out: Array | None = None, device: str | Device = "cpu") -> Array:
    """Turn `(..., N)` into `(..., N, N)`, with `x` on the diagonals and zero elsewhere."""
    return _run(Diagonal.plan(x, out=out), device)


def _run(job: Job, device: str | Device) -> Array:
    (shared_device(device) if isinstance(device, str) else device).run([job])
    return job.out
