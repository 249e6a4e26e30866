"""Compares a network on the chip with the same network on the CPU."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from ...frame import JPEG, RGB, Frame, Plane, Size
from ...imaging.frames import convert_frame
from ..base import Backend, Layer, Model

MAX_MEAN_ERROR = 0.01  # the mean absolute difference, on a scale of 0-1

# A head and shoulders: the center and the radii as fractions of the frame, and the color.
_ELLIPSES = (
    ((0.5, 1.05), (0.36, 0.4), (217, 72, 43)),
    ((0.5, 0.63), (0.07, 0.1), (201, 141, 102)),
    ((0.5, 0.36), (0.19, 0.19), (51, 36, 28)),
    ((0.5, 0.44), (0.16, 0.18), (224, 166, 126)),
    ((0.44, 0.42), (0.015, 0.017), (51, 36, 28)),
    ((0.56, 0.42), (0.015, 0.017), (51, 36, 28)),
    ((0.5, 0.52), (0.045, 0.014), (168, 80, 60)),
)


def verify_model(backend: Backend, model: Model, reference: Model, sizes: Sequence[Size]) -> None:
    """Raises `ValueError` if an output differs at one of `sizes`."""
    for size in sizes:
        outputs = zip(_run_model(backend, model, size), _run_model(backend.host, reference, size), strict=True)
        for actual, expected in outputs:
            if (error := cv2.absdiff(actual, expected).mean() / 255) > MAX_MEAN_ERROR:
                raise ValueError(
                    f"it failed its self-test at {size[0]}x{size[1]}: the mean absolute difference from the CPU is "
                    f"{error:.3f}; the maximum is {MAX_MEAN_ERROR}"
                )


def _run_model(backend: Backend, model: Model, size: Size) -> Iterator[Plane]:
    image = _draw_person(size)
    if model.spec.output != "coefficients":
        yield model.predict_mattes([image], [None])[0][0]
        return
    state = None
    for space in (RGB, JPEG):  # both guided filters, and the second frame uses the state
        frame = convert_frame(image, space)
        (prediction,), (state,) = model.predict_mattes([backend.convert_frame(frame, RGB, size)], [state])
        subject = backend.convert_frame(backend.upsample_matte(frame, prediction), space)
        yield from backend.composite_layers(
            Layer(backend.get_solid_frame((0, 0, 255), size, space)), [Layer(subject)]
        ).planes
        assert subject.alpha is not None
        yield backend.download_matte(subject.alpha)


def _draw_person(size: Size) -> Frame:
    (width, height), unit = size, min(size)
    pixels = np.full((height, width, 3), (196, 204, 210), np.uint8)
    for (x, y), (x_radius, y_radius), color in _ELLIPSES:
        center = round(width / 2 + (x - 0.5) * unit), round(height - (1 - y) * unit)
        cv2.ellipse(pixels, center, (round(x_radius * unit), round(y_radius * unit)), 0, 0, 360, color, -1, cv2.LINE_AA)
    return Frame((pixels,))
