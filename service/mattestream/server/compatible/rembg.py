"""`POST /api/remove`, as served by `rembg s`."""

from functools import partial
from typing import Annotated, Any, Literal, NoReturn

from fastapi import APIRouter, Request
from pydantic import BeforeValidator, Field, ValidationError
from starlette.responses import JSONResponse, Response

from ...backends.base import Backend
from ...compositing.config import CompositeConfig
from ...engine import Engine
from ...errors import InvalidInputError, InvalidOptionError, Problem, UnsupportedFormatError
from ...frame import Frame
from ...options import NormalizedModel, Options, parse_model
from ..form import Form
from ..problems import get_problem_headers
from .pipeline import add_backdrop, decode_upload, encode_frame, process_image

_REGISTRY_NAMES = {
    "u2net": "u2net",
    "u2netp": "u2netp",
    "isnet-general-use": "isnet",
    "birefnet-general-lite": "birefnet-lite",
}
_OTHER_OBJECT_MODELS = ("silueta", "isnet-anime", "birefnet-general", "birefnet-dis", "birefnet-hrsod", "birefnet-cod")
_MATTES_BY_MODEL = {
    "bria-rmbg": "auto",  # rembg's default
    **dict.fromkeys(("u2net_human_seg", "birefnet-portrait"), "person"),
    **dict.fromkeys((*_REGISTRY_NAMES, *_OTHER_OBJECT_MODELS, "birefnet-massive"), "object"),
}

_Level = Annotated[int, Field(ge=0, le=255)]
_Split = BeforeValidator(lambda value: value.split(","))

router = APIRouter(include_in_schema=False)


class _Fields(NormalizedModel):
    model: Literal[*_MATTES_BY_MODEL] = "bria-rmbg"  # type: ignore[valid-type]
    om: bool = False
    ppm: bool = False
    bgc: Annotated[tuple[_Level, _Level, _Level, _Level], _Split] | None = None
    extras: Literal["{}", "null"] = "{}"
    # These select and tune rembg's edge refinement. Ours always runs.
    a: bool = False
    af: _Level = 240
    ab: _Level = 10
    ae: int = Field(10, ge=0)
    dc: bool = False
    vm: bool = False


class _FieldError(InvalidOptionError):
    def __init__(self, errors: list[Any]) -> None:
        super().__init__(errors[0]["msg"])
        self.errors = [{"type": each["type"], "loc": ["body", *each["loc"]], "msg": each["msg"]} for each in errors]


@router.post("/api/remove")
async def post_rembg_image(request: Request) -> Response:
    engine: Engine = request.app.state.service.engine
    reservation = request.scope["context"].resources.enter_context(engine.admission.admit("stills"))
    form = Form({"file": engine.settings.max_still_bytes})
    values = await form.read_fields(request, engine.settings.client_timeout, partial(reservation.reserve, "body"))
    try:
        fields = _Fields.model_validate(values)
    except ValidationError as failure:
        raise _FieldError(failure.errors()) from None
    if "file" not in form.files:
        raise _FieldError([{"type": "missing", "loc": ["file"], "msg": "Field required"}])

    def write_png(backend: Backend, frame: Frame) -> bytes:
        return encode_frame(backend, add_backdrop(backend, frame, fields.bgc), "png")

    read = partial(decode_upload, engine, reservation, "file", form.files["file"].read())
    data, _ = await process_image(engine, CompositeConfig(_to_options(engine, fields)), read, write_png)
    return Response(data, media_type="image/png")


@router.get("/api/remove", response_model=None)
async def get_rembg_url() -> NoReturn:
    raise InvalidInputError("url: this server does not fetch URLs. POST the image as the multipart field `file`.")


def create_error_response(problem: Problem) -> Response:
    if isinstance(problem, _FieldError):
        return JSONResponse({"detail": problem.errors}, 422)
    status = 400 if isinstance(problem, InvalidInputError | UnsupportedFormatError) else problem.status
    return JSONResponse({"detail": problem.detail}, status, get_problem_headers(problem))


def _to_options(engine: Engine, fields: _Fields) -> Options:
    model = _REGISTRY_NAMES.get(fields.model)
    options = {
        "matte": _MATTES_BY_MODEL[fields.model],
        "model": model if model in engine.settings.enabled_models else None,
        "threshold": 0.5 if fields.ppm else None,
        "result": "matte" if fields.om else "composite",
    }
    return parse_model(Options, options)
