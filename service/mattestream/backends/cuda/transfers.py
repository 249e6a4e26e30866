"""Copies frames between the host and a GPU, through pinned memory."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mattestream_kernels.cuda.gpu import Gpu

from ...errors import InvalidInputError
from ...frame import GRAY, RGB, Frame


def is_on_host(frame: Frame) -> bool:
    return all(isinstance(plane, np.ndarray) for plane in _list_planes(frame))


def upload_frame(gpu: Gpu, frame: Frame) -> Frame:
    """All host planes travel in one copy, which the current stream orders before the kernels that follow."""
    planes = _list_planes(frame)
    # A solid color repeats one row, and stays that way on the device.
    sources = {
        index: plane[:1] if plane.strides[0] == 0 else plane
        for index, plane in enumerate(planes)
        if isinstance(plane, np.ndarray)
    }
    if not sources:
        return frame
    with gpu.activate():
        staging = torch.empty(
            sum(source.size for source in sources.values()), dtype=torch.uint8, pin_memory=gpu.is_cuda
        )
        buffer, offset, offsets = staging.numpy(), 0, {}
        for index, source in sources.items():
            np.copyto(buffer[offset : offset + source.size].reshape(source.shape), source)
            offsets[index], offset = offset, offset + source.size
        uploaded = staging.to(gpu.device, non_blocking=True)
        for index, source in sources.items():
            shape = planes[index].shape
            strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
            strides[0] *= len(source) == shape[0]
            planes[index] = uploaded.as_strided(shape, strides, offsets[index])
    return _replace_planes(frame, planes)


def download_frame(gpu: Gpu, frame: Frame) -> Frame:
    """The result's planes are views of pinned memory, which returns to PyTorch's pool when they are freed."""
    if is_on_host(frame):
        return frame
    with gpu.activate():
        planes = [
            plane if isinstance(plane, np.ndarray) else plane.to("cpu", non_blocking=True, copy=True).numpy()
            for plane in _list_planes(frame)
        ]
        wait_for_stream(gpu)
    return _replace_planes(frame, planes)


def import_tensor(gpu: Gpu, tensor: torch.Tensor) -> Frame:
    if tensor.ndim not in (2, 3) or tuple(tensor.shape[2:]) not in ((), (1,), (3,), (4,)) or not tensor.numel():
        raise InvalidInputError(f"The tensor has shape {tuple(tensor.shape)}; expected (H,W), (H,W,3) or (H,W,4).")
    if tensor.dtype not in (torch.uint8, torch.bool) and not tensor.is_floating_point():
        raise InvalidInputError(f"The tensor has type {tensor.dtype}; expected uint8, bool or floats from 0 to 1.")
    with gpu.activate():
        pixels = torch.atleast_3d(tensor.detach()).to(gpu.device)
        if pixels.dtype != torch.uint8:
            pixels = (pixels.float().nan_to_num(0).clamp(0, 1) * 255).round().byte()
        color = copy_plane(pixels[..., :3] if pixels.shape[2] > 1 else pixels[..., 0])
        alpha = copy_plane(pixels[..., 3]) if pixels.shape[2] == 4 else None
        if gpu.is_cuda:  # the caller may be on a stream of its own
            torch.cuda.default_stream().wait_stream(torch.cuda.current_stream())
    return Frame((color,), RGB if color.ndim == 3 else GRAY, alpha)


def export_tensor(gpu: Gpu, frame: Frame, device: torch.device) -> torch.Tensor:
    with gpu.activate():
        planes = _list_planes(frame)
        tensor = (torch.dstack(planes) if len(planes) > 1 else planes[0]).to(device)
        wait_for_stream(gpu)
    return tensor


def copy_plane(plane: Any) -> Any:
    return plane.clone(memory_format=torch.contiguous_format)


def wait_for_stream(gpu: Gpu) -> None:
    """Sleeps, where `Stream.synchronize` would spin on a core."""
    if gpu.is_cuda:
        event: Any = torch.cuda.Event(blocking=True)
        event.record()
        event.synchronize()


def _list_planes(frame: Frame) -> list[Any]:
    return [*frame.planes] if frame.alpha is None else [*frame.planes, frame.alpha]


def _replace_planes(frame: Frame, planes: list[Any]) -> Frame:
    count = len(frame.planes)
    return replace(frame, planes=tuple(planes[:count]), alpha=planes[count] if len(planes) > count else None)
