"""Triton kernels for the work that every frame needs. Each is one launch, because launches cost more than pixels.

A frame is three pointers and three row strides. Rows are dense. Layouts with one plane repeat it.
"""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

GRAY, RGB, YUV = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)
# The interpreter, which runs these on CPU tensors, takes the same time for a block of any size.
BLOCK_SIZE = tl.constexpr(16384 if triton.knobs.runtime.interpret else 256)


def _kernel(function: Callable[..., None]) -> Any:
    """Compiled once, not again for each alignment of a size or a pointer."""
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=names)


@triton.jit
def _to_level(value):
    return tl.minimum(tl.maximum(value + 0.5, 0.0), 255.0).to(tl.uint8)


@triton.jit
def _load_sample(plane, stride, x, y, width, height, step: tl.constexpr):
    """Coordinates outside the plane repeat its edge."""
    x, y = tl.minimum(x, width - 1), tl.minimum(y, height - 1)
    return tl.load(plane + y.to(tl.int64) * stride + x * step).to(tl.float32)


@triton.jit
def _locate_sample(index, scale):
    """The preceding sample for bilinear interpolation, and the weight of the next."""
    position = tl.maximum((index + 0.5) * scale - 0.5, 0.0)
    first = position.to(tl.int32)
    return first, position - first


@triton.jit
def _interpolate(plane, stride, x, y, x_scale, y_scale, width, height, step: tl.constexpr):
    left, x_weight = _locate_sample(x, x_scale)
    top, y_weight = _locate_sample(y, y_scale)
    upper = _load_sample(plane, stride, left, top, width, height, step) * (1 - x_weight)
    upper += _load_sample(plane, stride, left + 1, top, width, height, step) * x_weight
    lower = _load_sample(plane, stride, left, top + 1, width, height, step) * (1 - x_weight)
    lower += _load_sample(plane, stride, left + 1, top + 1, width, height, step) * x_weight
    return upper + (lower - upper) * y_weight


