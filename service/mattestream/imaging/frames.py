"""Conversion and geometry of frames whose planes are host arrays."""

from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from ..frame import GRAY, RGB, ColorSpace, Frame, Plane, Size
from . import color
from .planes import double_plane, get_chroma_size, halve_plane, orient_plane, resize


def unpack_frame(samples: Plane, profile: bytes | None = None) -> Frame:
    """From an (H,W) array, or an (H,W,C) one that is gray or RGB, with or without alpha."""
    channels = samples.shape[2] if samples.ndim == 3 else 1
    alpha = cast(Plane, cv2.extractChannel(samples, channels - 1)) if channels in (2, 4) else None
    if channels < 3:
        return Frame(
            (samples.reshape(*samples.shape[:2], -1)[..., 0] if alpha is None else samples[..., 0].copy(),),
            GRAY,
            alpha,
        )
    rgb = samples if alpha is None else cast(Plane, cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB))
    return Frame((rgb,), ColorSpace("rgb", profile=profile), alpha)


def create_solid_frame(rgb: tuple[int, int, int], size: Size, space: ColorSpace) -> Frame:
    """A plain color. Every row is the same memory."""
    row = resize_frame(convert_frame(Frame((np.full((1, 1, 3), rgb, np.uint8),)), space), (size[0], 1))
    heights = size[1], get_chroma_size(size)[1]
    return map_planes(row, lambda plane, half: np.broadcast_to(plane, (heights[half], *plane.shape[1:])))


def has_transparency(frame: Frame) -> bool:
    return frame.alpha is not None and bool(frame.alpha.min() < 255)


def get_plane_mattes(frame: Frame, matte: Plane) -> tuple[Plane, ...]:
    """A frame-sized matte at the size of each plane."""
    if not frame.space.is_yuv:
        return (matte,)
    half = halve_plane(matte)
    return matte, half, half


def map_planes(frame: Frame, change: Callable[[Plane, bool], Plane]) -> Frame:
    """Apply `change(plane, is_half_size)` to every plane and the alpha."""
    planes = tuple(change(plane, index > 0) for index, plane in enumerate(frame.planes))
    return Frame(planes, frame.space, None if frame.alpha is None else change(frame.alpha, False))


def resize_frame(frame: Frame, size: Size) -> Frame:
    if size == frame.size:
        return frame
    return map_planes(frame, lambda plane, half: resize(plane, get_chroma_size(size) if half else size))


def crop_frame(frame: Frame, x: int, y: int, width: int, height: int) -> Frame:
    """A view. With YUV, an odd corner shifts the color by half a chroma sample."""
    half_width, half_height = get_chroma_size((width, height))
    full_view = np.s_[y : y + height, x : x + width]
    half_view = np.s_[y // 2 : y // 2 + half_height, x // 2 : x // 2 + half_width]
    return map_planes(frame, lambda plane, half: plane[half_view if half else full_view])


def paste_frame(frame: Frame, part: Frame, x: int, y: int) -> Frame:
    """A copy with the colors of `part`, which is in the same space, at (x, y)."""
    copy = map_planes(frame, lambda plane, _: plane.copy())
    for hole, plane in zip(crop_frame(copy, x, y, *part.size).planes, part.planes, strict=True):
        hole[...] = plane
    return copy


def convert_frame(frame: Frame, space: ColorSpace) -> Frame:
    """The same colors in another space."""
    if space == frame.space:
        return frame
    if frame.space == GRAY:
        return _convert_gray(frame, space)
    if (space.matrix, space.profile) == (frame.space.matrix, frame.space.profile):
        planes = (color.change_range(plane, frame.space, space, index) for index, plane in enumerate(frame.planes))
        return Frame(tuple(planes), space, frame.alpha)
    samples, source = _interleave_planes(frame), frame.space
    if source.profile != space.profile:
        samples = color.change_profile(_convert(samples, source, RGB), source.profile, space.profile)
        source = RGB
    samples = _convert(samples, source, space)
    if not space.is_yuv:
        return Frame((samples,), space, frame.alpha)
    y, u, v = cast(tuple[Plane, ...], cv2.split(samples))
    return Frame((y, halve_plane(u), halve_plane(v)), space, frame.alpha)


def to_rgb_array(frame: Frame, size: Size | None = None) -> Plane:
    """Interleaved RGB in the frame's own profile. Shrinking happens first, so a small copy is cheap."""
    return _convert(_interleave_planes(frame, size), frame.space, RGB)


def get_luma(frame: Frame) -> Plane:
    """Luma, from 0 to 255."""
    if frame.space.matrix == "rgb":
        return cast(Plane, cv2.cvtColor(frame.planes[0], cv2.COLOR_RGB2GRAY))
    return color.change_range(frame.planes[0], frame.space, ColorSpace(frame.space.matrix))


def pack_frame(frame: Frame) -> Plane:
    """A gray, RGB or RGBA array, for a frame that is not YUV."""
    if frame.alpha is None:
        return frame.planes[0]
    return cast(Plane, cv2.insertChannel(frame.alpha, cv2.cvtColor(frame.planes[0], cv2.COLOR_RGB2RGBA), 3))


def orient_frame(frame: Frame, orientation: int) -> Frame:
    return frame if orientation == 1 else map_planes(frame, lambda plane, _: orient_plane(plane, orientation))


def _convert_gray(frame: Frame, space: ColorSpace) -> Frame:
    if not space.is_yuv:
        return convert_frame(Frame((cast(Plane, cv2.merge(frame.planes * 3)),), RGB, frame.alpha), space)
    neutral = np.full(get_chroma_size(frame.size)[::-1], 128, np.uint8)
    return convert_frame(Frame((frame.planes[0], neutral, neutral), ColorSpace(space.matrix), frame.alpha), space)


def _interleave_planes(frame: Frame, size: Size | None = None) -> Plane:
    first, *chroma = frame.planes
    if size is None:
        planes = [first, *(double_plane(plane, frame.size) for plane in chroma)]
    else:
        planes = [resize(plane, size) for plane in frame.planes]
    return cast(Plane, cv2.merge(planes)) if chroma else planes[0]


def _convert(samples: Plane, source: ColorSpace, target: ColorSpace) -> Plane:
    if (source.matrix, source.full_range) == (target.matrix, target.full_range):
        return samples
    return cast(Plane, cv2.transform(samples, color.get_affine_transform(source, target)))


def to_color_frame(frame: Frame) -> Frame:
    return convert_frame(frame, RGB) if frame.space == GRAY else frame
