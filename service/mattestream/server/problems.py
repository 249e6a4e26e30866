"""Errors as RFC 9457 problem documents."""

import errno
import logging
import os
from http import HTTPStatus

from pydantic import BaseModel, Field
from starlette.responses import Response

from ..errors import DISK_FULL, CapacityError, Problem, UnauthorizedError, UnavailableError

MEDIA_TYPE = "application/problem+json"

log = logging.getLogger(__name__)


class ProblemDocument(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of error.")
    detail: str = Field(description="The field, the cause and the remedy.")


def to_problem(error: BaseException) -> Problem:
    """The error to report to the client. An unexpected exception is logged, and its message is not disclosed."""
    if _is_descriptor_exhaustion(error):
        log.warning("Out of file descriptors.")
        return CapacityError("The server has no free file descriptors. Try again shortly.")
    if isinstance(error, Problem):
        return error
    log.error("Unexpected failure", exc_info=error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return UnavailableError("The server's temporary disk is full. Try again shortly.", code="disk_full")
    if isinstance(error, MemoryError):
        return UnavailableError("The server ran out of memory. Try again shortly.", code="full")
    return Problem("Internal error; the server log has the cause. Try again; if it persists, report it.")


def _is_descriptor_exhaustion(error: BaseException | None) -> bool:
    """Follows the exception chain, because a codec wrapper may report any `OSError` as corrupt input."""
    while error:
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            return True
        if isinstance(error, ImportError) and os.strerror(errno.EMFILE) in str(error):  # dlopen() sets no errno
            return True
        error = error.__context__
    return False


def to_document(status: int, code: str, detail: str) -> ProblemDocument:
    detail = detail.encode(errors="backslashreplace").decode()
    return ProblemDocument(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)


def create_problem_response(status: int, code: str, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(to_document(status, code, detail).model_dump_json(), status, headers, MEDIA_TYPE)


def to_response(problem: Problem) -> Response:
    return create_problem_response(problem.status, problem.code, problem.detail, get_problem_headers(problem))


def get_problem_headers(problem: Problem) -> dict[str, str]:
    headers = {}
    if isinstance(problem, UnavailableError):
        headers["Retry-After"] = str(problem.retry_after)
    if isinstance(problem, UnauthorizedError):
        headers["WWW-Authenticate"] = "Bearer"
    return headers
