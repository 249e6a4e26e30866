"""A reverse proxy on loopback, with one of two common configuration errors."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def run_http_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_proxy(port, mode):
    removed_headers = {"rewrite_host": ("host",), "block_upgrade": ("upgrade", "connection")}[mode]

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            headers = {name: value for name, value in self.headers.items() if name.lower() not in removed_headers}
            upstream = HTTPConnection("127.0.0.1", port)
            upstream.request(self.command, self.path, headers=headers)
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())
            upstream.close()

        do_GET = do_POST = forward_request

    return run_http_server(Handler)
