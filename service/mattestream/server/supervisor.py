"""Runs the worker processes, and passes each new connection to the one that has the fewest.

uvicorn's supervisor lets its workers race for one socket, which spreads long-lived connections unevenly. It also has
no hook to release a killed worker's share of the limits.
"""

import asyncio
import fcntl
import gc
import json
import logging
import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import UnavailableError
from ..settings import Settings
from .cluster import Cluster, Membership, create_memberships

_DIRECTORY_PREFIX = "mattestream-server-"
_MIN_RESTART_DELAY, _MAX_RESTART_DELAY = 0.1, 30.0  # seconds
_RETRY_INTERVAL = 0.01
_EXIT_MARGIN = 30  # seconds beyond the drain, after which a worker is taken to be hung

log = logging.getLogger(__name__)


class WorkerArguments(NamedTuple):
    """Sent on a worker's standard input, which keeps the secrets out of `ps`. Each later byte is a signal number."""

    settings: Settings
    membership: Membership
    channel_descriptor: int  # a socket that carries connections to the worker, and its events back as JSON lines
    device_reason: str | None
    gc_threshold: int


class _Worker:
    """One process index, and the process that currently has it."""

    def __init__(self, membership: Membership) -> None:
        self.membership, self.cluster = membership, Cluster(membership)
        self.process: asyncio.subprocess.Process | None = None
        self.channel: socket.socket | None = None  # while it takes connections
        self.is_warm = False

    def get_load(self) -> tuple[bool, int]:
        return not self.is_warm, self.cluster.get_connection_count() + self.cluster.counters.get_local("jobs")

    def send_connection(self, connection: socket.socket) -> bool:
        """False if it is not running, is about to exit, or has a full backlog."""
        if not self.channel:
            return False
        try:
            socket.send_fds(self.channel, [b"\0"], [connection.fileno()])
        except OSError:
            return False
        self.cluster.counters.add("assigned_connections", 1)
        return True

    def send_signal(self, number: int) -> None:
        if self.process and self.process.stdin and not self.process.stdin.is_closing():
            self.process.stdin.write(bytes([number]))

    def kill_process(self) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGKILL)


