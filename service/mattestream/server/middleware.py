"""Applied to every request and stream: the request id, the host, origin and key checks, errors, and the access log."""

import asyncio
import logging
import random
import re
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import ip_address

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import DrainingError, ForbiddenError, UnauthorizedError
from . import compatible, prometheus
from .problems import to_problem, to_response
from .service import RequestContext, Service

CLIENT_CLOSED_REQUEST = 499  # nginx's status, for logs and metrics only
_PROBE_PATHS = ("/healthz", "/readyz", "/metrics")
_DISCARD_TIMEOUT = 2
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
_JOB_ID = re.compile(r"(?<=^/v1/jobs/)[^/]+")
_PORT_SUFFIX = re.compile(r"\.?(:\d*)?$")

log = logging.getLogger("mattestream.access")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.engine.settings
        patterns = ("localhost", "*.localhost", *self._settings.allowed_hosts)
        self._host_patterns = [_PORT_SUFFIX.sub("", pattern) for pattern in patterns]
        self._is_host_allowed = lru_cache(16)(self._match_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        start_time = time.perf_counter()
        # Reversed, so that the first of a repeated header applies.
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
        request_id = headers.get("x-request-id", "")
        context = scope["context"] = RequestContext(
            request_id if _REQUEST_ID.fullmatch(request_id) else random.randbytes(8).hex()
        )

        async def send_with_id(message: Message) -> None:
            if message["type"].endswith(("response.start", "accept")):
                context.status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", context.id.encode())]
            await send(message)

        try:
            with context.resources:
                self._authorize_request(scope, headers)
                await self._app(scope, receive, send_with_id)
        except ClientDisconnect:
            context.status = CLIENT_CLOSED_REQUEST
        except (Exception, asyncio.CancelledError) as error:
            # A request is cancelled only when drain_timeout expires.
            problem = to_problem(error) if isinstance(error, Exception) else DrainingError()
            context.log_fields["code"] = problem.code
            if isinstance(error, DrainingError) and scope["type"] == "http":
                await _discard_body(Request(scope, receive))
            if not context.status:
                await (compatible.get_error_formatter(scope["path"]) or to_response)(problem)(
                    scope, receive, send_with_id
                )
        finally:
            if context.status != 200 or scope["path"] == "/v1/videos":
                self._service.garbage_collector.schedule_collection()
            _record_request(scope, context, time.perf_counter() - start_time)

    def _authorize_request(self, scope: Scope, headers: dict[str, str]) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        # Browsers always send Host. HTTP/1.0 health checks, such as HAProxy's, do not.
        if host and not self._settings.api_key and not self._is_host_allowed(host):
            raise ForbiddenError(
                "Host: a server without an API key does not accept this name. "
                "List it in MATTESTREAM_ALLOWED_HOSTS, or set MATTESTREAM_API_KEY.",
                code="host_not_allowed",
            )
        # The page's scripts are public, and must load for the page to display a rejection.
        if origin is not None and not scope["path"].startswith("/web/") and not self._is_origin_allowed(origin, host):
            raise ForbiddenError(
                "Origin: this web origin may not call the server. List it in MATTESTREAM_ALLOWED_ORIGINS."
            )
        # A stream may send its key in `start`.
        needs_key = scope["type"] == "http" and scope["path"].startswith(("/v1/", "/v1.0/", "/api/"))
        if "x-api-key" in headers and compatible.get_error_formatter(scope["path"]):  # as remove.bg's clients send it
            needs_key = not self._service.accepts_header(f"Bearer {headers['x-api-key']}")
        if needs_key and not self._service.accepts_header(headers.get("authorization")):
            raise UnauthorizedError("Authorization: the API key is missing or wrong. Send `Authorization: Bearer KEY`.")

    def _match_host(self, host: str) -> bool:
        """DNS rebinding needs a DNS name, so every IP literal is safe."""
        name = _PORT_SUFFIX.sub("", host)
        try:
            ip_address(name.strip("[]"))
        except ValueError:
            return any(fnmatchcase(name, pattern) for pattern in self._host_patterns)
        return True

    def _is_origin_allowed(self, origin: str, host: str) -> bool:
        origins = self._settings.allowed_origins
        return "*" in origins or origin.lower() in (f"http://{host}", f"https://{host}", *origins)


async def _discard_body(request: Request) -> None:
    """A draining server closes each connection. With an unread body that is a reset, which would hide the 503."""
    with suppress(TimeoutError, ClientDisconnect):
        async with asyncio.timeout(_DISCARD_TIMEOUT):
            async for _ in request.stream():
                pass


def _record_request(scope: Scope, context: RequestContext, seconds: float) -> None:
    path = _JOB_ID.sub("{id}", scope["path"])  # an id grants access to its job
    is_known = "route" in scope or path in ("/v1/composite", "/v1/videos", "/v1/stream", "/v1/devices")
    route = getattr(scope.get("route"), "path", path) if is_known else "other"
    prometheus.get_request_counter(route, context.status).inc()
    fields = {"id": context.id, "method": scope.get("method", "WS"), "path": path[:100], "status": context.status}
    fields |= {"ms": round(seconds * 1000, 1), "client": (scope.get("client") or [None])[0], **context.log_fields}
    log.log(logging.DEBUG if path in _PROBE_PATHS else logging.INFO, "request", extra={"fields": fields})
