"""Creates a session's background and overlay from files or decoded frames, and the limits of its canvas."""

from ..admission import Reservation
from ..compositing.backgrounds import ImageBackground
from ..compositing.overlay import Overlay
from ..frame import Frame
from ..media.limits import DecodeLimits
from ..runtime import Runtime

_OVERLAY_BYTES_PER_PIXEL = 12
_CANVAS_BYTES_PER_PIXEL = 24  # the resampled subject, its shadow, the background, the result and the encoder's copies


def create_canvas_limits(runtime: Runtime, reservation: Reservation) -> DecodeLimits:
    return runtime.create_image_limits("canvas_size", reservation, _CANVAS_BYTES_PER_PIXEL)


def create_background(
    runtime: Runtime, source: bytes | Frame | None, reservation: Reservation
) -> ImageBackground | None:
    if source is None:
        return None
    return ImageBackground(source, runtime.cache, runtime.create_image_limits("background", reservation))


def create_overlay(runtime: Runtime, source: bytes | Frame | None, reservation: Reservation) -> Overlay | None:
    if source is None:
        return None
    return Overlay(source, runtime.cache, runtime.create_image_limits("overlay", reservation, _OVERLAY_BYTES_PER_PIXEL))
