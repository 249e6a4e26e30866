"""HAProxy on the shipped configuration, with a name server in place of Docker's."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

import httpx

from tests.deploy.programs import DEPLOY, free_port, running
from tests.servers import Server, wait_until


class Balancer:
    post = Server.post

    def __init__(self, http):
        self.http, self.stream_url = http, f"ws://127.0.0.1:{http.base_url.port}/v1/stream"


@contextmanager
def run_balancer(*servers, **variables):
    """Like containers, the servers share a port and differ in address."""
    port = free_port()
    with _run_name_server([server.http.base_url.host for server in servers]) as name_server:
        variables |= {
            "LISTEN": f"127.0.0.1:{port}",
            "NAMESERVER": name_server,
            "BACKEND": f"replica:{servers[0].port}",
        }
        with (
            running("haproxy", "-db", "-n", "200", "-f", DEPLOY / "haproxy.cfg", env=variables),
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, verify=False, trust_env=False) as http,
        ):
            for server in servers:
                _wait_until_used(server, http)
            yield Balancer(http)


def _wait_until_used(server, http):
    before = server.get_metric("requests_total", route="/healthz")

    def is_used():
        with suppress(httpx.ConnectError):
            http.get("/healthz")
        return server.get_metric("requests_total", route="/healthz") > before

    wait_until(is_used)


@contextmanager
def _run_name_server(addresses):
    # Each record points back at the question's name, and has type A, class IN and a minute to live.
    records = b"".join(struct.pack("!HHHIH4s", 0xC00C, 1, 1, 60, 4, socket.inet_aton(address)) for address in addresses)

    class QueryHandler(socketserver.DatagramRequestHandler):
        def handle(self):
            query = self.rfile.read()
            question = query[12 : query.index(0, 12) + 5]
            self.wfile.write(query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0) + question + records)

    with socketserver.UDPServer(("127.0.0.1", 0), QueryHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield "{}:{}".format(*server.server_address)
        finally:
            server.shutdown()
