"""Computes the canvas, and where the foreground goes on it. No pixel is touched here."""

import math

from ..errors import InvalidOptionError
from ..frame import Box, Size
from ..layout_values import UNITS_PER_INCH, Margin
from .config import CompositeConfig
from .placement import Layout


def compute_layout(
    config: CompositeConfig, frame_size: Size, subject: Box, canvas_size: Size | None, is_subsampled: bool
) -> Layout:
    """`subject` is the bounding box or the whole frame. With subsampled chroma, boxes start on even pixels."""
    options, padded = config.options, _add_margin(subject, config.options.margin)
    canvas_size = canvas_size or padded.size
    config.canvas_limits.check_size(*canvas_size)
    aspect = config.pixel_aspect / config.output_pixel_aspect
    select_zoom = max if options.foreground_fit == "cover" else min
    zoom = select_zoom(canvas_size[0] / (padded.width * aspect), canvas_size[1] / padded.height) * options.scale
    zooms, alignment = (zoom * aspect, zoom), 2 if is_subsampled else 1
    spans = [
        _place_span(padded[axis::2], frame_size[axis], canvas_size[axis], zooms[axis], position, alignment)
        for axis, position in enumerate(options.position)
    ]
    source, target = (Box(x, y, width, height) for (x, width), (y, height) in zip(*spans, strict=True))
    if target.width * target.height > 2 * math.prod(canvas_size):  # a few pixels, enlarged far past the canvas
        config.canvas_limits.check_size(*target.size)
    return Layout(canvas_size, source, target, (round(subject.width * zooms[0]), round(subject.height * zooms[1])))


def get_canvas_size(config: CompositeConfig, dpi: tuple[float, float] | None) -> Size | None:
    """`canvas_size` in pixels. `dpi` is the input's."""
    size = config.options.canvas_size
    if size is None:
        return None
    if size == "background":
        if not config.background:
            raise InvalidOptionError("canvas_size: background needs a background file. Supply one, or use WxH.")
        return config.background.get_size()
    if size.unit == "px":
        return int(size.width), int(size.height)
    if not (dpi := config.options.get_dpi(dpi)):
        raise InvalidOptionError(f"canvas_size: {size} needs dpi, because the input declares no density.")
    width, height = (side / UNITS_PER_INCH[size.unit] for side in size[:2])
    return max(round(width * dpi[0]), 1), max(round(height * dpi[1]), 1)


def _add_margin(box: Box, margin: Margin | None) -> Box:
    if margin is None:
        return box
    top, right, bottom, left = (length.to_pixels(side) for length, side in zip(margin, box.size[::-1] * 2, strict=True))
    return Box(box.x - left, box.y - top, box.width + left + right, box.height + top + bottom)


def _place_span(
    span: tuple[int, ...], frame_length: int, canvas_length: int, zoom: float, percentage: float, alignment: int
) -> tuple[tuple[int, int], tuple[int, int]]:
    """On one axis, the start and length of the visible source pixels, and of their target."""
    start, length = span
    zoomed_length = max(round(length * zoom), 1)
    offset, zoom = round((canvas_length - zoomed_length) * percentage / 100), zoomed_length / length
    first = max(start, 0, start + math.floor(-offset / zoom))
    stop = min(start + length, frame_length, start + math.ceil((canvas_length - offset) / zoom))
    if stop <= first:
        raise InvalidOptionError("scale: with this margin and position, the subject lies outside the canvas.")
    first -= first % alignment
    target_start, target_stop = (offset + round((index - start) * zoom) for index in (first, stop))
    target_start = min(target_start, canvas_length - 1)
    target_stop = max(target_stop, target_start + 1, 1)
    aligned_start = target_start - target_start % alignment
    if zoom == 1:  # it moves instead of stretching, so it is not resampled
        return (first, stop - first), (aligned_start, stop - first)
    return (first, stop - first), (aligned_start, target_stop + target_stop % alignment - aligned_start)
