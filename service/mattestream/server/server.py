"""Runs the app: listening, warm-up, and draining on SIGTERM."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from ipaddress import ip_address
from types import FrameType
from typing import Any, cast

import uvicorn

from ..engine import Engine
from ..errors import InvalidOptionError
from ..process import configure_libraries, release_freed_memory
from ..settings import Settings
from ..warmup import warm_up
from .app import create_app
from .cluster import Cluster
from .connections import create_protocols
from .logs import configure_logging
from .process_count import get_default_process_count
from .prometheus import PrometheusMeter
from .service import Service
from .supervisor import run_supervisor

_BACKLOG = 2048
_ACCEPT_RETRY_INTERVAL = 0.1  # seconds
_IDLE_CPU_FRACTION = 0.05  # of one core

log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    configure_process(settings)
    with _create_listener(settings) as listener:
        host, port = listener.getsockname()[:2]
        log_ready = partial(log.info, "Ready at http://%s:%d", f"[{host}]" if ":" in host else host, port)
        process_count = settings.processes or get_default_process_count(settings)
        if process_count > 1 and (settings.processes or settings.device == "cpu"):
            return run_supervisor(settings, listener, process_count, log_ready)
        # Only opening the devices shows whether there is an accelerator, which one process drives by default.
        cluster = Cluster()
        with open_engine(settings, cluster) as engine:
            if process_count == 1 or engine.devices.backends != [engine.cpu]:
                return _serve_in_process(Service(engine, cluster), listener, log_ready)
        device_reason = engine.devices.reason
        del engine
        gc.collect()
        release_freed_memory()
        settings = settings.model_copy(update={"device": "cpu"})
        return run_supervisor(settings, listener, process_count, log_ready, device_reason)


def _serve_in_process(service: Service, listener: socket.socket, log_ready: Callable[[], None]) -> None:
    def report_ready() -> None:
        service.cluster.counters.set_local("is_ready", True)
        log_ready()

    log.info(service.engine.devices.reason)
    # uvicorn raises the signal again after it stops. A drained server must exit with status 0.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    run_server(Server(service, report_ready), [listener])


def configure_process(settings: Settings) -> None:
    configure_logging(settings.log_level)
    configure_libraries(settings)
    _raise_descriptor_limit()
    with suppress(OSError):
        tempfile.gettempdir()  # caches the directory; its first call would misreport EMFILE as ENOENT


def open_engine(settings: Settings, cluster: Cluster) -> Engine:
    with ExitStack() as on_failure:
        engine = on_failure.enter_context(Engine(settings, PrometheusMeter(), cluster.counters))
        engine.scheduler.start_threads()
        engine.models.load_default_models(engine.devices.backends[0], only_configured=True)
        on_failure.pop_all()
    return engine


def run_server(server: "Server", listeners: list[socket.socket]) -> None:
    server.run(listeners)
    if not server.service.jobs.close():
        os._exit(0)  # a normal exit would join the blocked thread


def resolve_listen_address(settings: Settings) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    """Rejects a non-loopback address unless `api_key` or `allow_anonymous` is set."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    address = socket.getaddrinfo(settings.host or None, settings.port, family, flags=socket.AI_PASSIVE)[0][4]
    if not (settings.api_key or settings.allow_anonymous or ip_address(address[0]).is_loopback):
        raise InvalidOptionError(
            f"host={settings.host} is not a loopback address, and api_key is unset or empty. "
            "Set MATTESTREAM_API_KEY, or MATTESTREAM_ALLOW_ANONYMOUS=true to accept any client."
        )
    return family, address


