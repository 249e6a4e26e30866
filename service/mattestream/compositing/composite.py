"""Stacks the background, the shadow, the subject and the overlay."""

from dataclasses import replace

from ..backends.base import Backend, Layer
from ..errors import NoSubjectError
from ..frame import GRAY, Box, ColorSpace, Frame
from ..imaging.alpha import find_subject_box
from ..imaging.frames import crop_frame
from .backgrounds import Canvas, get_centered_box
from .config import CompositeConfig
from .layout import compute_layout, get_canvas_size
from .mattes import MattedFrame, to_gray_frame
from .placement import Layout, create_shadow_layer, pad_layer, place_frame


def composite_frame(backend: Backend, matte: MattedFrame, config: CompositeConfig, space: ColorSpace) -> Frame:
    """The result is in `space`, or gray for `result=matte`."""
    options, layout = config.options, _get_layout(backend, matte, config, space)
    size = layout.canvas_size
    if options.result == "matte":
        frame = to_gray_frame(matte.alpha)
        return pad_layer(backend, place_frame(backend, frame, layout, GRAY), size) if options.has_layout else frame
    if options.blur and matte.subject is matte.source:  # one conversion serves the subject and the blur
        converted = backend.convert_frame(matte.source, space)
        matte = matte._replace(subject=converted, source=converted)
    subject = replace(matte.subject, alpha=matte.alpha)
    layers = [
        place_frame(backend, subject, layout, space)
        if options.has_layout
        else Layer(backend.convert_frame(subject, space))
    ]
    if options.shadow:
        layers.insert(0, create_shadow_layer(backend, layers[0], layout, options.shadow))
    if config.overlay:
        layers += config.overlay.get_layers(backend, size, space, options.overlay_at)
    background = _get_background(backend, matte, config, layout, space)
    if background is None:
        layers[0] = Layer(pad_layer(backend, layers[0], size))
    return backend.composite_layers(background, layers)


def _get_layout(backend: Backend, matte: MattedFrame, config: CompositeConfig, space: ColorSpace) -> Layout:
    size = matte.source.size
    box: Box | None = Box(0, 0, *size)
    if config.options.crop:
        box = find_subject_box(backend.download_matte(matte.alpha))
    if box is None:
        raise NoSubjectError("crop: the matte is empty, so it has no bounding box. Check the mask, or omit crop.")
    if not config.options.has_layout:
        return Layout(size, box, box, size)
    return compute_layout(config, size, box, get_canvas_size(config, matte.source.dpi), space.is_yuv)


def _get_background(
    backend: Backend, matte: MattedFrame, config: CompositeConfig, layout: Layout, space: ColorSpace
) -> Layer | None:
    options, size = config.options, layout.canvas_size
    if config.background:
        return config.background.get_layer(backend, Canvas(size, space, options.fit, config.output_pixel_aspect))
    if options.color:
        return Layer(backend.get_solid_frame(options.color, size, space), is_constant=True)
    if not options.blur:
        return None
    # Corrected edges hold the subject's color, which a blur would spread into a halo.
    source = backend.convert_frame(matte.source, space)
    if matte.source.alpha is not None:  # the colors of transparent pixels must not show
        black = Layer(backend.get_solid_frame((0, 0, 0), source.size, space), is_constant=True)
        source = backend.composite_layers(black, [Layer(replace(source, alpha=matte.source.alpha))])
    blurred = backend.blur_frame(replace(source, alpha=matte.alpha), options.blur)
    if options.crop and not options.canvas_size:
        blurred = crop_frame(blurred, *layout.source)
    if blurred.size == size:
        return Layer(blurred)
    aspect = blurred.size[0] * config.pixel_aspect / blurred.size[1]
    covering = get_centered_box(blurred.size, size[0] * config.output_pixel_aspect / size[1] / aspect)
    return Layer(backend.resize_frame(crop_frame(blurred, *covering), size))
