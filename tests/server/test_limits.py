"""Input that exceeds a limit is rejected before memory is allocated for it."""

import itertools
import resource
import socket as sockets
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from tests.clips import encode_packets, write_clip
from tests.images import RED, create_left_mask, create_noise, create_solid, encode
from tests.servers import Server, wait_until
from tests.sockets import FORM_CONTENT_TYPE, encode_form, open_raw_stream, open_socket, open_stream, start_upload

PHOTO, MASK = encode(create_solid(RED), "jpeg"), encode(create_left_mask())


@pytest.fixture(scope="module")
def limited_server():
    limits = {
        "still_bytes": "1MiB",
        "message_bytes": "2MiB",
        "video_bytes": "1MiB",
        "video_seconds": 1,
        "video_pixels": 100_000,
    }
    limits |= {"requests": 2, "videos": 1, "streams": 2, "memory_bytes": "64MiB", "stream_side": 1000}
    with Server(client_timeout=2, idle_timeout=3, **{f"max_{name}": limit for name, limit in limits.items()}) as server:
        # Decoding any of the oversized images below would exceed this limit.
        server.process.rlimit(resource.RLIMIT_AS, (server.process.memory_info().vms + (1 << 30),) * 2)
        yield server
        assert [line for line in server.read_log_lines() if line["level"] == "error"] == []


@pytest.fixture(autouse=True)
def check_resources_released(limited_server):
    yield
    wait_until(lambda: limited_server.get_metric("admitted") == limited_server.get_metric("reserved_bytes") == 0)
    wait_until(lambda: not list_temporary_files(limited_server))


def list_temporary_files(server):
    """The open files in the server's temporary directory, including those without a directory entry."""
    targets = []
    for descriptor in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(descriptor.readlink())
    return [target for target in targets if target.is_relative_to(server.scratch)]


def create_oversized_header(format):
    data = bytearray(encode(create_solid(RED), format))
    if format == "png":
        struct.pack_into(">II", data, 16, 60000, 60000)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif format == "jpeg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60000, 60000)
    elif format == "webp":
        struct.pack_into("<HH", data, 26, 16000, 16000)
    else:
        struct.pack_into(*{"gif": ("<HH", data, 6), "bmp": ("<II", data, 18)}[format], 60000, 60000)
    return bytes(data)


@pytest.mark.parametrize("field", ["image", "mask", "background", "overlay"])
@pytest.mark.parametrize("format", ["png", "jpeg", "gif", "bmp", "webp"])
def test_oversized_image_header_returns_413(limited_server, field, format):
    problem = limited_server.post(
        "composite", **{"image": PHOTO, "mask": MASK, field: create_oversized_header(format)}
    ).json()
    assert problem["status"] == 413
    assert problem["detail"].startswith(f"{field}: ")
    assert "100 megapixels" in problem["detail"]


@pytest.mark.parametrize("name", ["in.mp4", "in.ts", "in.webm", "in.gif"])
def test_oversized_video_frame_returns_413(limited_server, tmp_path, name):
    clip = write_clip(tmp_path / name, [create_solid(RED, (1280, 720))] * 2, "")
    assert limited_server.post("videos", video=clip, mask=MASK).status_code == 413


@pytest.mark.parametrize("settings", ["", "-live 1"])
def test_duration_limit_with_and_without_declared_duration(limited_server, tmp_path, settings):
    clip = write_clip(tmp_path / "in.mkv", [create_solid(RED)] * 60, settings)
    assert "limit of 1 s" in limited_server.post("videos", video=clip, mask=MASK).json()["detail"]


def test_body_limit_with_and_without_content_length(limited_server):
    with start_upload(limited_server, length=10**10) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")
    for route, field in (("composite", "image"), ("videos", "video")):
        chunks = iter([encode_form(**{field: bytes(3 << 20)})])
        response = limited_server.http.post(f"/v1/{route}", content=chunks, headers={"content-type": FORM_CONTENT_TYPE})
        assert response.json()["detail"].startswith(f"{field}: the file exceeds the limit of 1.0 MiB")


