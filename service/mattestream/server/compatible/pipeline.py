"""Runs one image through a session, with the route's own decoding and encoding on the session's threads."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...admission import Reservation
from ...backends.base import Backend, Layer
from ...compositing.config import CompositeConfig
from ...compositing.placement import create_solid_matte
from ...engine import Engine
from ...frame import Frame
from ...media.images import decode_image
from ...media.target import RGBA_FILE
from ...session import FrameAdapter, FrameContext, FrameInput, Session

Rgba = tuple[int, int, int, int]

_BYTES_PER_PIXEL = 28  # the image, its matte, the cutout, the result and the encoder's copies


@dataclass
class _CallbackAdapter[Result](FrameAdapter[Result]):
    read: Callable[[], Frame]
    write: Callable[[Backend, Frame], Result]

    async def read_frame(self, context: FrameContext) -> FrameInput:
        frame = self.read()
        return FrameInput(frame, None, RGBA_FILE.get_space(frame))

    async def write_frame(self, result: Frame, context: FrameContext) -> Result:
        return self.write(context.backend, result)


async def process_image[Result](
    engine: Engine, config: CompositeConfig, read: Callable[[], Frame], write: Callable[[Backend, Frame], Result]
) -> tuple[Result, str | None]:
    """The result of `write`, and the name of the matte source that found the subject."""
    session = Session(engine, config, "image")
    future = session.submit_frame(_CallbackAdapter(read, write))
    session.close(wait=False)
    return await asyncio.wrap_future(future), session.source_name


def decode_upload(engine: Engine, reservation: Reservation, field: str, data: bytes) -> Frame:
    return decode_image(data, engine.create_image_limits(field, reservation, _BYTES_PER_PIXEL)).frame


def add_backdrop(backend: Backend, frame: Frame, color: Rgba | None) -> Frame:
    """Draw a cutout over a color that, unlike the `color` option, may be translucent."""
    if not color or not color[3] or frame.alpha is None:
        return frame
    solid = backend.get_solid_frame(color[:3], frame.size, frame.space)
    if color[3] == 255:
        result = backend.composite_layers(Layer(solid, is_constant=True), [Layer(frame)])
    else:
        translucent = replace(solid, alpha=create_solid_matte(backend, color[3], frame.size).planes[0])
        result = backend.composite_layers(None, [Layer(translucent), Layer(frame)])
    return replace(result, dpi=frame.dpi)


def encode_frame(backend: Backend, frame: Frame, format_name: str) -> bytes:
    return backend.create_encoder(format_name).encode(frame, 90, True).data
