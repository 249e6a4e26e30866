"""API keys, Host and Origin checks, and logs."""

import socket as sockets
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from mattestream.server.stream import MAX_PENDING_STREAMS
from tests.images import RED, create_noise, create_solid, encode
from tests.servers import Server, wait_until
from tests.sockets import open_raw_stream, open_socket, open_stream

KEY, PHOTO = "s3cret-Key", encode(create_solid(RED))


@pytest.fixture(scope="module")
def keyed_server():
    with Server(
        api_key=f"{KEY}\n", allowed_origins="https://App.example/, http://b.example", log_level="debug", max_streams=2
    ) as server:
        yield server
        assert KEY not in server.read_log()


@pytest.fixture(scope="module")
def anonymous_server():
    with Server(allowed_hosts="Matte.test:443, *.internal.test") as server:
        yield server


def test_default_host_is_loopback(server):
    assert [
        connection.laddr.ip for connection in server.process.net_connections() if connection.status == "LISTEN"
    ] == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("header", "status"),
    [(f"Bearer {KEY}", 200), (f"bearer  {KEY}", 200), (KEY, 401), ("Bearer x", 401), (b"Bearer \xff", 401)],
)
def test_api_key_guards_v1_but_not_probes(keyed_server, header, status):
    assert keyed_server.http.get("/v1/devices", headers={"authorization": header}).status_code == status
    assert keyed_server.http.get("/readyz").status_code == 200


def test_missing_key_is_rejected_before_body(keyed_server):
    with sockets.create_connection(("127.0.0.1", keyed_server.port), 10) as connection:
        connection.sendall(
            b"POST /v1/videos HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\nExpect: 100-continue\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 401")


@pytest.mark.parametrize(
    ("headers", "start", "expected"),
    [
        ({"Authorization": f"Bearer {KEY}"}, {}, "ready"),
        ({}, {"api_key": KEY}, "ready"),
        ({}, {"api_key": [KEY]}, "error"),
        ({}, {}, "error"),
    ],
)
def test_stream_key_in_header_or_start(keyed_server, headers, start, expected):
    with open_socket(keyed_server.stream_url, additional_headers=headers) as socket:
        socket.send_text("start", **start)
        message = socket.receive_message()
        assert message["type"] == expected
        assert KEY not in str(message)
        if expected == "error":
            assert socket.receive_message()["code"] == 1008


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_foreign_origin_is_rejected(server, origin):
    assert server.post("composite", {"origin": origin}, image=PHOTO, mask=PHOTO).status_code == 403
    with pytest.raises(InvalidStatus, match="403"), open_socket(server.stream_url, origin=origin):
        pass


def test_same_origin_is_allowed(server):
    assert server.post("composite", {"origin": server.url}, image=PHOTO, mask=PHOTO).status_code == 200


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [
        *[(host, 200) for host in ("LocalHost:1", "localhost.", "app.localhost", "[::1]:80", "192.0.2.1:8000")],
        *[(host, 200) for host in ("matte.test:8000", "a.internal.test")],
        *[(host, 403) for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "xmatte.test")],
    ],
)
def test_host_check_without_key(anonymous_server, keyed_server, host, expected_status):
    for path in ("/", "/web/main.js", "/metrics", "/v1/devices"):
        assert anonymous_server.http.get(path, headers={"host": host}).status_code == expected_status
    response = anonymous_server.post("composite", {"host": host, "origin": f"http://{host}"}, image=PHOTO, mask=PHOTO)
    assert response.status_code == expected_status
    assert response.is_success or response.json()["code"] == "host_not_allowed"
    with open_raw_stream(anonymous_server, host, expected_status={200: 101, 403: 403}[expected_status]):
        assert keyed_server.http.get("/", headers={"host": host}).status_code == 200


def test_health_check_without_host_header(anonymous_server):
    with sockets.create_connection(("127.0.0.1", anonymous_server.port), 10) as connection:
        connection.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def test_unauthenticated_streams_are_bounded_and_take_no_slot(keyed_server):
    with open_socket(keyed_server.stream_url) as oldest, ExitStack() as connections:
        for _ in range(MAX_PENDING_STREAMS):
            connections.enter_context(open_raw_stream(keyed_server))
        assert [message["code"] for message in oldest.receive_until_close()] == ["full", 1013]
        wait_until(lambda: keyed_server.get_metric("admitted") == 0)
        with open_stream(keyed_server, api_key=KEY, codec="png") as socket:
            assert socket.round_trip(PHOTO, PHOTO)["type"] == "frame"


def test_large_message_requires_valid_start(keyed_server):
    frame = encode(create_noise((1000, 1000)))
    with open_socket(keyed_server.stream_url) as socket:
        socket.send_frame(frame)
        assert [message["code"] for message in socket.receive_until_close()] == ["too_large", 1009]
    with open_socket(keyed_server.stream_url) as socket:
        socket.send_text("start", api_key=KEY, codec="png")
        socket.send_frame(frame, PHOTO)  # without waiting for `ready`
        assert [message["type"] for message in socket.finish()] == ["ready", "frame"]


def test_allowed_origin_gets_cors_headers_on_errors(keyed_server):
    origin = {"origin": "https://app.example"}
    preflight = keyed_server.http.options("/v1/composite", headers={**origin, "access-control-request-method": "POST"})
    rejection = keyed_server.post("composite", origin, image=PHOTO)
    assert (preflight.status_code, rejection.status_code) == (200, 401)
    assert rejection.headers["access-control-allow-origin"] == "https://app.example"


def test_one_log_line_per_request_with_id(server):
    def wait_for_log_lines(request_id):
        return wait_until(lambda: [line for line in server.read_log_lines() if line.get("id") == request_id])

    response = server.http.get('/v1/a%0A"b?key=hidden', headers={"x-request-id": 'not "safe"'})
    (line,) = wait_for_log_lines(response.headers["x-request-id"])
    assert (line["path"], line["status"]) == ('/v1/a\n"b', 404)
    with open_socket(server.stream_url, additional_headers={"X-Request-ID": "mine"}) as socket:
        socket.send_text("start", codec="png")
        socket.send_frame(PHOTO, PHOTO)
        socket.finish()
    (line,) = wait_for_log_lines("mine")
    assert (line["status"], line["frames"]) == (1000, 1)
    assert "hidden" not in server.read_log()