@triton.jit
def _load_pixel(planes, strides, x, y, width, height, layout: tl.constexpr, smooth_chroma: tl.constexpr):
    if layout == RGB:
        first = _load_sample(planes[0], strides[0], x, y, width, height, 3)
        second = _load_sample(planes[0] + 1, strides[0], x, y, width, height, 3)
        third = _load_sample(planes[0] + 2, strides[0], x, y, width, height, 3)
    else:
        first = _load_sample(planes[0], strides[0], x, y, width, height, 1)
        chroma_width, chroma_height = (width + 1) // 2, (height + 1) // 2
        if layout == GRAY:
            second, third = first, first
        elif smooth_chroma:
            second = _interpolate(planes[1], strides[1], x, y, 0.5, 0.5, chroma_width, chroma_height, 1)
            third = _interpolate(planes[2], strides[2], x, y, 0.5, 0.5, chroma_width, chroma_height, 1)
        else:
            second = _load_sample(planes[1], strides[1], x // 2, y // 2, chroma_width, chroma_height, 1)
            third = _load_sample(planes[2], strides[2], x // 2, y // 2, chroma_width, chroma_height, 1)
    return first, second, third


@triton.jit
def _transform_channel(row, first, second, third):
    """`row` points at four numbers of a 3x4 affine matrix."""
    return tl.load(row) * first + tl.load(row + 1) * second + tl.load(row + 2) * third + tl.load(row + 3)


@triton.jit
def _transform_pixel(affine, first, second, third):
    return (
        _transform_channel(affine, first, second, third),
        _transform_channel(affine + 4, first, second, third),
        _transform_channel(affine + 8, first, second, third),
    )


@triton.jit
def _store_rgb(out, x, y, width, red, green, blue, inside):
    pixel = out + (y.to(tl.int64) * width + x) * 3
    tl.store(pixel, _to_level(red), inside)
    tl.store(pixel + 1, _to_level(green), inside)
    tl.store(pixel + 2, _to_level(blue), inside)


@triton.jit
def _get_coordinates(width, height):
    index = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    return index % width, index // width, index < width * height


@_kernel
def convert_pixels(
    plane0, plane1, plane2, stride0, stride1, stride2, out0, out1, out2, affine, width, height,
    layout: tl.constexpr, to_yuv: tl.constexpr, smooth_chroma: tl.constexpr,
):  # fmt: skip
    """Each lane converts a block of 2x2 pixels."""
    planes, strides, chroma_width = (plane0, plane1, plane2), (stride0, stride1, stride2), (width + 1) // 2
    column, row, inside = _get_coordinates(chroma_width, (height + 1) // 2)
    u, v = tl.zeros([BLOCK_SIZE], tl.float32), tl.zeros([BLOCK_SIZE], tl.float32)
    for corner in tl.static_range(4):
        x, y = tl.minimum(2 * column + corner % 2, width - 1), tl.minimum(2 * row + corner // 2, height - 1)
        first, second, third = _load_pixel(planes, strides, x, y, width, height, layout, smooth_chroma)
        first, second, third = _transform_pixel(affine, first, second, third)
        if to_yuv:
            tl.store(out0 + y * width + x, _to_level(first), inside)
            u, v = u + second, v + third
        else:
            _store_rgb(out0, x, y, width, first, second, third, inside)
    if to_yuv:
        tl.store(out1 + row * chroma_width + column, _to_level(u / 4), inside)
        tl.store(out2 + row * chroma_width + column, _to_level(v / 4), inside)


@triton.jit
def _resample(plane, stride, x, y, width, height, out_width, out_height, box_width, box_height, step: tl.constexpr):
    """Bilinear interpolation between the means of boxes, as `imaging.planes.resize` computes by halving."""
    left, x_weight = _locate_sample(x, width / (out_width * box_width))
    top, y_weight = _locate_sample(y, height / (out_height * box_height))
    total = tl.zeros([BLOCK_SIZE], tl.float32)
    for row in range(2 * box_height):
        row_weight = tl.where(row < box_height, 1 - y_weight, y_weight)
        for column in range(2 * box_width):
            sample = _load_sample(plane, stride, left * box_width + column, top * box_height + row, width, height, step)
            total += sample * row_weight * tl.where(column < box_width, 1 - x_weight, x_weight)
    return total / (box_width * box_height)


@_kernel
def resize_to_rgb(
    plane0, plane1, plane2, stride0, stride1, stride2, out, affine, width, height, out_width, out_height,
    box_width: tl.constexpr, box_height: tl.constexpr, layout: tl.constexpr,
):  # fmt: skip
    x, y, inside = _get_coordinates(out_width, out_height)
    if layout == RGB:
        first = _resample(plane0, stride0, x, y, width, height, out_width, out_height, box_width, box_height, 3)
        second = _resample(plane0 + 1, stride0, x, y, width, height, out_width, out_height, box_width, box_height, 3)
        third = _resample(plane0 + 2, stride0, x, y, width, height, out_width, out_height, box_width, box_height, 3)
    else:
        first = _resample(plane0, stride0, x, y, width, height, out_width, out_height, box_width, box_height, 1)
        second, third = first, first
    if layout == YUV:
        columns, rows = (width + 1) // 2, (height + 1) // 2
        half_width: tl.constexpr = (box_width + 1) // 2
        half_height: tl.constexpr = (box_height + 1) // 2
        second = _resample(plane1, stride1, x, y, columns, rows, out_width, out_height, half_width, half_height, 1)
        third = _resample(plane2, stride2, x, y, columns, rows, out_width, out_height, half_width, half_height, 1)
    red, green, blue = _transform_pixel(affine, first, second, third)
    _store_rgb(out, x, y, out_width, red, green, blue, inside)


@triton.jit
def _evaluate_filter(coefficients, channel: tl.constexpr, guide, x, y, x_scale, y_scale, columns, rows):
    gain = _interpolate(coefficients + channel, 8 * columns, x, y, x_scale, y_scale, columns, rows, 8)
    offset = _interpolate(coefficients + channel + 4, 8 * columns, x, y, x_scale, y_scale, columns, rows, 8)
    return gain * guide + offset * 255


@_kernel
def apply_guided_filter(
    plane0, plane1, plane2, stride0, stride1, stride2, coefficients, out, alpha, affine, width, height, columns, rows,
    layout: tl.constexpr,
):  # fmt: skip
    """`coefficients` is (rows, columns, 8): A, then b. Only partly transparent pixels change color."""
    x, y, inside = _get_coordinates(width, height)
    planes, strides = (plane0, plane1, plane2), (stride0, stride1, stride2)
    first, second, third = _load_pixel(planes, strides, x, y, width, height, layout, True)
    red, green, blue = _transform_pixel(affine, first, second, third)
    red, green, blue = _to_level(red).to(tl.float32), _to_level(green).to(tl.float32), _to_level(blue).to(tl.float32)
    x_scale, y_scale = columns / width, rows / height
    level = _to_level(
        _evaluate_filter(coefficients, 3, (red + green + blue) / 3, x, y, x_scale, y_scale, columns, rows)
    )
    tl.store(alpha + y * width + x, level, inside)
    is_soft = (level > 0) & (level < 255)
    if tl.max(is_soft.to(tl.int32), 0) > 0:
        red += tl.where(is_soft, _evaluate_filter(coefficients, 0, red, x, y, x_scale, y_scale, columns, rows), 0.0)
        green += tl.where(is_soft, _evaluate_filter(coefficients, 1, green, x, y, x_scale, y_scale, columns, rows), 0.0)
        blue += tl.where(is_soft, _evaluate_filter(coefficients, 2, blue, x, y, x_scale, y_scale, columns, rows), 0.0)
    _store_rgb(out, x, y, width, red, green, blue, inside)


@triton.jit
def _blend_sample(back, front, out, weight, inside, is_cutout: tl.constexpr):
    if is_cutout:
        weight = tl.where(weight > 0, 255, 0)
    total = tl.load(front, inside).to(tl.int32) * weight + tl.load(back, inside).to(tl.int32) * (255 - weight)
    tl.store(out, ((total + 127) // 255).to(tl.uint8), inside)


@_kernel
def blend_pixels(
    back0, back1, back2, back_stride0, back_stride1, back_stride2,
    front0, front1, front2, front_stride0, front_stride1, front_stride2,
    out0, out1, out2, alpha, alpha_stride, width, height, layout: tl.constexpr, is_cutout: tl.constexpr,
):  # fmt: skip
    """Exactly rounded. With `is_cutout`, any alpha above 0 selects the foreground."""
    channel_count: tl.constexpr = 3 if layout == RGB else 1
    index, y, inside = _get_coordinates(width * channel_count, height)
    weight = _load_sample(alpha, alpha_stride, index // channel_count, y, width, height, 1).to(tl.int32)
    back, front = back0 + y * back_stride0 + index, front0 + y * front_stride0 + index
    _blend_sample(back, front, out0 + y * width * channel_count + index, weight, inside, is_cutout)
    if layout == YUV:
        chroma_width, chroma_height = (width + 1) // 2, (height + 1) // 2
        if tl.program_id(0) * BLOCK_SIZE < chroma_width * chroma_height:
            column, row, is_chroma = _get_coordinates(chroma_width, chroma_height)
            total = tl.full([BLOCK_SIZE], 2, tl.float32)
            for corner in tl.static_range(4):
                total += _load_sample(
                    alpha, alpha_stride, 2 * column + corner % 2, 2 * row + corner // 2, width, height, 1
                )
            mean, offset = total.to(tl.int32) // 4, row * chroma_width + column
            back_u, front_u = back1 + row * back_stride1 + column, front1 + row * front_stride1 + column
            back_v, front_v = back2 + row * back_stride2 + column, front2 + row * front_stride2 + column
            _blend_sample(back_u, front_u, out1 + offset, mean, is_chroma, is_cutout)
            _blend_sample(back_v, front_v, out2 + offset, mean, is_chroma, is_cutout)
