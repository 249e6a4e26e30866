"""Background images and videos, fitted to a frame."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..backends.base import Backend, Layer
from ..frame import ColorSpace, Frame, Size
from ..imaging.frames import convert_frame, create_solid_frame, crop_frame, paste_frame, resize_frame
from ..imaging.planes import premultiply
from ..media.images.decoded import PixelFormat
from ..options import Fit
from .cache import CachedImage


class Canvas(NamedTuple):
    size: Size
    space: ColorSpace
    fit: Fit
    pixel_aspect: float


class Background(Protocol):
    def get_layer(self, backend: Backend, canvas: Canvas) -> Layer: ...

    def get_size(self) -> Size:
        """In square pixels."""


class ImageBackground(CachedImage):
    def get_layer(self, backend: Backend, canvas: Canvas) -> Layer:
        pixel_format: PixelFormat = "yuv" if canvas.space.is_yuv else "rgb"
        frame = self.get_variant(backend, canvas, pixel_format, lambda image: fit_background(image, canvas))
        return Layer(frame, is_constant=True)


class VideoBackground:
    """One frame of a background video, which may be behind several frames of the subject."""

    def __init__(self, get_frame: Callable[[], Frame], pixel_aspect: float) -> None:
        self._get_frame, self._pixel_aspect = get_frame, pixel_aspect
        self._layers: dict[Backend, Layer] = {}

    def get_size(self) -> Size:
        width, height = self._get_frame().size
        return max(round(width * self._pixel_aspect), 1), height

    def get_layer(self, backend: Backend, canvas: Canvas) -> Layer:
        if backend not in self._layers:
            canvas = canvas._replace(pixel_aspect=canvas.pixel_aspect / self._pixel_aspect)
            self._layers[backend] = Layer(backend.upload_frame(fit_background(self._get_frame(), canvas)))
        return self._layers[backend]


def fit_background(image: Frame, canvas: Canvas) -> Frame:
    """The result is black wherever `image` is transparent or does not cover the canvas."""
    if image.alpha is not None:
        rgb = convert_frame(image, ColorSpace("rgb", profile=image.space.profile))
        image = Frame((premultiply(rgb.planes[0], image.alpha),), rgb.space)
    (width, height), (canvas_width, canvas_height) = image.size, canvas.size
    relative_aspect = (width / height) / (canvas_width * canvas.pixel_aspect / canvas_height)
    if canvas.fit == "cover":
        image = crop_frame(image, *get_centered_box(image.size, 1 / relative_aspect))
    if canvas.fit != "contain":
        return convert_frame(resize_frame(image, canvas.size), canvas.space)
    x, y, width, height = get_centered_box(canvas.size, relative_aspect)
    inner = convert_frame(resize_frame(image, (width, height)), canvas.space)
    return paste_frame(create_solid_frame((0, 0, 0), canvas.size, canvas.space), inner, x, y)


def get_centered_box(size: Size, relative_aspect: float) -> tuple[int, int, int, int]:
    """The largest box inside `size` whose aspect ratio is `relative_aspect` times that of `size`."""
    width = max(round(size[0] * min(relative_aspect, 1)), 1)
    height = max(round(size[1] / max(relative_aspect, 1)), 1)
    return (size[0] - width) // 2, (size[1] - height) // 2, width, height
