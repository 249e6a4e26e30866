"""Parses a multipart body incrementally, and rejects it as soon as it exceeds a limit."""

import asyncio
import io
import json
import reprlib
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache
from typing import BinaryIO
from urllib.parse import parse_qsl

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from pydantic import ByteSize
from starlette.requests import ClientDisconnect, Request

from ..errors import ClientTimeoutError, InvalidInputError, InvalidOptionError, TooLargeError, UnsupportedFormatError
from ..options import Options, parse_model

MAX_FIELD_BYTES = 1024
MAX_PARTS = 64
MIN_BYTES_PER_SECOND = 4096
_OVERHEAD_BYTES = 1 << 20


class Form:
    """`limits` maps each file field, the required one first, to its maximum size. Client file names are ignored."""

    def __init__(self, limits: Mapping[str, int], create_file: Callable[[], BinaryIO] = io.BytesIO) -> None:
        self.files: dict[str, BinaryIO] = {}
        self._limits, self._create_file = limits, create_file
        self._max_body_bytes = sum(limits.values()) + _OVERHEAD_BYTES
        self._fields: dict[str, str] = {}
        self._name, self._is_upload = "", False
        self._part: BinaryIO = io.BytesIO()

    async def read(self, request: Request, timeout: float, on_bytes: Callable[[int], None] | None) -> Options:
        """`on_bytes` receives the running byte count. Without it, files are on disk and are written in a thread."""
        options = _parse_options(*(await self.read_fields(request, timeout, on_bytes)).items())
        if (required := next(iter(self._limits))) not in self.files:
            raise InvalidInputError(
                f"{required}: missing or empty. Send it as a file: -F {required}=@FILE.", code="missing_input"
            )
        return options

    async def read_any_body(self, request: Request, timeout: float, on_bytes: Callable[[int], None]) -> dict[str, str]:
        """As `read_fields`, but the body may also be URL-encoded or a JSON object, in which a file is a string."""
        media_type, _ = parse_options_header(request.headers.get("content-type", ""))
        if media_type == "multipart/form-data":
            return await self.read_fields(request, timeout, on_bytes)
        body = bytearray()
        self._check_body_size(int(request.headers.get("content-length", 0)), self._max_body_bytes)
        async for chunk, total_bytes in _read_body_with_timeout(request, timeout):
            self._check_body_size(total_bytes, self._max_body_bytes)
            on_bytes(total_bytes)
            body += chunk
        for name, value in await asyncio.to_thread(_parse_text_body, body, media_type == "application/json"):
            self._start_part(name, is_upload=False)
            self._write_part(value.encode(errors="replace"))
            self._finish_part()
        return self._add_query_fields(request)

    async def read_fields(
        self, request: Request, timeout: float, on_bytes: Callable[[int], None] | None
    ) -> dict[str, str]:
        """Fills `files`, and returns the other fields and the query parameters, not yet validated."""
        required, max_bytes = next(iter(self._limits)), self._max_body_bytes
        self._check_body_size(int(request.headers.get("content-length", 0)), max_bytes)
        media_type, parameters = parse_options_header(request.headers.get("content-type", ""))
        if media_type != "multipart/form-data":
            raise UnsupportedFormatError(f"The body must be multipart/form-data, as from `curl -F {required}=@FILE`.")
        try:
            with PushMultipartParser(
                parameters.get("boundary", ""), max_segment_count=MAX_PARTS, header_charset="latin-1"
            ) as parser:
                async for chunk, total_bytes in _read_body_with_timeout(request, timeout):
                    self._check_body_size(total_bytes, max_bytes)
                    if on_bytes:
                        on_bytes(total_bytes)
                        self._parse_chunk(parser, chunk)
                    else:
                        await asyncio.to_thread(self._parse_chunk, parser, chunk)
        except MultipartError as error:
            raise InvalidInputError(f"The multipart body is malformed: {error}.", code="bad_form") from None
        return self._add_query_fields(request)

    def _add_query_fields(self, request: Request) -> dict[str, str]:
        for name, value in request.query_params.multi_items() if request.scope["query_string"] else ():
            self._set_field(name, value)
        return self._fields

    def _parse_chunk(self, parser: PushMultipartParser, chunk: bytes) -> None:
        for event in parser.parse(chunk):
            if isinstance(event, MultipartSegment):
                self._start_part(event.name or "", is_upload=event.filename is not None)
            elif event is None:
                self._finish_part()
            else:
                self._write_part(event)

    def _start_part(self, name: str, is_upload: bool) -> None:
        self._name, self._is_upload = name, is_upload
        self._part = self._create_file() if name in self._limits else io.BytesIO()

    def _write_part(self, data: bytes) -> None:
        self._check_part_size(self._part.tell() + len(data))
        self._part.write(data)

    def _check_part_size(self, size: int) -> None:
        name = self._name
        if name in self._limits:
            if size > self._limits[name]:
                limit = ByteSize(self._limits[name]).human_readable(separator=" ")
                raise TooLargeError(f"{name}: the file exceeds the limit of {limit}. Send a smaller one.")
        elif self._is_upload and name not in Options.model_fields:
            raise InvalidOptionError(
                f"{reprlib.repr(name)} is not known. The file fields are {', '.join(self._limits)}."
            )
        elif size > MAX_FIELD_BYTES:
            raise TooLargeError(f"{reprlib.repr(name)}: the value exceeds {MAX_FIELD_BYTES} bytes. Send a shorter one.")

    def _finish_part(self) -> None:
        if not self._part.tell():  # a browser sends a blank input as an empty part
            return
        self._part.seek(0)
        if self._name not in self._limits:
            self._set_field(self._name, self._part.read().decode("utf-8-sig", "replace"))
        elif self.files.setdefault(self._name, self._part) is not self._part:
            raise InvalidInputError(f"{self._name}: two files were sent. Send one in each request.")

    def _set_field(self, name: str, value: str) -> None:
        if self._fields.setdefault(name, value) != value:
            raise InvalidOptionError(f"{reprlib.repr(name)} is given twice, with different values. Give it once.")

    @staticmethod
    def _check_body_size(size: int, max_bytes: int) -> None:
        if size > max_bytes:
            raise TooLargeError(f"The request body exceeds the limit of {max_bytes >> 20} MiB. Send smaller files.")


