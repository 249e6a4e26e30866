"""Resamples with premultiplied alpha, so that the colors of transparent pixels do not bleed into edges."""

from typing import Any

import torch
from torch.nn import functional

from ...frame import Frame, Size
from .blur import from_levels, to_levels


def resample_frame(frame: Frame, size: Size) -> Frame:
    """Chroma is resampled to the full size and then halved, so that an odd size shifts no color."""
    is_enlarging = size[0] > frame.size[0] and size[1] > frame.size[1]

    def resample(values: torch.Tensor) -> torch.Tensor:
        mode = "bicubic" if is_enlarging else "bilinear"
        return functional.interpolate(values, size[::-1], mode=mode, antialias=not is_enlarging)

    def resample_plane(plane: Any, is_chroma: bool) -> Any:
        values = from_levels(plane)
        weights = torch.ones_like(values[:, :1]) if alpha is None else _halve(alpha) if is_chroma else alpha
        sums = resample(torch.cat([values * weights, weights], 1))
        sums = _halve(sums) if is_chroma else sums
        levels = to_levels(sums[:, :-1] / sums[:, -1:].clamp(min=1e-3))
        return levels if plane.ndim == 3 else levels[..., 0]

    alpha = None if frame.alpha is None else from_levels(frame.alpha)
    planes = tuple(resample_plane(plane, index > 0) for index, plane in enumerate(frame.planes))
    return Frame(planes, frame.space, None if alpha is None else to_levels(resample(alpha))[..., 0])


def _halve(values: torch.Tensor) -> torch.Tensor:
    return functional.avg_pool2d(values, 2, ceil_mode=True)
