"""A job, as the API returns it."""

from typing import Literal

from pydantic import BaseModel, Field

from ...options import VideoFormat
from ..problems import ProblemDocument

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Job(BaseModel):
    id: str
    status: JobStatus
    progress: float = Field(ge=0, le=1, description="It stays 0 while running if the file declares no duration.")
    eta_seconds: float | None = Field(description="The estimated time to completion, if known.")
    error: ProblemDocument | None = Field(description="The cause, if the job has failed.")
    format: VideoFormat | None = Field(description="The result's format, once the job has succeeded.")
