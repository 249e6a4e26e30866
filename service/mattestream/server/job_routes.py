"""The routes of durable video jobs."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Request
from fastapi.responses import FileResponse, Response

from ..errors import InvalidInputError
from ..media.sniff import MEDIA_TYPES
from . import openapi
from .jobs.manager import JobManager
from .jobs.models import Job
from .jobs.store import create_not_found_error

MAX_IDEMPOTENCY_KEY_LENGTH = 255
_NO_STORE = {"Cache-Control": "no-store"}
_JobId = Annotated[str, Path(alias="id")]

router = APIRouter(prefix="/v1/jobs")


@router.post("", summary="Start a durable video job", status_code=202, **openapi.SUBMIT_JOB)
async def submit_job(request: Request, response: Response) -> Job:
    key = request.headers.get("idempotency-key") or None
    if key and len(key) > MAX_IDEMPOTENCY_KEY_LENGTH:
        raise InvalidInputError(f"Idempotency-Key: it exceeds {MAX_IDEMPOTENCY_KEY_LENGTH} characters. Send a UUID.")
    job = await _get_manager(request).submit_job(request, key)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("/{id}", summary="The status and progress of a job", **openapi.JOB)
async def get_job(request: Request, response: Response, job_id: _JobId) -> Job:
    response.headers.update(_NO_STORE)
    return await _get_manager(request).get_job(job_id)


@router.get("/{id}/result", summary="The result of a job", **openapi.JOB_RESULT)
async def get_job_result(request: Request, job_id: _JobId) -> Response:
    path, name = await _get_manager(request).get_result(job_id)
    try:
        stat = await asyncio.to_thread(path.stat)
    except FileNotFoundError:
        raise create_not_found_error() from None
    return FileResponse(path, 200, _NO_STORE, MEDIA_TYPES[name], filename=f"result.{name}", stat_result=stat)


@router.delete("/{id}", summary="Cancel a job, and delete its files", status_code=204, **openapi.JOB)
async def delete_job(request: Request, job_id: _JobId) -> None:
    await _get_manager(request).delete_job(job_id)


def _get_manager(request: Request) -> JobManager:
    manager: JobManager = request.app.state.service.jobs
    return manager
