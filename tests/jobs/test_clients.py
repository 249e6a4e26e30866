"""Jobs through the clients and the command line."""

import asyncio
import json
import os
import subprocess

import httpx
import pytest

from mattestream.client import AsyncClient, Client, ServerError
from mattestream.errors import InvalidOptionError
from tests.clips import decode_video
from tests.jobs.support import create_counter_clip, create_half_mask
from tests.servers import COMMAND, Server, create_environment

JOB = {"id": "1", "status": "succeeded", "progress": 1, "eta_seconds": 0, "error": None, "format": "mp4"}


@pytest.fixture
def clip(tmp_path):
    (tmp_path / "mask.png").write_bytes(create_half_mask())
    return create_counter_clip(tmp_path / "clip.mp4", 10)


def run_command(directory, line, server):
    arguments = [*COMMAND, *line.split(), "--server", server.url]
    return subprocess.run(arguments, cwd=directory, env=create_environment(), capture_output=True, text=True)


def test_async_client_runs_a_job(server, clip, tmp_path):
    async def run_job():
        async with AsyncClient(server.url) as client:
            job, states = await client.submit_job(clip, mask=create_half_mask(), color="navy"), []
            await client.wait_for_job(job.id, on_progress=states.append)
            assert (states[-1].progress, states[-1].format) == (1, "mp4")
            with pytest.raises(InvalidOptionError, match="format is mp4"):
                await client.download_job(job.id, tmp_path / "out.webm")
            assert len(decode_video(await client.download_job(job.id, tmp_path / "out.mp4"))) == 10
            await client.delete_job(job.id)
            with pytest.raises(ServerError, match="no such job"):
                await client.get_job(job.id)

    asyncio.run(run_job())


def test_client_retries_a_lost_response_and_resumes_a_download(tmp_path):
    requests = []

    def truncate_body():
        yield b"abc"
        raise httpx.ReadError("reset")

    def respond(request):
        requests.append((request.method, request.headers.get("idempotency-key") or request.headers.get("range")))
        if len(requests) == 1:
            raise httpx.RemoteProtocolError("disconnected")
        if not request.url.path.endswith("/result"):
            return httpx.Response(200, json=JOB)
        is_resumed = "range" in request.headers
        return httpx.Response(206, content=b"def") if is_resumed else httpx.Response(200, content=truncate_body())

    with Client() as client:
        client._http = httpx.Client(transport=httpx.MockTransport(respond))
        assert client.download_job(client.submit_job(b"video").id, tmp_path / "out.mp4").read_bytes() == b"abcdef"
    assert requests[0] == requests[1] != ("POST", None)
    assert requests[-1] == ("GET", "bytes=3-")


def test_commands_report_a_failed_job(server, clip, tmp_path):
    short_mask = create_counter_clip(tmp_path / "short.mp4", 3)
    job_id = server.post("jobs", video=clip, mask=short_mask).json()["id"]
    waited = run_command(tmp_path, f"jobs wait {job_id} -o out.webm", server)
    assert (waited.returncode, waited.stderr.count("\n"), "mask: it is 0.30 s long" in waited.stderr) == (1, 1, True)
    assert (
        json.loads(run_command(tmp_path, f"jobs status {job_id}", server).stdout)["error"]["code"] == "mask_too_short"
    )


def test_run_falls_back_without_a_writable_data_directory(clip, tmp_path):
    with Server(data_directory=os.devnull) as server:
        assert server.post("jobs", video=clip).json()["code"] == "jobs_unavailable"
        process = run_command(tmp_path, "run clip.mp4 -o out.mp4 --mask mask.png --color navy", server)
        assert process.returncode == 0, process.stderr
    assert len(decode_video(tmp_path / "out.mp4")) == 10
