"""The compositing routes: images, videos and streams."""

import asyncio
import io
import sys
import tempfile
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import APIRouter, Request, WebSocket
from fastapi.responses import FileResponse, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from ..engine import Engine
from ..media.sniff import MEDIA_TYPES
from . import openapi
from .form import Form
from .priority import lower_thread_priority
from .service import RequestContext
from .stream import StreamHandler


class _RequestOnlyRoute(APIRoute):
    """For an endpoint that takes the request and returns a response, and so needs no dependency resolution."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(prefix="/v1", route_class=_RequestOnlyRoute)


@router.post("/composite", name="composite", summary="Replace the background of an image", **openapi.COMPOSITE)
async def post_image(request: Request) -> Response:
    engine: Engine = request.app.state.service.engine
    context: RequestContext = request.scope["context"]
    reservation = context.resources.enter_context(engine.admission.admit("stills"))
    form = Form(dict.fromkeys(("image", "mask", "background", "overlay"), engine.settings.max_still_bytes), io.BytesIO)
    options = await form.read(request, engine.settings.client_timeout, partial(reservation.reserve, "body"))
    files = {name: file.read() for name, file in form.files.items()}
    result = await asyncio.wrap_future(engine.submit_image(files, options, reservation))
    timing = ", ".join(f"{stage};dur={seconds * 1000:.2f}" for stage, seconds in result.stage_seconds.items())
    return Response(result.data, media_type=MEDIA_TYPES[result.format], headers={"Server-Timing": timing})


@router.post("/videos", name="videos", summary="Replace the background of a video", **openapi.VIDEOS)
async def post_video(request: Request) -> Response:
    engine: Engine = request.app.state.service.engine
    settings, resources = engine.settings, request.scope["context"].resources
    reservation = resources.enter_context(engine.admission.admit("videos"))

    def create_file() -> BinaryIO:
        file: BinaryIO = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        return file

    limits = dict.fromkeys(("video", "mask", "background"), settings.max_video_bytes)
    form = Form({**limits, "overlay": settings.max_still_bytes}, create_file)
    options = await form.read(request, settings.client_timeout, None)
    output = _create_output_file(resources)
    executor = ThreadPoolExecutor(1, "video", lower_thread_priority)
    resources.callback(executor.shutdown, wait=False)  # joining would block the event loop
    disconnect = asyncio.ensure_future(request.receive())  # after the body, the only message left is a disconnect
    resources.callback(disconnect.cancel)

    def raise_if_disconnected(done: float, total: float) -> None:
        if disconnect.done():
            raise ClientDisconnect

    job = executor.submit(engine.write_video, form.files, options, output, reservation, raise_if_disconnected)
    output_format = await asyncio.wrap_future(job)
    return FileResponse(output, media_type=MEDIA_TYPES[output_format], filename=f"result.{output_format}")


@router.websocket("/stream")
async def open_stream(socket: WebSocket) -> None:
    await StreamHandler(socket, socket.app.state.service, socket.scope["context"]).run()


def _create_output_file(resources: ExitStack) -> Path:
    """On Linux the file has no directory entry, so a killed server leaves no footage on disk."""
    if sys.platform == "linux":
        # The MP4 muxer reopens its output by path, to move the index to the start.
        return Path(f"/proc/self/fd/{resources.enter_context(tempfile.TemporaryFile()).fileno()}")
    return Path(resources.enter_context(tempfile.NamedTemporaryFile(prefix="mattestream-")).name)
