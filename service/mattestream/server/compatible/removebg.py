"""`POST /v1.0/removebg` and `GET /v1.0/account`, as served by remove.bg.

The layout fields are relative to the subject's bounding box, so one pass finds the cutout and a second one places it.
"""

import asyncio
import base64
import io
import math
import re
import time
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fastapi import APIRouter, Request
from starlette.responses import JSONResponse, Response

from ...adapters.layers import create_background, create_canvas_limits
from ...admission import Reservation
from ...backends.base import Backend, Layer
from ...compositing.config import CompositeConfig
from ...compositing.placement import create_solid_matte, pad_layer
from ...engine import Engine
from ...errors import CapacityError, InvalidInputError, NoSubjectError, Problem, UnauthorizedError
from ...frame import GRAY, Box, Frame, Size
from ...imaging.alpha import find_subject_box
from ...imaging.frames import crop_frame, has_transparency
from ...media.sniff import MEDIA_TYPES
from ...options import Options, parse_model
from ..form import Form
from ..problems import get_problem_headers
from .pipeline import add_backdrop, decode_upload, encode_frame, process_image
from .removebg_fields import MEGAPIXELS_BY_SIZE, Fields, parse_fields

_FOREGROUND_NAMES = ("left", "top", "width", "height")
RESPONSE_HEADERS = ["X-Width", "X-Height", "X-Type", "X-Credits-Charged"]
RESPONSE_HEADERS += [f"X-Foreground-{name.title()}" for name in _FOREGROUND_NAMES]
# Nothing is charged or rate limited, but clients stop when these reach 0.
_QUOTA = 1_000_000
_ERROR_CODES = {
    "too_large": "file_too_large",
    "unsupported_format": "invalid_file_type",
    "damaged_input": "failed_to_read_image",
    "no_subject": "unknown_foreground",
}

router = APIRouter(prefix="/v1.0", include_in_schema=False)


class _Result(NamedTuple):
    data: bytes
    media_type: str
    size: Size


@router.post("/removebg")
async def post_removebg_image(request: Request) -> Response:
    engine: Engine = request.app.state.service.engine
    reservation = request.scope["context"].resources.enter_context(engine.admission.admit("stills"))
    files, values = await _read_request(request, engine, reservation)
    fields, shadows = parse_fields(values)
    if fields.bg_color and "bg_image_file" in files:
        raise InvalidInputError("Give at most one of bg_color and bg_image_file.", code="multiple_bg_sources")

    cutout, subject, source_name = await _find_cutout(engine, reservation, files["image_file"], fields)
    subject_type = fields.type if fields.type != "auto" else "person" if source_name == "person" else "other"
    options = {"matte": "alpha", "shadow": shadows[subject_type], **fields.get_layout_options(cutout.size, subject)}
    config = CompositeConfig(
        parse_model(Options, options | {"result": "matte" if fields.channels == "alpha" else "composite"}),
        create_background(engine, files.get("bg_image_file"), reservation),
        canvas_limits=create_canvas_limits(engine, reservation),
    )
    result, _ = await process_image(engine, config, lambda: cutout, partial(_encode_result, fields))

    headers = _create_headers(result.size, subject)
    if fields.type_level != "none":
        is_coarse = fields.type_level == "1" and subject_type in ("graphic", "transportation")
        headers["X-Type"] = "other" if is_coarse else subject_type.replace("graphic", "graphics")
    if "application/json" not in request.headers.get("accept", "").partition(",")[0]:
        return Response(result.data, media_type=result.media_type, headers=headers)
    foreground = {f"foreground_{name}": value for name, value in zip(_FOREGROUND_NAMES, subject, strict=True)}
    return await asyncio.to_thread(
        lambda: JSONResponse(
            {"data": {"result_b64": base64.b64encode(result.data).decode(), **foreground}}, 200, headers
        )
    )


@router.get("/account")
async def get_removebg_account() -> Response:
    balance = {"total": _QUOTA, "subscription": _QUOTA, "payg": 0, "enterprise": 0}
    return JSONResponse({"data": {"attributes": {"credits": balance, "api": {"free_calls": _QUOTA, "sizes": "all"}}}})


def create_error_response(problem: Problem) -> Response:
    status, code = 400 if problem.status in (413, 415, 422) else problem.status, problem.code
    if isinstance(problem, UnauthorizedError):
        status, code = 403, "auth_failed"
    elif isinstance(problem, CapacityError):  # clients retry a 429
        status, code = 429, "rate_limit_exceeded"
    elif code == "too_large" and "pixels" in problem.detail:
        code = "resolution_too_high"
    error = {"title": problem.detail, "code": _ERROR_CODES.get(code, code)}  # most clients show only the title
    return JSONResponse({"errors": [error]}, status, get_problem_headers(problem))


