"""Assembles the routes and the middleware."""

from functools import partial
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Scope

from .. import __version__
from . import compatible, job_routes, media_routes, openapi, status_routes
from .middleware import AuthMiddleware
from .problems import create_problem_response
from .service import Service

_WEB_DIRECTORY = Path(__file__).parent.parent / "web"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; media-src 'self' blob:; frame-ancestors 'none'"
)


class _WebFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"  # or an upgrade could mix old and new modules
        if path.endswith(".d.ts"):  # the suffix also means MPEG-TS
            response.headers["Content-Type"] = "text/plain; charset=utf-8"
        return response


def create_routes() -> FastAPI:
    app = FastAPIOffline(
        title="mattestream",
        version=__version__,
        description="Replaces the background of images, videos and live streams. "
        "The WebSocket at `/v1/stream` is described in docs/stream.md.",
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _handle_routing_error},
        routes=[
            *media_routes.router.routes,
            *job_routes.router.routes,
            *status_routes.router.routes,
            *compatible.ROUTES,
        ],
    )
    app.add_api_route("/", _get_page, include_in_schema=False)
    app.mount("/web", _WebFiles(directory=_WEB_DIRECTORY))
    app.openapi = partial(openapi.create_document, app)  # type: ignore[method-assign]
    return app


def create_app(service: Service) -> FastAPI:
    app = create_routes()
    app.state.service = service
    app.add_middleware(AuthMiddleware, service=service)
    if origins := service.engine.settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=[
                "Server-Timing",
                "Retry-After",
                "X-Request-ID",
                "Location",
                "Content-Range",
                *compatible.EXPOSED_HEADERS,
            ],
        )
    return app


async def _get_page() -> Response:
    return FileResponse(_WEB_DIRECTORY / "index.html", headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})


async def _handle_routing_error(request: Request, error: HTTPException) -> Response:
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "bad_request")
    headers = dict(error.headers or {})
    if path := error.status_code == 405 and getattr(request.scope.get("route"), "path", None):
        # The router reports only the first route of a path.
        routes = (route for route in request.app.routes if getattr(route, "path", None) == path)
        headers["Allow"] = ", ".join(sorted(method for route in routes for method in route.methods))
    return create_problem_response(error.status_code, code, f"{error.detail}. /docs lists the routes.", headers)
