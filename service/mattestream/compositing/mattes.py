"""Applies the options that shape a matte: `invert`, `threshold`, `dilate`, `feather` and `roi`, in that order."""

import math
from dataclasses import replace
from typing import NamedTuple

from ..backends.base import Backend, Layer, MatteRefinement
from ..errors import InvalidOptionError
from ..frame import GRAY, Frame, Plane
from ..imaging.frames import crop_frame
from .config import CompositeConfig
from .placement import create_solid_matte

# The black of a lossy or predicted mask is not exactly 0, and must not keep the real background in a cut-out.
_NOISE_FLOOR = 3


class MattedFrame(NamedTuple):
    """On one device."""

    alpha: Plane
    subject: Frame  # `source` itself, or a copy with the background's color removed from soft edges
    source: Frame


def shape_matte(backend: Backend, matte: MattedFrame, config: CompositeConfig) -> MattedFrame:
    options, source = config.options, matte.source
    alpha, is_input_alpha = to_gray_frame(matte.alpha), matte.alpha is source.alpha
    if options.invert:
        matte = matte._replace(subject=source)
    if options.invert or options.threshold is not None or options.dilate or options.feather:
        threshold = None if options.threshold is None else max(math.ceil(options.threshold * 255), 1)
        alpha = backend.refine_matte(
            alpha, MatteRefinement(options.invert, threshold, options.feather, dilate=options.dilate)
        )
    is_unchanged = is_input_alpha and alpha.planes[0] is matte.alpha
    # What is transparent in the input stays hidden. A matte as the result shows no color, so it may grow there.
    if source.alpha is not None and not is_unchanged and not (is_input_alpha and options.result == "matte"):
        visibility = to_gray_frame(source.alpha)
        if is_input_alpha:  # multiplying alpha by itself would square it
            visibility = backend.refine_matte(visibility, MatteRefinement(threshold=1))
        alpha = backend.multiply_mattes(alpha, visibility)
    if config.is_transparent and not is_unchanged:
        alpha = backend.refine_matte(alpha, MatteRefinement(floor=_NOISE_FLOOR))
    matte = matte._replace(alpha=alpha.planes[0])
    return _apply_roi(backend, matte, options.roi) if options.roi else matte


def to_gray_frame(plane: Plane) -> Frame:
    return Frame((plane,), GRAY)


def _apply_roi(backend: Backend, matte: MattedFrame, roi: tuple[int, int, int, int]) -> MattedFrame:
    """Outside `roi`, the input keeps its own colors and alpha."""
    (x, y, width, height), source = roi, matte.source
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, source.size[0]), min(y + height, source.size[1])
    if left >= right or top >= bottom:
        raise InvalidOptionError(
            f"roi: {x},{y},{width},{height} lies outside the {source.size[0]}x{source.size[1]} frame. Move it inside."
        )

    def paste_region(inside: Frame, outside: Frame) -> Frame:
        region = crop_frame(replace(inside, alpha=None), left, top, right - left, bottom - top)
        return backend.composite_layers(Layer(replace(outside, alpha=None)), [Layer(region, (left, top))])

    opaque = create_solid_matte(backend, 255, source.size).planes[0]
    alpha = paste_region(to_gray_frame(matte.alpha), to_gray_frame(opaque if source.alpha is None else source.alpha))
    if matte.subject is not source:
        matte = matte._replace(subject=paste_region(matte.subject, backend.convert_frame(source, matte.subject.space)))
    return matte._replace(alpha=alpha.planes[0])
