"""The HTTP APIs of remove.bg and rembg, translated to our options."""

from collections.abc import Callable

from starlette.responses import Response

from ...errors import Problem
from . import rembg, removebg

ROUTES = [*removebg.router.routes, *rembg.router.routes]
EXPOSED_HEADERS = removebg.RESPONSE_HEADERS
_ERROR_FORMATTERS = {
    **dict.fromkeys(("/v1.0/removebg", "/v1.0/account"), removebg.create_error_response),
    "/api/remove": rembg.create_error_response,
}


def get_error_formatter(path: str) -> Callable[[Problem], Response] | None:
    """None for a path that is not one of these routes."""
    return _ERROR_FORMATTERS.get(path)