def test_max_requests_returns_503_until_stalled_uploads_time_out(limited_server):
    with start_upload(limited_server) as first, start_upload(limited_server):
        wait_until(lambda: limited_server.get_metric("admitted", kind="stills") == 2)
        response = limited_server.post("composite", image=PHOTO, mask=MASK)
        assert (response.status_code, response.json()["code"], response.headers["retry-after"]) == (503, "full", "1")
        assert first.recv(4096).startswith(b"HTTP/1.1 408")
    assert limited_server.post("composite", image=PHOTO, mask=MASK).status_code == 200


def test_request_over_memory_budget_is_admitted_only_alone(limited_server):
    large = encode(create_solid(RED, (2000, 2000)), "jpeg")
    with open_stream(limited_server, output_codec="png") as socket:
        socket.round_trip(PHOTO, MASK)
        assert limited_server.post("composite", image=large, mask=MASK).status_code == 503
    wait_until(lambda: limited_server.get_metric("admitted") == 0)
    assert limited_server.post("composite", image=large, mask=MASK).status_code == 200


def test_idle_connections_time_out(limited_server):
    with (
        sockets.create_connection(("127.0.0.1", limited_server.port), 20) as unused,
        open_socket(limited_server.stream_url) as unstarted,
        open_stream(limited_server) as idle,
    ):
        assert unused.recv(1) == b""
        assert [message["code"] for message in unstarted.receive_until_close() + idle.receive_until_close()] == [
            "too_slow",
            1008,
        ] * 2


@pytest.mark.parametrize(
    ("path", "headers", "expected_status"),
    [
        ("/healthz", {"x": "x" * 60_000}, 200),
        ("/healthz", {"x": "x" * 66_000}, 400),
        ("/healthz", {f"x{index}": "x" * 1000 for index in range(100)}, 400),
        ("/healthz?" + "x" * 40_000, {"x": "x" * 40_000}, 400),
    ],
    ids=["within_limit", "one_header", "many_headers", "query_string"],
)
def test_header_size_limit(limited_server, path, headers, expected_status):
    response = limited_server.http.get(path, headers=headers)
    assert response.status_code == expected_status
    assert ("exceed 65536 bytes" in response.text) == (expected_status == 400)


