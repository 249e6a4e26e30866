"""The status of one process, and of the whole server."""

import os
import time
from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import BaseModel, Field

from ..backends.base import Stage
from ..engine import Engine
from .cluster import Cluster


class DeviceReport(BaseModel):
    name: str
    kind: str
    description: str
    workers: int = Field(description="Batches that it can run at once; 0 after a fault.")
    queue: int = Field(description="Frames in flight on this device.")
    healthy: bool
    fault: str | None
    stages: dict[Stage, Literal["device", "host"]] = Field(description="Where each stage of a frame runs.")


class ProcessStatus(BaseModel):
    pid: int
    devices: list[DeviceReport]
    queue_depth: int
    connection_count: int
    progress_time: float  # on the monotonic clock: the last finished frame, or the last moment with none in flight


def get_process_status(engine: Engine, cluster: Cluster) -> ProcessStatus:
    pool = engine.devices
    devices = [
        DeviceReport(
            name=backend.name,
            kind=backend.name.partition(":")[0],
            description=backend.description,
            workers=0 if backend in pool.faults else backend.concurrency,
            queue=pool.frame_counts[backend],
            healthy=backend not in pool.faults,
            fault=pool.faults.get(backend),
            stages={stage: "device" if stage in backend.device_stages else "host" for stage in get_args(Stage)},
        )
        for backend in pool.backends
    ]
    return ProcessStatus(
        pid=os.getpid(),
        devices=devices,
        queue_depth=engine.scheduler.queue_depth,
        connection_count=cluster.get_connection_count(),
        progress_time=time.monotonic() - engine.scheduler.get_stall_seconds(),
    )


def collect_statuses(engine: Engine, cluster: Cluster) -> dict[int, ProcessStatus]:
    """By process index. Those of other processes are up to 0.1 s old."""
    others = {index: ProcessStatus.model_validate_json(data) for index, data in cluster.read_other_statuses().items()}
    return others | {cluster.counters.process_index: get_process_status(engine, cluster)}


def merge_devices(statuses: Iterable[ProcessStatus]) -> list[DeviceReport]:
    """A device is unhealthy once it has faulted in any process."""
    merged: dict[str, DeviceReport] = {}
    for device in (device for status in statuses for device in status.devices):
        if earlier := merged.get(device.name):
            queue = earlier.queue + device.queue
            device = (device if earlier.healthy else earlier).model_copy(update={"queue": queue})
        merged[device.name] = device
    return list(merged.values())
