"""Runs tasks on a server."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..client import Client, ServerError
from ..client.inputs import to_wire
from ..errors import InvalidOptionError
from ..media.sniff import detect_format
from ..options import Options


class RemoteRunner:
    concurrency = 4
    reports_frames = False

    def __init__(self, client: Client, url: str) -> None:
        self._client, self._url = client, url

    def composite_image(self, files: Mapping[str, Path], options: Options, output: Path) -> str:
        result = self._client.composite(**_to_arguments(files, options))
        output.write_bytes(result.data)
        return result.format

    def composite_video(
        self, files: Mapping[str, Path], options: Options, output: Path, progress: Callable[[float, float], None]
    ) -> str:
        arguments = _to_arguments(files, options)
        if job_id := self._submit_job(arguments):
            try:
                self._client.wait_for_job(job_id, on_progress=lambda job: progress(job.progress, 1))
                self._client.download_job(job_id, output)
            finally:
                # Without retries, so that Ctrl-C is immediate. job_ttl deletes a job that this misses.
                with suppress(ServerError), create_client(self._url, retry_timeout=0) as client:
                    client.delete_job(job_id)
        else:
            self._client.video(output=output, **arguments)
        with output.open("rb") as file:
            return str(detect_format(file))

    def _submit_job(self, arguments: dict[str, Any]) -> str | None:
        """None if the server is release 0.1.0, or has no writable data directory."""
        try:
            return self._client.submit_job(**arguments).id
        except ServerError as error:
            if error.status == 404 or error.code == "jobs_unavailable":
                return None
            raise

    def composite_sequence(self, files: Mapping[str, Path], options: Options, output: Path, progress: object) -> None:
        raise InvalidOptionError("--output: a server returns one file, not a sequence. Omit --server, or use .mov.")


def _to_arguments(files: Mapping[str, Path], options: Options) -> dict[str, Any]:
    return {**files, **to_wire(options)}


def create_client(url: str, retry_timeout: float = 60) -> Client:
    return Client(url, api_key=os.environ.get("MATTESTREAM_API_KEY"), patience=retry_timeout)


@contextmanager
def open_remote_runner(url: str) -> Iterator[RemoteRunner]:
    with create_client(url) as client:
        yield RemoteRunner(client, url)
