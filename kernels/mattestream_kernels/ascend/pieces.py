"""Chooses the form of each job, and cuts the job into pieces that fit a slot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..jobs import Array, Blend, Diagonal, Job, Select, as_bits
from . import forms, limits
from .blocks import split_shape
from .buffers import Region
from .sources import Constant, Source, Weights


@dataclass(eq=False)
class Piece:
    form: forms.Form
    items: int
    sources: tuple[Source | Region, ...]  # one for each of the form's inputs that is not a shared row
    out: Array

    @property
    def has_constant(self) -> bool:
        return isinstance(self.sources[0], Constant)


@dataclass(eq=False)
class DeviceBlend:
    """A uint8 blend whose foreground and float16 weights are already on the device. The arrays are flat."""

    background: Array
    foreground: Region
    weights: Region
    out: Array
    channel_count: int  # values for each weight: 1 or 3
    constant_background: bool


def split_job(job: Job | DeviceBlend, *, has_blend_images: bool) -> Iterator[Piece]:
    match job:
        case _ if job.out.size == 0:
            return iter(())
        case Blend():
            return _split_blend(job, has_blend_images)
        case DeviceBlend():
            return _split_device_blend(job)
        case Select():
            return _split_select(job)
        case Diagonal():
            return _split_diagonal(job)


def _split_blend(job: Blend, has_blend_images: bool) -> Iterator[Piece]:
    background, foreground, mask, out = job.with_channel_axis()
    image_type = out.dtype.name
    if image_type not in ("uint8", "float16"):
        raise TypeError(f"an Ascend card cannot blend {image_type} images; convert them to float16, or use the CPU")
    mask_as_bytes = False
    if (out.shape[-1], mask.shape[-1]) == (3, 1):
        mask_as_bytes = has_blend_images and out.dtype == mask.dtype == np.uint8
        form = forms.create_pixel_blend_form(image_type, "uint8" if mask_as_bytes else "float16")
    else:
        form, mask = forms.create_value_blend_form(image_type), np.broadcast_to(mask, out.shape)
    is_resident = job.constant_background and background.nbytes <= limits.LARGEST_BACKGROUND_BYTES
    for block in _split_pixels(out):
        sources = (
            Constant(background[block], job.background) if is_resident else Source(background[block]),
            Source(foreground[block]),
            Source(mask[block]) if mask_as_bytes else Weights(mask[block], job.full_scale),
        )
        yield Piece(form, mask[block].size, sources, out[block])


def _split_device_blend(job: DeviceBlend) -> Iterator[Piece]:
    channels = job.channel_count
    form = (
        forms.create_pixel_blend_form("uint8", "float16") if channels == 3 else forms.create_value_blend_form("uint8")
    )
    for start in range(0, job.out.size, limits.PIECE_BYTES):
        background, out = (array[start : start + limits.PIECE_BYTES] for array in (job.background, job.out))
        sources = (
            Constant(background, job.background) if job.constant_background else Source(background),
            job.foreground.get_slice(start, out.size),
            job.weights.get_slice(start // channels * 2, out.size // channels * 2),
        )
        yield Piece(form, out.size // channels, sources, out)


def _split_select(job: Select) -> Iterator[Piece]:
    # A short last axis that shares its condition is a pixel's channels. Otherwise each value is a pixel.
    has_channels = job.condition.shape[-1:] in ((), (1,)) and job.out.shape[-1:] in ((2,), (3,), (4,))
    as_pixels = np.s_[None, ...] if has_channels else np.s_[None, ..., None]
    out = as_bits(job.out)[as_pixels]
    condition, x, y = (
        np.broadcast_to(array, job.out.shape)[as_pixels] for array in (job.condition, as_bits(job.x), as_bits(job.y))
    )
    channels = out.shape[-1]
    shared_x, shared_y = (array.tobytes() * channels if array.size == 1 else None for array in (job.x, job.y))
    form = forms.create_select_form(channels * out.itemsize, shared_x, shared_y)
    varying = [condition[..., 0], *(array for array, shared in ((x, shared_x), (y, shared_y)) if not shared)]
    for block in _split_pixels(out):
        yield Piece(form, out[block].size // channels, tuple(Source(array[block]) for array in varying), out[block])


def _split_diagonal(job: Diagonal) -> Iterator[Piece]:
    x, out = as_bits(job.x), as_bits(job.out)
    positions = np.arange(x.shape[-1])
    for block in split_shape(out.shape, limits.PIECE_BYTES // out.itemsize):
        *matrices, rows, columns = block
        vectors = x[(*matrices, columns)]
        form = forms.create_diagonal_form(positions[rows, None] == positions[columns], out.itemsize)
        yield Piece(form, math.prod(vectors.shape[:-1]), (Source(vectors),), out[block])


def _split_pixels(out: Array) -> Iterator[tuple[slice, ...]]:
    return split_shape(out.shape[:-1], limits.PIECE_BYTES // (out.shape[-1] * out.itemsize))
