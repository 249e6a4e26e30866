"""Removes the color that a screen casts on the subject, and keeps the brightness."""

import numpy as np

from mattestream_kernels.jit import fast_jit

from ...frame import JPEG, RGB, Frame, Plane
from ...imaging import color
from ...refinement.grids import Floats
from .key import Key


def remove_spill(frame: Frame, key: Key, strength: float) -> None:
    """In place, on dense planes. Colors in the key's wedge of hues move to the wedge's edge; others stay."""
    cast = strength * (np.array(key.rgb) - color.get_affine_transform(RGB, JPEG)[0, :3] @ key.rgb)
    if frame.space.is_yuv:
        axes = key.excess_axes() @ color.get_affine_transform(frame.space, RGB)[:, 1:3]
        cast = color.get_affine_transform(RGB, frame.space)[1:, :3] @ cast
        _despill_chroma(frame.planes[1].ravel(), frame.planes[2].ravel(), np.array([*axes, cast], np.float32))
    else:
        _despill_rgb(frame.planes[0].ravel(), np.array([*key.excess_axes(), cast], np.float32))


@fast_jit
def _despill_chroma(u: Plane, v: Plane, terms: Floats) -> None:
    (along_u, along_v), (across_u, across_v), (cast_u, cast_v) = terms
    neutral = np.float32(128)
    for index in range(u.size):
        blue, red = np.float32(u[index]) - neutral, np.float32(v[index]) - neutral
        excess = max(along_u * blue + along_v * red - abs(across_u * blue + across_v * red), np.float32(0))
        u[index], v[index] = _subtract_level(u[index], excess * cast_u), _subtract_level(v[index], excess * cast_v)


@fast_jit
def _despill_rgb(rgb: Plane, terms: Floats) -> None:
    (along_r, along_g, along_b), (across_r, across_g, across_b), (cast_r, cast_g, cast_b) = terms
    for pixel in range(rgb.size // 3):
        at = 3 * pixel
        r, g, b = np.float32(rgb[at]), np.float32(rgb[at + 1]), np.float32(rgb[at + 2])
        along, across = along_r * r + along_g * g + along_b * b, across_r * r + across_g * g + across_b * b
        excess = max(along - abs(across), np.float32(0))
        rgb[at] = _subtract_level(rgb[at], excess * cast_r)
        rgb[at + 1] = _subtract_level(rgb[at + 1], excess * cast_g)
        rgb[at + 2] = _subtract_level(rgb[at + 2], excess * cast_b)


@fast_jit
def _subtract_level(level: np.uint8, amount: np.float32) -> np.int32:
    return np.int32(min(max(np.float32(level) - amount + np.float32(0.5), np.float32(0)), np.float32(255)))
