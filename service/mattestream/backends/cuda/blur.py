"""Gaussian blurs on PyTorch. A wide one runs on a coarser grid, so its cost does not grow with sigma."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ...frame import Frame

_MIN_COARSE_SIGMA = 6.0
_MIN_CELL_COUNT = 32
_MIN_SUBJECT_ALPHA = 6  # a lossy mask's black is not exactly 0
_FALLOFF = 1e-4  # the weight of each coarser grid, relative to the previous one


def feather_matte(alpha: torch.Tensor, sigma: float) -> torch.Tensor:
    values = from_levels(alpha)
    grid, sigmas = _get_grid(alpha.shape, sigma, sigma / 3)
    return to_levels(_resize(_convolve(functional.adaptive_avg_pool2d(values, grid), sigmas), alpha.shape))[..., 0]


def blur_background(frame: Frame, radius: float) -> Frame:
    """A normalized convolution, in which the frame's alpha marks the subject that is left out."""
    planes: list[Any] = list(frame.planes)
    alpha: Any = frame.alpha
    values = [from_levels(plane) for plane in planes]
    groups = [(values[0], from_levels(alpha), radius)]
    if frame.space.is_yuv:
        groups.append((torch.cat(values[1:], 1), functional.avg_pool2d(groups[0][1], 2, ceil_mode=True), radius / 2))
    first, *chroma = (to_levels(_blur_values(*group)) for group in groups)
    outputs: list[Any] = [
        first.reshape(planes[0].shape),
        *(each[..., index].contiguous() for each in chroma for index in (0, 1)),
    ]
    return Frame(tuple(outputs), frame.space)


def _blur_values(values: torch.Tensor, alpha: torch.Tensor, sigma: float) -> torch.Tensor:
    if sigma >= _MIN_COARSE_SIGMA:
        return _blur_on_grid(values, alpha, sigma)
    inpainted = torch.where(alpha >= _MIN_SUBJECT_ALPHA, _blur_on_grid(values, alpha, 1.5 * _MIN_COARSE_SIGMA), values)
    return _convolve(inpainted, (sigma, sigma))


def _blur_on_grid(values: torch.Tensor, alpha: torch.Tensor, sigma: float) -> torch.Tensor:
    shape = values.shape[2:]
    grid, sigmas = _get_grid(shape, sigma, min(sigma / 2, max(shape) / _MIN_CELL_COUNT))
    weights = (1 - alpha / 255) ** 8  # steep, because a soft pixel holds some of the subject's color
    sums = functional.adaptive_avg_pool2d(torch.cat([values * weights, weights], 1), grid)
    sums = _fill_gaps(_convolve(sums, sigmas))
    return _resize(sums[:, :-1] / sums[:, -1:].clamp(min=1e-30), shape)


def _fill_gaps(sums: torch.Tensor) -> torch.Tensor:
    """Adds ever coarser and fainter copies, so that the area behind the subject takes its nearest values."""
    if max(sums.shape[2:]) == 1:
        return sums
    coarser = functional.adaptive_avg_pool2d(sums, (math.ceil(sums.shape[2] / 4), math.ceil(sums.shape[3] / 4)))
    return sums.add(_resize(_fill_gaps(coarser), sums.shape[2:]), alpha=_FALLOFF)


def _get_grid(shape: torch.Size, sigma: float, cell_size: float) -> tuple[tuple[int, int], tuple[float, float]]:
    """The grid's shape, and the sigma along each of its axes. Pooling and enlarging add a variance of 1/4 cell."""
    if cell_size <= 1:
        return (shape[0], shape[1]), (sigma, sigma)
    rows, columns = (math.ceil(length / cell_size) for length in shape)
    vertical, horizontal = (((sigma * ratio) ** 2 - 0.25) ** 0.5 for ratio in (rows / shape[0], columns / shape[1]))
    return (rows, columns), (vertical, horizontal)


def _convolve(values: torch.Tensor, sigmas: tuple[float, float]) -> torch.Tensor:
    vertical, horizontal = (_create_gaussian(sigma, values.device) for sigma in sigmas)
    rows, columns = (
        _list_mirrored_indexes(*pair, values.device)
        for pair in zip(values.shape[2:], (len(vertical), len(horizontal)), strict=True)
    )
    channels = values[:, :, rows[:, None], columns].transpose(0, 1)
    channels = functional.conv2d(channels, vertical.view(1, 1, -1, 1))
    return functional.conv2d(channels, horizontal.view(1, 1, 1, -1)).transpose(0, 1)


@lru_cache(64)
def _list_mirrored_indexes(length: int, kernel_size: int, device: torch.device) -> torch.Tensor:
    """An axis that is padded with its mirror image, repeatedly if the kernel is longer."""
    return torch.tensor(np.pad(np.arange(length), kernel_size // 2, "symmetric"), device=device)


@lru_cache(64)
def _create_gaussian(sigma: float, device: torch.device) -> torch.Tensor:
    radius = math.ceil(3 * sigma)
    return (-0.5 * (torch.arange(-radius, radius + 1) / max(sigma, 0.1)) ** 2).softmax(0).to(device)


def _resize(values: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    resized: torch.Tensor = functional.interpolate(values, tuple(shape), mode="bilinear")
    return resized


def from_levels(plane: Any) -> torch.Tensor:
    """From (H,W) or (H,W,C) bytes to (1,C,H,W) floats."""
    return torch.atleast_3d(plane).permute(2, 0, 1)[None].float()


def to_levels(values: torch.Tensor) -> torch.Tensor:
    """From (1,C,H,W) floats to (H,W,C) bytes."""
    return values[0].round().clamp(0, 255).byte().permute(1, 2, 0).contiguous()
