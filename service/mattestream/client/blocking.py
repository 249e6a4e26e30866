"""The blocking client."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from pathlib import Path
from typing import Concatenate, Self, Unpack
from uuid import uuid4

import httpx

from ..media.output_format import add_output_format
from ..options import OptionValues
from ..temporary_files import open_output
from .blocking_stream import EventLoop, Stream
from .calls import DEFAULT_URL, JOB_POLL_INTERVAL, Call, Endpoint, to_job, to_picture
from .inputs import Source
from .responses import Job, Picture
from .stream import AsyncStream


def _make_blocking[**Arguments](
    method: Callable[Concatenate[Endpoint, Arguments], AsyncStream],
) -> Callable[Concatenate["Client", Arguments], Stream]:
    @wraps(method)
    def call(self: "Client", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Stream:
        return Stream(self._loop, method(self._endpoint, *arguments, **keywords))

    return call


class Client:
    """The methods of `AsyncClient`, without `await`. Threads may share one."""

    def __init__(self, url: str = DEFAULT_URL, *, api_key: str | None = None, patience: float = 60) -> None:
        self._endpoint = Endpoint(url, api_key, patience)
        self._http = httpx.Client(verify=self._endpoint.needs_certificates)
        self._loop = EventLoop()

    def composite(
        self,
        image: Source,
        *,
        mask: Source | None = None,
        background: Source | None = None,
        overlay: Source | None = None,
        **options: Unpack[OptionValues],
    ) -> Picture:
        files = {"image": image, "mask": mask, "background": background, "overlay": overlay}
        with self._endpoint.prepare_call(files, options) as call:
            return to_picture(self._send_with_retries(call, stream=False))

    def video(
        self,
        video: Source,
        output: str | os.PathLike[str],
        *,
        mask: Source | None = None,
        background: Source | None = None,
        overlay: Source | None = None,
        **options: Unpack[OptionValues],
    ) -> Path:
        """Write the result to `output` atomically. Its extension selects the format."""
        path, files = Path(output), {"video": video, "mask": mask, "background": background, "overlay": overlay}
        preparation = self._endpoint.prepare_call(files, add_output_format(options, path))
        with (
            preparation as call,
            open_output(path) as file,
            closing(self._send_with_retries(call, stream=True)) as response,
        ):
            file.writelines(response.iter_bytes())
        return path

    def submit_job(
        self,
        video: Source,
        *,
        mask: Source | None = None,
        background: Source | None = None,
        overlay: Source | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[OptionValues],
    ) -> Job:
        """Returns once the server has stored the job. The default `idempotency_key` is random."""
        files = {"video": video, "mask": mask, "background": background, "overlay": overlay}
        with self._endpoint.prepare_call(files, options, idempotency_key or str(uuid4())) as call:
            return to_job(self._send_with_retries(call, stream=False))

    def get_job(self, job_id: str) -> Job:
        with self._endpoint.prepare_job_call("GET", job_id) as call:
            return to_job(self._send_with_retries(call, stream=False))

    def wait_for_job(self, job_id: str, *, on_progress: Callable[[Job], object] | None = None) -> Job:
        """Polls until the job has succeeded, or raises its error. `on_progress` receives each state."""
        with self._endpoint.prepare_job_call("GET", job_id) as call:
            while True:
                job = to_job(self._send_with_retries(call, stream=False))
                call.record_success()
                if on_progress:
                    on_progress(job)
                if job.check_succeeded():
                    return job
                time.sleep(JOB_POLL_INTERVAL)

    def download_job(self, job_id: str, output: str | os.PathLike[str]) -> Path:
        """Write the result to `output` atomically. An interrupted download continues where it stopped."""
        path = Path(output)
        if name := self.get_job(job_id).format:
            add_output_format({"format": name}, path)  # raises if the extension contradicts it
        with self._endpoint.prepare_job_call("GET", job_id, "/result") as call, open_output(path) as file:
            while True:
                with closing(self._send_with_retries(call, stream=True)) as response:
                    call.check_range(response)
                    try:
                        for chunk in response.iter_bytes():
                            call.write_chunk(file, chunk)
                        return path
                    except httpx.TransportError as error:
                        time.sleep(call.get_reconnect_delay(error))

    def delete_job(self, job_id: str) -> None:
        """Cancel the job, and delete its files."""
        with self._endpoint.prepare_job_call("DELETE", job_id) as call:
            self._send_with_retries(call, stream=False)

    stream = _make_blocking(Endpoint.stream)

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()
        self._loop.stop(*error)

    def _send_with_retries(self, call: Call, stream: bool) -> httpx.Response:
        while True:
            try:
                if (response := self._http.send(call.request, stream=stream)).is_success:
                    return response
                response.read()
                delay: float = call.get_retry_delay(response)
            except httpx.TransportError as error:
                delay = call.get_reconnect_delay(error)
            time.sleep(delay)
