"""The asynchronous client."""

import asyncio
import os
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import Self, Unpack
from uuid import uuid4

import httpx

from ..media.output_format import add_output_format
from ..options import OptionValues
from ..temporary_files import open_output
from .calls import DEFAULT_URL, JOB_POLL_INTERVAL, Call, Endpoint, to_job, to_picture
from .inputs import Source
from .responses import Job, Picture


class AsyncClient(Endpoint):
    """`patience` is the retry timeout in seconds, for a server that is full, restarting or disconnected."""

    def __init__(self, url: str = DEFAULT_URL, *, api_key: str | None = None, patience: float = 60) -> None:
        super().__init__(url, api_key, patience)
        self._http = httpx.AsyncClient(verify=self.needs_certificates)

    async def composite(
        self,
        image: Source,
        *,
        mask: Source | None = None,
        background: Source | None = None,
        overlay: Source | None = None,
        **options: Unpack[OptionValues],
    ) -> Picture:
        files = {"image": image, "mask": mask, "background": background, "overlay": overlay}
        with self.prepare_call(files, options) as call:
            return to_picture(await self._send_with_retries(call, stream=False))

    async def video(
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
        with self.prepare_call(files, add_output_format(options, path)) as call, open_output(path) as file:
            async with aclosing(await self._send_with_retries(call, stream=True)) as response:
                async for chunk in response.aiter_bytes():
                    file.write(chunk)
        return path

    async def submit_job(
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
        with self.prepare_call(files, options, idempotency_key or str(uuid4())) as call:
            return to_job(await self._send_with_retries(call, stream=False))

    async def get_job(self, job_id: str) -> Job:
        with self.prepare_job_call("GET", job_id) as call:
            return to_job(await self._send_with_retries(call, stream=False))

    async def wait_for_job(self, job_id: str, *, on_progress: Callable[[Job], object] | None = None) -> Job:
        """Polls until the job has succeeded, or raises its error. `on_progress` receives each state."""
        with self.prepare_job_call("GET", job_id) as call:
            while True:
                job = to_job(await self._send_with_retries(call, stream=False))
                call.record_success()
                if on_progress:
                    on_progress(job)
                if job.check_succeeded():
                    return job
                await asyncio.sleep(JOB_POLL_INTERVAL)

    async def download_job(self, job_id: str, output: str | os.PathLike[str]) -> Path:
        """Write the result to `output` atomically. An interrupted download continues where it stopped."""
        path = Path(output)
        if name := (await self.get_job(job_id)).format:
            add_output_format({"format": name}, path)  # raises if the extension contradicts it
        with self.prepare_job_call("GET", job_id, "/result") as call, open_output(path) as file:
            while True:
                async with aclosing(await self._send_with_retries(call, stream=True)) as response:
                    call.check_range(response)
                    try:
                        async for chunk in response.aiter_bytes():
                            call.write_chunk(file, chunk)
                        return path
                    except httpx.TransportError as error:
                        await asyncio.sleep(call.get_reconnect_delay(error))

    async def delete_job(self, job_id: str) -> None:
        """Cancel the job, and delete its files."""
        with self.prepare_job_call("DELETE", job_id) as call:
            await self._send_with_retries(call, stream=False)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send_with_retries(self, call: Call, stream: bool) -> httpx.Response:
        while True:
            try:
                if (response := await self._http.send(call.request, stream=stream)).is_success:
                    return response
                await response.aread()
                delay: float = call.get_retry_delay(response)
            except httpx.TransportError as error:
                delay = call.get_reconnect_delay(error)
            await asyncio.sleep(delay)
