"""OpenAPI metadata for the routes. They parse their own bodies, so FastAPI cannot infer it."""

from typing import Any, get_args

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.responses import Response

from ..media.sniff import MEDIA_TYPES
from ..options import ImageFormat, Options, VideoFormat
from .problems import MEDIA_TYPE, ProblemDocument

_STATUS_DESCRIPTIONS = {
    401: "The API key is missing or wrong.",
    403: "The Host or Origin header is not allowed.",
    408: "The upload stalled.",
    413: "The input exceeds a limit.",
    415: "The format is not supported.",
    422: "Corrupt or contradictory input.",
    503: "At capacity, draining or without a model. Try again after `Retry-After` seconds.",
}
_JOB_STATUS_DESCRIPTIONS = {404: "No such job, or it has expired.", 409: "The job has not succeeded."}
_SECURITY: dict[str, Any] = {"security": [{"apiKey": []}, {}]}
_BINARY = {"type": "string", "format": "binary"}


def describe_problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    descriptions = _STATUS_DESCRIPTIONS | _JOB_STATUS_DESCRIPTIONS
    return {status: {"description": descriptions[status], "content": content} for status in statuses}


def _describe_upload(files: dict[str, str], formats: tuple[str, ...]) -> dict[str, Any]:
    properties: dict[str, Any] = {name: {**_BINARY, "description": description} for name, description in files.items()}
    for name, option in Options.model_json_schema()["properties"].items():
        # A form has no null: an option that is not set is left out, or blank.
        value = option.pop("anyOf", [{}])[0]
        properties[name] = {key: item for key, item in (value | option).items() if item is not None and key != "title"}
        if "default" not in properties[name]:
            properties[name]["example"] = ""  # or the /docs form would fill in a placeholder
    properties["format"]["enum"] = list(formats)
    properties["overlay_at"]["default"] = "0,0"
    properties["position"]["default"] = "center"
    schema = {
        "type": "object",
        "properties": properties,
        "required": [next(iter(files))],
        "additionalProperties": False,
    }
    result = {"description": "The result.", "content": {MEDIA_TYPES[name]: {"schema": _BINARY} for name in formats}}
    return {
        "response_class": Response,
        "responses": {200: result, **describe_problems(*_STATUS_DESCRIPTIONS)},
        "openapi_extra": {
            "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}},
            **_SECURITY,
        },
    }


_OVERLAY = "An image with alpha, composited over the result at `overlay_at`."
COMPOSITE = _describe_upload(
    {
        "image": "JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF.",
        "mask": "An image in which the subject is white.",
        "background": "An image.",
        "overlay": _OVERLAY,
    },
    get_args(ImageFormat),
)
VIDEOS = _describe_upload(
    {
        "video": "MP4, MOV, WebM, MKV, AVI, MPEG-TS or GIF.",
        "mask": "An image or a video in which the subject is white.",
        "background": "An image, or a video that loops.",
        "overlay": _OVERLAY,
    },
    get_args(VideoFormat),
)
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A retry with the same key, files and options returns the first job.",
    "schema": {"type": "string", "maxLength": 255},
}
SUBMIT_JOB: dict[str, Any] = {
    "responses": {
        202: {"description": "The job is stored.", "headers": {"Location": {"schema": {"type": "string"}}}},
        **describe_problems(*_STATUS_DESCRIPTIONS),
    },
    "openapi_extra": {**VIDEOS["openapi_extra"], "parameters": [_IDEMPOTENCY_KEY]},
}
JOB: dict[str, Any] = {"responses": describe_problems(401, 403, 404, 422, 503), "openapi_extra": _SECURITY}
JOB_RESULT: dict[str, Any] = {
    **JOB,
    "response_class": Response,
    "responses": {
        200: VIDEOS["responses"][200],
        206: {**VIDEOS["responses"][200], "description": "The bytes that `Range` asks for."},
        **describe_problems(401, 403, 404, 409, 422, 503),
    },
}
DEVICES: dict[str, Any] = {"responses": describe_problems(401, 403), "openapi_extra": _SECURITY}


def create_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    document["components"]["schemas"]["Problem"] = ProblemDocument.model_json_schema()
    document["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    return document