@lru_cache(64)
def _parse_options(*fields: tuple[str, str]) -> Options:
    return parse_model(Options, dict(fields))


def _parse_text_body(body: bytearray, is_json: bool) -> list[tuple[str, str]]:
    try:
        if not is_json:
            return parse_qsl(body.decode(), max_num_fields=MAX_PARTS)
        # Checked before parsing, because a parsed container takes many times the memory of its text.
        if sum(map(body.count, (b",", b"[", b"{"))) > 4 * MAX_PARTS:
            raise ValueError(f"it has more than {MAX_PARTS} fields")
        if not isinstance(values := json.loads(body), dict):
            raise ValueError("expected a JSON object")
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"The body is malformed: {error}.", code="bad_form") from None
    fields: list[tuple[str, object]] = []
    for name, value in values.items():  # {"a": {"b": 1}} is the form field a[b]
        fields += [(f"{name}[{key}]", item) for key, item in value.items()] if type(value) is dict else [(name, value)]
    return [(name, str(value)) for name, value in fields if value is not None]


async def _read_body_with_timeout(request: Request, timeout: float) -> AsyncIterator[tuple[bytes, int]]:
    """Yields each chunk with the running byte count. Enforces an idle timeout and a minimum average rate."""
    clock, total_bytes, has_more = asyncio.get_running_loop().time, 0, True
    start_time = clock()
    while has_more:
        try:
            async with asyncio.timeout_at(timeout + min(clock(), start_time + total_bytes / MIN_BYTES_PER_SECOND)):
                message = await request.receive()
        except TimeoutError:
            raise ClientTimeoutError(
                f"The upload stalled, or ran below {MIN_BYTES_PER_SECOND} bytes a second. Try again."
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        has_more = message.get("more_body", False)
        if chunk := message.get("body"):
            total_bytes += len(chunk)
            yield chunk, total_bytes
