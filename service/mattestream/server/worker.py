"""A worker process: a server that gets its connections and its signals from the supervisor."""

import asyncio
import gc
import json
import os
import pickle
import shutil
import signal
import socket
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from io import BufferedReader

from ..admission import Admission
from ..errors import Problem
from ..process import release_freed_memory
from .cluster import Cluster
from .core_sharing import CoreSharing
from .server import Server, configure_process, open_engine, run_server
from .service import Service
from .status import get_process_status
from .supervisor import WorkerArguments

_STATUS_INTERVAL = 0.1  # seconds
_TRIM_INTERVAL = 1
_LAST_CONNECTIONS_TIMEOUT = 3


class _WorkerServer(Server):
    def __init__(self, service: Service, channel: socket.socket) -> None:
        super().__init__(service, lambda: _send_event(channel, "warm"))
        self._channel = channel

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._channel.setblocking(False)
        asyncio.get_running_loop().add_reader(self._channel, self._receive_connections)
        self._status_task = asyncio.create_task(self._publish_status())
        self._heap_task = asyncio.create_task(_trim_excess_memory(self.service.engine.admission))
        _send_event(self._channel, "started", self.service.engine.devices.reason)

    async def finish_connections(self) -> None:
        """From here on the supervisor uses other workers. A connection that it has already sent still gets its 503."""
        self._channel.shutdown(socket.SHUT_RD)
        self._receive_connections()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_CONNECTIONS_TIMEOUT):
                while (self.adoptions or self.server_state.connections) and not self.force_exit:
                    await asyncio.sleep(0.01)

    def _receive_connections(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            while (message := socket.recv_fds(self._channel, 1, 1))[0]:
                if descriptors := message[1]:
                    self.adopt_connection(socket.socket(fileno=descriptors[0]))
                else:  # this process has no free descriptor, so the kernel has closed the connection
                    self.service.cluster.counters.add("closed_connections", 1)
            asyncio.get_running_loop().remove_reader(self._channel)

    async def _publish_status(self) -> None:
        engine, cluster = self.service.engine, self.service.cluster
        core_sharing = CoreSharing(engine, cluster.counters)
        while True:
            cluster.write_status(get_process_status(engine, cluster).model_dump_json().encode())
            core_sharing.update_share()
            await asyncio.sleep(_STATUS_INTERVAL)


async def _trim_excess_memory(admission: Admission) -> None:
    """Other processes cannot reuse this one's freed memory, so it keeps at most its share of `max_memory_bytes`."""
    counters, heap_bytes = admission.counters, 0
    while True:
        await asyncio.sleep(_TRIM_INTERVAL)
        # Compared with the interval's peak, so that a steady load of large frames keeps its pages.
        recent_bytes, admission.peak_bytes = admission.peak_bytes, counters.get_local("reserved_bytes")
        heap_bytes = max(heap_bytes, recent_bytes)
        if heap_bytes - recent_bytes > admission.max_bytes // counters.process_count:
            heap_bytes = recent_bytes
            await asyncio.to_thread(release_freed_memory)


def _send_event(channel: socket.socket, name: str, detail: str = "") -> None:
    with suppress(OSError):  # the supervisor has died, so this process is about to exit
        channel.sendall(f"{json.dumps([name, detail])}\n".encode())


def _follow_supervisor(pipe: BufferedReader, arguments: WorkerArguments, servers: list[Server]) -> None:
    """The pipe ends only if the supervisor is killed. The server then dies as a whole, as a single process would."""
    while number := pipe.read(1):
        if not servers:
            os._exit(0)
        servers[0].handle_exit(number[0], None)
    shutil.rmtree(arguments.membership.directory, ignore_errors=True)
    os._exit(1)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT):  # a service manager may signal every process
        signal.signal(number, lambda *_: None)
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")  # a blocked read of `sys.stdin` would abort the exit
    try:
        arguments: WorkerArguments = pickle.load(pipe)
    except EOFError:
        sys.exit(1)
    gc.set_threshold(arguments.gc_threshold)
    servers: list[Server] = []
    threading.Thread(target=_follow_supervisor, args=(pipe, arguments, servers), name="supervisor", daemon=True).start()
    channel, cluster = socket.socket(fileno=arguments.channel_descriptor), Cluster(arguments.membership)
    configure_process(arguments.settings)
    try:
        engine = open_engine(arguments.settings, cluster)
    except (Problem, OSError) as error:
        _send_event(channel, "failed", str(error))
        sys.exit(1)
    with engine:
        engine.devices.reason = arguments.device_reason or engine.devices.reason
        servers.append(_WorkerServer(Service(engine, cluster), channel))
        run_server(servers[0], [])
    gc.freeze()  # skips the collection at exit


if __name__ == "__main__":
    main()