async def _read_request(
    request: Request, engine: Engine, reservation: Reservation
) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files, which include `image_file`, and the other fields."""
    max_bytes = engine.settings.max_still_bytes
    form = Form({"image_file": max_bytes, "image_file_b64": max_bytes * 4 // 3 + 4, "bg_image_file": max_bytes})
    # A text body is held as bytes, as parsed values and as the decoded file.
    values = await form.read_any_body(
        request, engine.settings.client_timeout, lambda size: reservation.reserve("body", 4 * size)
    )
    files = {name: file.read() for name, file in form.files.items()}
    sources = {"image_file", "image_file_b64", "image_url"} & {*files, *values}
    if len(sources) != 1:
        code = "multiple_sources" if sources else "missing_source"
        raise InvalidInputError("Give exactly one of image_file and image_file_b64.", code=code)
    for name, code in (("image", "failed_image_download"), ("bg_image", "failed_bg_download")):
        if f"{name}_url" in values:
            raise InvalidInputError(f"{name}_url: this server does not fetch URLs. Upload {name}_file.", code=code)
    if "image_file_b64" in files:
        files["image_file"] = await asyncio.to_thread(_decode_base64, files.pop("image_file_b64"))
    return files, values


def _decode_base64(text: bytes) -> bytes:
    try:
        return base64.b64decode(re.sub(rb"^data:[^,]{0,100},", b"", text) + b"==", altchars=b"-_")
    except ValueError:
        raise InvalidInputError("image_file_b64: the value is not base64.", code="failed_to_read_image") from None


async def _find_cutout(
    engine: Engine, reservation: Reservation, data: bytes, fields: Fields
) -> tuple[Frame, Box, str | None]:
    """The cutout at the requested size, its subject's bounding box, and the name of the matte source."""
    size, position = (0, 0), (0, 0)

    def read_region() -> Frame:
        nonlocal size, position
        frame = decode_upload(engine, reservation, "image_file", data)
        zoom = min(math.sqrt(MEGAPIXELS_BY_SIZE[fields.size] * 1e6 / math.prod(frame.size)), 1)
        region = fields.get_region(frame.size)
        width, height, region_width, region_height = (max(round(side * zoom), 1) for side in frame.size + region.size)
        size = width, height
        position = (
            min(round(region.x * zoom), width - region_width),
            min(round(region.y * zoom), height - region_height),
        )
        resized = engine.cpu.resize_frame(crop_frame(frame, *region), (region_width, region_height))
        return replace(resized, dpi=frame.dpi)

    def pad_region(backend: Backend, frame: Frame) -> tuple[Frame, Box]:
        cutout = replace(backend.download_frame(pad_layer(backend, Layer(frame, position), size)), dpi=frame.dpi)
        if cutout.alpha is None or not (subject := find_subject_box(cutout.alpha)):
            raise NoSubjectError("image_file: no subject was found.")
        return cutout, subject

    config = CompositeConfig(parse_model(Options, {"matte": fields.matte}))
    (cutout, subject), source_name = await process_image(engine, config, read_region, pad_region)
    return cutout, subject, source_name


def _encode_result(fields: Fields, backend: Backend, frame: Frame) -> _Result:
    frame, name = add_backdrop(backend, frame, fields.bg_color), fields.format.replace("jpg", "jpeg")
    if name == "zip":
        alpha = create_solid_matte(backend, 255, frame.size) if frame.alpha is None else Frame((frame.alpha,), GRAY)
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("color.jpg", encode_frame(backend, replace(frame, alpha=None), "jpeg"))
            archive.writestr("alpha.png", encode_frame(backend, frame if frame.space == GRAY else alpha, "png"))
        return _Result(file.getvalue(), "application/zip", frame.size)
    if name == "auto":
        name = "png" if frame.space == GRAY or has_transparency(backend.download_frame(frame)) else "jpeg"
    if name == "jpeg":
        frame = add_backdrop(backend, frame, (255, 255, 255, 255))
    return _Result(encode_frame(backend, frame, name), MEDIA_TYPES[name], frame.size)


def _create_headers(size: Size, subject: Box) -> dict[str, str]:
    values: Mapping[str, int] = {
        "Width": size[0],
        "Height": size[1],
        "Credits-Charged": 0,
        **{f"Foreground-{name.title()}": value for name, value in zip(_FOREGROUND_NAMES, subject, strict=True)},
        **{"RateLimit-Limit": _QUOTA, "RateLimit-Remaining": _QUOTA, "RateLimit-Reset": int(time.time())},
    }
    return {f"X-{name}": str(value) for name, value in values.items()}
