"""Allocates the outputs of the Triton kernels, and launches them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from ...frame import GRAY, RGB, ColorSpace, Frame, Size
from ...imaging import color
from ...imaging.planes import get_chroma_size
from . import kernels


def convert_frame(frame: Frame, space: ColorSpace) -> Frame:
    """To RGB or YUV, with no change of profile."""
    planes, (width, height) = _allocate_planes(frame, space), frame.size
    _bind_launch(kernels.convert_pixels, *get_chroma_size(frame.size))(
        *_describe_planes(frame), *_repeat_to_three(planes), _get_affine(frame, space), width, height,
        _get_layout(frame.space), space.is_yuv, frame.space.matrix != space.matrix,
    )  # fmt: skip
    return Frame(planes, space, frame.alpha)


def resize_to_rgb(frame: Frame, size: Size) -> Frame:
    out = _allocate_plane(frame, size[1], size[0], 3)
    box = (1 << max((length // target).bit_length() - 1, 0) for length, target in zip(frame.size, size, strict=True))
    _bind_launch(kernels.resize_to_rgb, *size)(
        *_describe_planes(frame), out, _get_affine(frame, RGB), *frame.size, *size, *box, _get_layout(frame.space)
    )
    return Frame((out,))


def apply_guided_filter(frame: Frame, coefficients: torch.Tensor) -> Frame:
    """`coefficients` is (H,W,8)."""
    (width, height), (rows, columns, _) = frame.size, coefficients.shape
    rgb, alpha = _allocate_plane(frame, height, width, 3), _allocate_plane(frame, height, width)
    _bind_launch(kernels.apply_guided_filter, width, height)(
        *_describe_planes(frame), coefficients, rgb, alpha, _get_affine(frame, RGB), width, height, columns, rows,
        _get_layout(frame.space),
    )  # fmt: skip
    return Frame((rgb,), ColorSpace("rgb", profile=frame.space.profile), alpha)


def blend_frames(background: Frame, foreground: Frame, alpha: Any, is_cutout: bool = False) -> Frame:
    planes, (width, height) = _allocate_planes(foreground, foreground.space), foreground.size
    _bind_launch(kernels.blend_pixels, planes[0].numel(), 1)(
        *_describe_planes(background), *_describe_planes(foreground), *_repeat_to_three(planes),
        alpha, alpha.stride(0), width, height, _get_layout(foreground.space), is_cutout,
    )  # fmt: skip
    return Frame(planes, foreground.space)


def _allocate_plane(like: Frame, *shape: int) -> Any:
    plane: Any = like.planes[0]
    return plane.new_empty(shape)


def _allocate_planes(like: Frame, space: ColorSpace) -> tuple[Any, ...]:
    shape = like.size[::-1]
    if space.is_yuv:
        return _allocate_plane(like, *shape), *_allocate_plane(like, 2, *get_chroma_size(like.size)[::-1]).unbind()
    return (_allocate_plane(like, *shape) if space == GRAY else _allocate_plane(like, *shape, 3),)


def _repeat_to_three(planes: tuple[Any, ...]) -> tuple[Any, ...]:
    return planes * (3 // len(planes))


def _describe_planes(frame: Frame) -> tuple[Any, ...]:
    planes = _repeat_to_three(frame.planes)
    return *planes, *(plane.stride(0) for plane in planes)


def _get_layout(space: ColorSpace) -> int:
    return int((kernels.YUV if space.is_yuv else kernels.GRAY if space == GRAY else kernels.RGB).value)


def _bind_launch(kernel: Any, width: int, height: int) -> Callable[..., object]:
    """A launch with one lane for each element."""
    return partial(kernel[-(-width * height // kernels.BLOCK_SIZE.value),], enable_fp_fusion=True)


def _get_affine(frame: Frame, target: ColorSpace) -> torch.Tensor:
    plane: Any = frame.planes[0]
    source = frame.space
    return _upload_affine(
        ColorSpace(source.matrix, source.full_range), ColorSpace(target.matrix, target.full_range), plane.device
    )


@cache
def _upload_affine(source: ColorSpace, target: ColorSpace, device: torch.device) -> torch.Tensor:
    return torch.tensor(color.get_affine_transform(source, target), dtype=torch.float32, device=device)
