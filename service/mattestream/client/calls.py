"""Request construction and response handling for both clients. No network I/O."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Literal, Unpack
from urllib.parse import quote

import httpx

from .. import __version__
from ..options import Options, OptionValues, parse_model
from ..temporary_files import spool_inputs
from .inputs import Source, to_bytes, to_wire
from .responses import Job, Picture, ServerError
from .stream import AsyncStream

DEFAULT_URL = "http://127.0.0.1:8000"
_ONE_WRITE_BYTES = 8 << 20  # a smaller body is sent whole, which is quicker than a write for each part
_TIMEOUT = {"timeout": httpx.Timeout(30, read=None, pool=None).as_dict()}  # a video's response follows all its work
_JOB_TIMEOUT = {"timeout": httpx.Timeout(120, connect=30, pool=None).as_dict()}
_CONNECTION_LOST = (httpx.ReadError, httpx.WriteError, httpx.ReadTimeout, httpx.WriteTimeout, httpx.RemoteProtocolError)
_RECONNECT_DELAY = 0.5
JOB_POLL_INTERVAL = 0.25
_PERMANENT_CODES = ("model_unavailable", "jobs_unavailable")  # sent with 503, but they need an operator


class Call:
    """One request, which may be retried for `retry_timeout` seconds after its first failure."""

    def __init__(self, request: httpx.Request, retry_timeout: float, is_idempotent: bool = False) -> None:
        self.request, self._retry_timeout, self._is_idempotent = request, retry_timeout, is_idempotent
        self._deadline: float | None = None
        self._has_connected, self._offset = False, 0

    def get_retry_delay(self, response: httpx.Response) -> int:
        """The seconds to wait before a retry. Raises if the error is permanent or the deadline has passed."""
        error, retry_after = _to_error(response), response.headers.get("retry-after", "")
        delay, self._has_connected = int(retry_after) if retry_after.isdigit() else 1, True
        if error.status not in (502, 503) or error.code in _PERMANENT_CODES or not self._can_wait(delay):
            raise error
        return delay

    def get_reconnect_delay(self, error: httpx.TransportError) -> float:
        """As `get_retry_delay`, for a lost connection. A server that was never reached is not retried."""
        self._has_connected |= isinstance(error, _CONNECTION_LOST)
        if not (self._is_idempotent and self._has_connected and self._can_wait(_RECONNECT_DELAY)):
            raise error
        return _RECONNECT_DELAY

    def record_success(self) -> None:
        """For a request that is repeated: each outage gets the whole retry timeout."""
        self._deadline, self._has_connected = None, True

    def write_chunk(self, file: BinaryIO, chunk: bytes) -> None:
        """Append to a download. A retry then asks only for the rest."""
        self._offset += file.write(chunk)
        self.request.headers["Range"] = f"bytes={self._offset}-"
        self.record_success()

    def check_range(self, response: httpx.Response) -> None:
        if self._offset and response.status_code != 206:
            raise ServerError("The download was interrupted, and a proxy ignored Range. Retry.", "http_error")

    def _can_wait(self, delay: float) -> bool:
        self._deadline = self._deadline or time.monotonic() + self._retry_timeout
        return time.monotonic() + delay <= self._deadline


class Endpoint:
    def __init__(self, url: str, api_key: str | None, retry_timeout: float) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._headers = {"User-Agent": f"mattestream/{__version__}"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"
        self._retry_timeout = retry_timeout
        self.needs_certificates = self._url.startswith("https")  # which are slow to load

    @contextmanager
    def prepare_call(
        self, sources: Mapping[str, Source | None], options: OptionValues, idempotency_key: str | None = None
    ) -> Iterator[Call]:
        """With `idempotency_key`, it submits a job. Its files stay open for the block."""
        fields = to_wire(parse_model(Options, options))
        with self._translate_errors(), ExitStack() as resources:
            files = _open_uploads(sources, resources)
            if idempotency_key:
                url, timeout = httpx.URL(f"{self._url}/v1/jobs"), _JOB_TIMEOUT
                headers = {**self._headers, "Idempotency-Key": idempotency_key}
            else:
                url, timeout, headers = self._routes["video" in sources], _TIMEOUT, self._headers
            request = httpx.Request("POST", url, headers=headers, files=files, data=fields, extensions=timeout)
            if int(request.headers.get("content-length", _ONE_WRITE_BYTES)) < _ONE_WRITE_BYTES:
                request.read()
            yield Call(request, self._retry_timeout, is_idempotent=bool(idempotency_key))

    @contextmanager
    def prepare_job_call(self, method: str, job_id: str, suffix: str = "") -> Iterator[Call]:
        with self._translate_errors():
            url = f"{self._url}/v1/jobs/{quote(job_id, safe='')}{suffix}"
            request = httpx.Request(method, url, headers=self._headers, extensions=_JOB_TIMEOUT)
            yield Call(request, self._retry_timeout, is_idempotent=True)

    def stream(
        self,
        codec: str = "jpeg",
        *,
        mask_codec: str = "png",
        output_codec: str | None = None,
        mode: Literal["complete", "live"] = "complete",
        size: tuple[int, int] | None = None,
        background: Source | None = None,
        overlay: Source | None = None,
        **options: Unpack[OptionValues],
    ) -> AsyncStream:
        """Use it with `with` or `async with`. `size` is (width, height), for raw frames."""
        start: dict[str, Any] = {"codec": codec, "mask_codec": mask_codec, "output_codec": output_codec, "mode": mode}
        if size:
            start["width"], start["height"] = size
        url = f"ws{self._url.removeprefix('http')}/v1/stream"
        return AsyncStream(
            url, self._headers, start, parse_model(Options, options), background, overlay, self._retry_timeout
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.TransportError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise ServerError(f"No response from {self._url}: {cause}.", "unreachable") from error

    @cached_property
    def _routes(self) -> tuple[httpx.URL, httpx.URL]:
        return httpx.URL(f"{self._url}/v1/composite"), httpx.URL(f"{self._url}/v1/videos")


def to_picture(response: httpx.Response) -> Picture:
    return Picture(response.content, response.headers["content-type"].removeprefix("image/"))


def to_job(response: httpx.Response) -> Job:
    job = response.json()
    error = job["error"] and ServerError(job["error"]["detail"], job["error"]["code"], job["error"]["status"])
    return Job(job["id"], job["status"], job["progress"], job["eta_seconds"], error, job["format"])


def _open_uploads(sources: Mapping[str, Source | None], resources: ExitStack) -> dict[str, tuple[str, Any]]:
    paths = {field: Path(source) for field, source in sources.items() if isinstance(source, str | os.PathLike)}
    paths = resources.enter_context(spool_inputs(paths))
    return {
        field: (field, resources.enter_context(paths[field].open("rb")) if field in paths else to_bytes(source))
        for field, source in sources.items()
        if source is not None
    }


def _to_error(response: httpx.Response) -> ServerError:
    if response.headers.get("content-type") != "application/problem+json":  # a proxy's own page
        return ServerError(
            f"The server returned {response.status_code} {response.reason_phrase}.", "http_error", response.status_code
        )
    return ServerError(response.json()["detail"], response.json()["code"], response.status_code)
