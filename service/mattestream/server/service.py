"""The state that the routes share, and the context of one request or stream."""

import asyncio
import hmac
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..engine import Engine
from .cluster import Cluster
from .garbage import GarbageCollector
from .jobs.manager import JobManager


class Service:
    def __init__(self, engine: Engine, cluster: Cluster) -> None:
        self.engine, self.cluster = engine, cluster
        self.jobs = JobManager(engine, cluster)
        self.pending_streams: dict[asyncio.Task[Any], None] = {}  # each awaits `start`; oldest first
        self.garbage_collector = GarbageCollector()
        key = engine.settings.api_key
        self._key = key.get_secret_value().encode() if key else None

    @property
    def is_draining(self) -> bool:
        return bool(self.cluster.counters.get_total("is_draining"))

    @cached_property
    def closing(self) -> asyncio.Future[None]:
        """Completes when open streams must send their frames in flight and close."""
        return asyncio.get_running_loop().create_future()

    def stop_admitting(self) -> None:
        self.engine.admission.is_open = False
        self.closing.set_result(None)

    def accepts_key(self, key: object) -> bool:
        if self._key is None:
            return True
        return isinstance(key, str) and hmac.compare_digest(key.strip().encode(errors="replace"), self._key)

    def accepts_header(self, authorization: str | None) -> bool:
        scheme, _, key = (authorization or "").encode("latin-1").decode(errors="replace").partition(" ")
        return self.accepts_key(key if scheme.lower() == "bearer" else None)


@dataclass
class RequestContext:
    id: str
    status: int = 0  # the HTTP status, or a stream's close code
    log_fields: dict[str, object] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)  # released after the response is sent
