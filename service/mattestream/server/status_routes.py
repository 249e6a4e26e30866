"""The status routes: devices, health checks and metrics."""

import time
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from ..errors import DrainingError, UnavailableError
from . import openapi, prometheus
from .service import Service
from .status import DeviceReport, collect_statuses, merge_devices

router = APIRouter()


class Status(BaseModel):
    status: Literal["ok"] = "ok"


class Devices(BaseModel):
    devices: list[DeviceReport]
    queue: int = Field(description="Frames waiting for a worker.")
    reason: str = Field(description="Why these devices were chosen.")


@router.get("/v1/devices", name="devices", summary="The devices in the pool", **openapi.DEVICES)
async def get_devices(request: Request) -> Devices:
    service: Service = request.app.state.service
    statuses = collect_statuses(service.engine, service.cluster).values()
    queue_depth = sum(status.queue_depth for status in statuses)
    return Devices(devices=merge_devices(statuses), queue=queue_depth, reason=service.engine.devices.reason)


@router.get("/healthz", name="healthz", summary="Alive and making progress", responses=openapi.describe_problems(503))
async def get_healthz(request: Request) -> Status:
    service: Service = request.app.state.service
    progress_time = min(status.progress_time for status in collect_statuses(service.engine, service.cluster).values())
    if (seconds := time.monotonic() - progress_time) > service.engine.settings.stall_timeout:
        raise UnavailableError(f"No frame has finished for {seconds:.0f} s. Restart the server.", code="stalled")
    return Status()


@router.get("/readyz", name="readyz", summary="Warmed up and not draining", responses=openapi.describe_problems(503))
async def get_readyz(request: Request) -> Status:
    service: Service = request.app.state.service
    if service.is_draining:
        raise DrainingError
    if not service.cluster.counters.get_total("is_ready"):
        raise UnavailableError("The server is warming up. Try again shortly.", code="warming_up")
    return await get_healthz(request)


@router.get("/metrics", name="metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request) -> Response:
    service: Service = request.app.state.service
    return Response(prometheus.generate_report(service.engine, service.cluster), media_type=CONTENT_TYPE_PLAIN_0_0_4)
