"""Crops, resamples and positions frames as layers of a canvas, and creates their shadows."""

import math
from dataclasses import replace
from typing import NamedTuple

from ..backends.base import Backend, Layer, MatteRefinement
from ..frame import GRAY, JPEG, Box, ColorSpace, Frame, Size
from ..imaging.frames import crop_frame

# As fractions of the geometric mean of the drawn subject's sides.
_SHADOW_SIGMA, _SHADOW_OFFSET = 0.02, 0.025


class Layout(NamedTuple):
    canvas_size: Size
    source: Box  # the part of the frame that is drawn
    target: Box  # where that is drawn; it may extend past the canvas
    subject_size: Size  # the drawn size of the whole foreground, visible or not


def place_frame(backend: Backend, frame: Frame, layout: Layout, space: ColorSpace) -> Layer:
    x, y, width, height = layout.source
    # Only the drawn part is converted. It is cut on even pixels first, which keeps its chroma aligned.
    left, top = x % 2, y % 2
    region = backend.convert_frame(crop_frame(frame, x - left, y - top, width + left, height + top), space)
    region = backend.resize_frame(crop_frame(region, left, top, width, height), layout.target.size)
    (layer,) = clip_layer(region, layout.target[:2], layout.canvas_size)
    return layer


def clip_layer(frame: Frame, position: tuple[int, int], canvas_size: Size) -> list[Layer]:
    """The part of `frame` that is inside the canvas, if there is one."""
    box = Box(*position, *frame.size).clip(canvas_size)
    if not all(box.size):
        return []
    return [Layer(crop_frame(frame, box.x - position[0], box.y - position[1], *box.size), (box.x, box.y))]


def pad_layer(backend: Backend, layer: Layer, size: Size) -> Frame:
    """A frame of `size` that is black around `layer`, and transparent there if the layer has alpha."""
    frame = layer.frame
    if frame.size == size:
        return frame
    is_gray = frame.space == GRAY
    black = create_solid_matte(backend, 0, size) if is_gray else backend.get_solid_frame((0, 0, 0), size, frame.space)
    padded = backend.composite_layers(Layer(black), [Layer(replace(frame, alpha=None), layer.position)])
    if frame.alpha is None:
        return padded
    return replace(padded, alpha=pad_layer(backend, Layer(Frame((frame.alpha,), GRAY), layer.position), size).planes[0])


def create_shadow_layer(backend: Backend, subject: Layer, layout: Layout, opacity: float) -> Layer:
    assert subject.frame.alpha is not None
    reference = math.sqrt(max(math.prod(map(min, layout.subject_size, layout.canvas_size)), 1))
    sigma, offset = reference * _SHADOW_SIGMA, round(reference * _SHADOW_OFFSET)
    radius = 2 * math.ceil(1.5 * sigma)  # three sigmas, and even for subsampled chroma
    (x, y), (width, height) = subject.position, subject.frame.size
    box = Box(x - radius, y - radius, width + 2 * radius, height + 2 * radius + offset).clip(layout.canvas_size)
    shifted = clip_layer(Frame((subject.frame.alpha,), GRAY), (x - box.x, y - box.y + offset), box.size)
    matte = pad_layer(backend, shifted[0], box.size) if shifted else create_solid_matte(backend, 0, box.size)
    matte = backend.refine_matte(matte, MatteRefinement(feather=sigma))
    matte = backend.multiply_mattes(matte, create_solid_matte(backend, round(opacity * 255), box.size))
    black = backend.get_solid_frame((0, 0, 0), box.size, subject.frame.space)
    return Layer(replace(black, alpha=matte.planes[0]), (box.x, box.y))


def create_solid_matte(backend: Backend, level: int, size: Size) -> Frame:
    return Frame(backend.get_solid_frame((level, level, level), size, JPEG).planes[:1], GRAY)