class _Supervisor:
    def __init__(
        self, settings: Settings, memberships: list[Membership], device_reason: str | None, on_ready: Callable[[], None]
    ) -> None:
        self._settings, self._device_reason, self._on_ready = settings, device_reason, on_ready
        self._workers = [_Worker(membership) for membership in memberships]
        self._counters = self._workers[0].cluster.counters
        self._is_stopping = asyncio.Event()
        self._has_started = False
        self._failure: str | None = None

    async def run(self, listener: socket.socket) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._handle_signal, number)
        dispatcher = asyncio.create_task(self._dispatch_connections(listener))
        await asyncio.gather(*map(self._keep_worker_running, self._workers))
        dispatcher.cancel()
        if self._failure:
            raise UnavailableError(self._failure)

    def _handle_signal(self, number: int) -> None:
        if not self._is_stopping.is_set():
            log.info("Draining.")
            self._counters.set_local("is_draining", True)
            self._is_stopping.set()
            timeout = self._settings.drain_delay + self._settings.drain_timeout + _EXIT_MARGIN
            asyncio.get_running_loop().call_later(
                timeout, self._abort, "A worker process did not exit, and was killed."
            )
        for worker in self._workers:
            worker.send_signal(number)

    def _abort(self, failure: str) -> None:
        self._failure = self._failure or failure
        self._is_stopping.set()
        for worker in self._workers:
            worker.kill_process()

    async def _dispatch_connections(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        rotation = list(self._workers)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # the client has reset it, or the system has no descriptors
                await asyncio.sleep(_RETRY_INTERVAL)
                continue
            with connection:
                while not (worker := _send_to_least_loaded(rotation, connection)):
                    await asyncio.sleep(_RETRY_INTERVAL)
            rotation.append(rotation.pop(rotation.index(worker)))  # round robin among equals
            await asyncio.sleep(0)  # `sock_accept` does not yield while connections are waiting

    async def _keep_worker_running(self, worker: _Worker) -> None:
        delay = _MIN_RESTART_DELAY
        while not self._is_stopping.is_set():
            try:
                failure = await self._run_process(worker)
            except OSError as error:
                failure = f"Cannot start a worker process: {error}."
            was_warm, worker.is_warm, worker.process = worker.is_warm, False, None
            worker.cluster.release_process()
            if self._is_stopping.is_set():
                return
            is_serving = self._counters.get_total("is_ready") and any(each.channel for each in self._workers)
            if not was_warm and not is_serving:
                self._abort(failure)
                return
            delay = _MIN_RESTART_DELAY if was_warm else min(4 * delay, _MAX_RESTART_DELAY)
            log.error("%s Replacing it in %g s.", failure, delay)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_stopping.wait(), delay)

    async def _run_process(self, worker: _Worker) -> str:
        """Returns the cause of its exit."""
        channel, worker_channel = socket.socketpair()
        with channel:
            with worker_channel:
                process = worker.process = await _start_process(worker.membership, worker_channel)
                assert process.stdin
                arguments = WorkerArguments(
                    self._settings,
                    worker.membership,
                    worker_channel.fileno(),
                    self._device_reason,
                    gc.get_threshold()[0],
                )
                process.stdin.write(pickle.dumps(arguments))
            if self._is_stopping.is_set():  # the signal arrived before the process existed
                worker.kill_process()
            failure = await self._read_events(worker, channel)
        status = await process.wait()
        return failure or f"Worker process {process.pid} exited with status {status}."

    async def _read_events(self, worker: _Worker, channel: socket.socket) -> str | None:
        """Until the process exits. Returns its start-up error, if any."""
        reader, writer = await asyncio.open_unix_connection(sock=channel)
        failure = None
        with suppress(ConnectionError):  # it died with connections in its backlog
            async for line in reader:
                match json.loads(line):
                    case ["started", device_reason]:
                        worker.channel = channel
                        if not self._has_started:
                            self._has_started = True
                            log.info("%s Starting %d processes.", device_reason, len(self._workers))
                    case ["warm", _]:
                        worker.is_warm = True
                        if all(each.is_warm for each in self._workers) and not self._counters.get_total("is_ready"):
                            self._counters.set_local("is_ready", True)
                            self._on_ready()
                    case ["failed", detail]:
                        failure = detail
        worker.channel = None
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()
        return failure


def run_supervisor(
    settings: Settings,
    listener: socket.socket,
    process_count: int,
    on_ready: Callable[[], None],
    device_reason: str | None = None,
) -> None:
    """Returns when every worker has drained. Raises the first start-up error."""
    with _create_shared_directory() as directory:
        supervisor = _Supervisor(settings, create_memberships(directory, process_count), device_reason, on_ready)
        asyncio.run(supervisor.run(listener))


def _send_to_least_loaded(workers: list[_Worker], connection: socket.socket) -> _Worker | None:
    return next((each for each in sorted(workers, key=_Worker.get_load) if each.send_connection(connection)), None)


async def _start_process(membership: Membership, channel: socket.socket) -> asyncio.subprocess.Process:
    """A new interpreter, because device runtimes do not survive a fork."""
    variables = {"PROMETHEUS_MULTIPROC_DIR": str(membership.directory), "PYTHONPATH": os.pathsep.join(sys.path)}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", f"{__package__}.worker"),
        stdin=asyncio.subprocess.PIPE,
        env=os.environ | variables,
        pass_fds=[channel.fileno()],
        process_group=0,  # so that Ctrl-C reaches only the supervisor
    )


@contextmanager
def _create_shared_directory() -> Iterator[Path]:
    """Its lock protects it from other servers and from systemd-tmpfiles. An unlocked one is that of a killed server."""
    try:
        parent = Path(tempfile.gettempdir())
    except FileNotFoundError:  # a read-only container, which can still serve images and streams
        parent = Path("/dev/shm")
    for state in parent.glob(f"{_DIRECTORY_PREFIX}*/state"):  # written after the lock is taken
        with suppress(OSError), _lock_directory(state.parent):
            shutil.rmtree(state.parent)
    with ExitStack() as resources:
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX, dir=parent)))
        resources.enter_context(_lock_directory(directory))
        yield directory


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