class Server(uvicorn.Server):
    def __init__(self, service: Service, on_warm: Callable[[], None]) -> None:
        self.service, self._on_warm, settings = service, on_warm, service.engine.settings
        http_protocol, websocket_protocol = create_protocols(settings, service.cluster.counters)
        config = uvicorn.Config(
            create_app(service),
            http=http_protocol,
            ws=websocket_protocol,
            ws_max_size=settings.max_message_bytes,
            ws_per_message_deflate=False,
            # Under backpressure a pong is queued behind unread frames, so its latency does not indicate liveness.
            ws_ping_timeout=None,
            timeout_keep_alive=int(settings.client_timeout) or 1,
            # Annotated as int, but uvicorn uses both as floats.
            timeout_lame_duck=cast(int, settings.drain_delay),
            timeout_graceful_shutdown=cast(int, settings.drain_timeout),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
        )
        super().__init__(config)
        self.adoptions: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn gets no listener. Its loop accepts one connection in each iteration, which takes a loaded server
        a minute for a burst of clients. It would also close the listener in a drain, instead of responding with 503.
        """
        await super().startup([])
        for listener in sockets or ():
            listener.setblocking(False)
            self._watch_listener(listener)
        self._warm_up_task = asyncio.create_task(self._warm_up())
        self._trim_task = asyncio.create_task(_trim_idle_memory(self.service.engine.settings.keep_memory_seconds))

    def adopt_connection(self, connection: socket.socket) -> None:
        self.adoptions.add(task := asyncio.create_task(self._create_transport(connection)))
        task.add_done_callback(self.adoptions.discard)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:
            self.config.timeout_lame_duck = 0
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """`/readyz` fails at once. After `drain_delay` new work gets 503, and admitted work has `drain_timeout`."""
        if not self.service.is_draining:  # or the supervisor has done this
            log.info("Draining.")
            self.service.cluster.counters.set_local("is_draining", True)
        # uvicorn sets this only with a delay. Without it, a client that polls a job would keep a connection open.
        self.server_state.lame_duck = True
        asyncio.get_running_loop().call_later(self.config.timeout_lame_duck, self.service.stop_admitting)
        await super().shutdown()
        # Listed now, because a cancelled task may end during `finish_connections` while its thread is still blocked.
        tasks = [task for task in (*self.server_state.tasks, self._warm_up_task) if not task.done()]
        await self.finish_connections()
        if tasks:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks, timeout=1)  # for their 503 responses
            os._exit(0)  # a normal exit would join their threads, which cannot be interrupted

    async def finish_connections(self) -> None:
        """Called when the admitted work has finished or timed out."""

    def _watch_listener(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().add_reader(listener, self._accept_connections, listener)

    def _accept_connections(self, listener: socket.socket) -> None:
        try:
            for _ in range(_BACKLOG):
                self.adopt_connection(listener.accept()[0])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError:  # no free descriptors; the connections wait in the backlog
            asyncio.get_running_loop().remove_reader(listener)
            asyncio.get_running_loop().call_later(_ACCEPT_RETRY_INTERVAL, self._watch_listener, listener)

    async def _create_transport(self, connection: socket.socket) -> None:
        def create_protocol() -> asyncio.Protocol:
            return self.config.http_protocol_class(  # type: ignore[call-arg]
                config=self.config, server_state=self.server_state, app_state=self.lifespan.state
            )

        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(create_protocol, connection)
        except OSError:
            connection.close()
            self.service.cluster.counters.add("closed_connections", 1)

    async def _warm_up(self) -> None:
        try:
            await asyncio.to_thread(warm_up, self.service.engine)
        except Exception:
            log.exception("Warm-up failed, so /readyz will keep failing.")
            return
        gc.freeze()  # or each full collection would traverse every module while frames wait
        self._on_warm()
        self._resume_task = asyncio.create_task(self.service.jobs.resume_jobs())


async def _trim_idle_memory(interval: float) -> None:
    while True:
        start_cpu_time = time.process_time()
        await asyncio.sleep(interval)
        if time.process_time() - start_cpu_time < _IDLE_CPU_FRACTION * interval:
            await asyncio.to_thread(release_freed_memory)


def _create_listener(settings: Settings) -> socket.socket:
    try:
        family, address = resolve_listen_address(settings)
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InvalidOptionError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Try another --port or --host."
        ) from None


def _raise_descriptor_limit() -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65536) if hard_limit > 0 else 65536, hard_limit))