@pytest.mark.parametrize(
    ("prefix", "repeated"),
    [
        (b"GET / HTTP/1.1\r\nX: ", b"x"),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"X: x\r\n"),
        (b"", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"),
    ],
    ids=["header", "trailers", "pipelined_requests"],
)
def test_unbounded_http_input_closes_connection(limited_server, prefix, repeated):
    with (
        sockets.create_connection(("127.0.0.1", limited_server.port), 20) as connection,
        pytest.raises(ConnectionError),
    ):
        connection.sendall(prefix + repeated * ((64 << 20) // len(repeated)))


def test_unread_pongs_close_connection(limited_server):
    pings, initial_rss = (b"\x89\xfd" + bytes(4 + 125)) * 1000, limited_server.process.memory_info().rss
    with open_raw_stream(limited_server, start=b'{"type": "start"}') as connection, pytest.raises(ConnectionError):
        for _ in range(2000):
            connection.sendall(pings)
            assert limited_server.process.memory_info().rss < initial_rss + (30 << 20)


def test_unread_response_closes_connection(limited_server):
    request = b"GET /static-offline-docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with sockets.create_connection(("127.0.0.1", limited_server.port), 20) as connection:
        connection.sendall(request * 40)  # the responses exceed the socket buffers
        assert connection.recv(12) == b"HTTP/1.1 200"
        address = connection.getsockname()
        wait_until(lambda: address not in [each.raddr for each in limited_server.process.net_connections()])


def test_descriptor_exhaustion_returns_503(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 3)
    with Server() as server:
        paths, limits = set(server.scratch.rglob("*")), server.process.rlimit(resource.RLIMIT_NOFILE)
        server.http.get("/healthz")  # opens the keep-alive connection
        used = {int(path.name) for path in Path(f"/proc/{server.process.pid}/fd").iterdir()}
        outcomes = []
        for limit in itertools.islice((number for number in itertools.count() if number not in used), 8):
            server.process.rlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
            response = server.post("videos", video=clip, mask=MASK, color="navy")
            outcomes.append("ok" if response.is_success else (response.status_code, response.json()["code"]))
        assert [outcome for outcome, _ in itertools.groupby(outcomes)] == [(503, "full"), "ok"]
        assert set(server.scratch.rglob("*")) == paths
        wait_until(lambda: not list_temporary_files(server))


def test_max_streams_closes_with_1013(limited_server):
    with open_stream(limited_server), open_stream(limited_server), open_socket(limited_server.stream_url) as third:
        third.send_text("start")
        assert [message["code"] for message in third.receive_until_close()] == ["full", 1013]


def test_oversized_message_or_frame_size_closes_with_1009(limited_server):
    with open_stream(limited_server, codec="webp") as socket:
        with suppress(ConnectionClosed):
            socket.send_frame(encode(create_noise((500, 500)), "jpeg"), MASK)  # still in flight when the stream ends
            socket.send_frame(bytes(3 << 20))
        assert [message["code"] for message in socket.receive_until_close()[-2:]] == ["too_large", 1009]
    with open_socket(limited_server.stream_url) as socket:
        socket.send_text("start", codec="rgb24", width=1001, height=10)
        assert [message["code"] for message in socket.receive_until_close()] == ["too_large", 1009]


@pytest.mark.parametrize("codec", ["h264", "vp8", "vp9"])
def test_oversized_packet_header_is_rejected(limited_server, codec):
    with open_stream(limited_server, codec=codec) as socket:
        assert socket.round_trip(encode_packets([create_solid(RED, (2000, 2000))], codec)[0])["code"] in (
            "too_large",
            "damaged_input",
        )


@pytest.mark.parametrize("mode", ["complete", "live"])
def test_non_reading_stream_client_is_closed_with_bounded_memory(limited_server, mode):
    frame, before = create_noise((640, 360)).tobytes(), limited_server.process.memory_info().rss
    with open_socket(limited_server.stream_url, max_queue=1) as socket:
        socket.send_text("start", codec="rgb24", width=640, height=360, mode=mode, options={"color": "red"})
        with pytest.raises(ConnectionClosed):
            for _ in range(100_000):
                socket.send_frame(frame, MASK)
                assert limited_server.process.memory_info().rss < before + (100 << 20)


def test_full_disk_returns_503_and_recovers(tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_noise((160, 120), seed=seed) for seed in range(20)], "-crf 30")
    unlimited = resource.RLIM_INFINITY
    with Server() as server:
        for max_file_bytes in (
            len(clip.read_bytes()) // 2,
            len(clip.read_bytes()) + 1,
        ):  # for the upload; for the result
            server.process.rlimit(resource.RLIMIT_FSIZE, (max_file_bytes, unlimited))
            response = server.post("videos", video=clip, mask=MASK, format="mov")
            assert (response.status_code, response.json()["code"]) == (503, "disk_full")
        server.process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert server.post("videos", video=clip, mask=MASK, format="mov").status_code == 200


@pytest.fixture(scope="module")
def long_video_form(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "in.mp4"
    clip = write_clip(path, [create_solid(RED)], "-vf scale=640:360,loop=2999:1 -preset ultrafast")
    return encode_form(video=clip.read_bytes(), mask=MASK, color="navy")


def test_killed_server_leaves_no_files(long_video_form):
    with Server() as server:
        paths, frame_count = set(server.scratch.rglob("*")), server.get_metric("frames_total")
        with start_upload(server, "videos", len(long_video_form), long_video_form):
            wait_until(lambda: server.get_metric("frames_total") > frame_count + 100)
            assert len(list_temporary_files(server)) >= 3  # the video, the mask and the result
            server.process.kill()
            server.process.wait()
        assert set(server.scratch.rglob("*")) == paths


def test_disconnect_cancels_video(server, long_video_form):
    before = server.get_metric("frames_total")
    with start_upload(server, "videos", len(long_video_form), long_video_form):
        wait_until(lambda: server.get_metric("frames_total") > before)
    wait_until(lambda: server.get_metric("admitted", kind="videos") == 0)
    assert server.get_metric("frames_total") < before + 1500
    wait_until(lambda: not list_temporary_files(server))


@pytest.mark.parametrize("field", ["video", "mask", "background"])
def test_playlist_upload_opens_no_file_or_url(server, tmp_path, field):
    clip = write_clip(tmp_path / "in.ts", [create_solid(RED)] * 2)
    with sockets.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in (clip, f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                assert (
                    server.post("videos", **{"video": clip, "mask": MASK, field: playlist.encode()}).status_code == 415
                )
        with pytest.raises(BlockingIOError):
            listener.accept()
