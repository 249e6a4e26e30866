"""Two real servers behind a real HAProxy. The REST clients do not retry, so none can hide a lost request."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import yaml

from mattestream.client import Client, Dropped, KeyFrameWanted, StreamFrame
from tests.clips import decode_packets, encode_packets
from tests.deploy.balancer import run_balancer
from tests.deploy.programs import DEPLOY
from tests.images import (
    NAVY,
    blend,
    create_left_mask,
    create_noise,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.servers import Server, run_repeatedly, wait_until
from tests.sockets import open_stream

FILES = {"image": encode(create_noise()), "mask": encode(create_left_mask())}
EXPECTED = blend(NAVY, create_noise(), create_left_mask())
GRAY_FRAMES = [create_solid((4 * index,) * 3) for index in range(60)]
START = {"codec": "png", "options": {"color": "navy"}}
SHIPPED = yaml.safe_load((DEPLOY / "parts.yaml").read_text())["services"]["cpu"]["environment"]


def create_replica(host, port=0):
    return Server(host=host, port=port, device="cpu", workers=1, drain_delay=SHIPPED["MATTESTREAM_DRAIN_DELAY"])


@pytest.fixture(scope="module")
def survivor():
    with create_replica("127.0.0.2") as server:
        yield server


@pytest.fixture(scope="module")
def keyed():
    """Like a replica in a container, it accepts any Host."""
    with Server(api_key="secret") as server:
        yield server


@pytest.fixture
def other(survivor):
    with create_replica("127.0.0.3", survivor.port) as server:
        yield server


@pytest.fixture
def balancer(survivor, other):
    with run_balancer(survivor, other) as running:
        yield running


def check_pixels(image):
    assert (decode(image, "RGB") == EXPECTED).all()


def check_response(response):
    assert response.status_code == 200, response.text
    check_pixels(response.content)


def check_image_request(balancer):
    check_response(balancer.post("composite", **FILES, color="navy"))


def check_frame(socket):
    check_pixels(socket.round_trip(*FILES.values())["data"])


def generate_load(balancer, clients=3):
    return run_repeatedly(lambda: check_image_request(balancer), clients)


@contextmanager
def hold_uploads(balancer, *servers):
    """One accepted request on each server, whose last byte is sent when the block ends."""
    form = httpx.Request("POST", "/", files=FILES, data={"color": "navy"})
    body, release = form.read(), threading.Event()

    def generate_body():
        yield body[:-1]
        release.wait()
        yield body[-1:]

    with ThreadPoolExecutor() as threads:
        uploads = [
            threads.submit(balancer.http.post, "/v1/composite", content=generate_body(), headers=form.headers)
            for _ in servers
        ]
        try:
            wait_until(lambda: all(server.get_metric("admitted", kind="stills") for server in servers))
            yield
        finally:
            release.set()
    for upload in uploads:
        check_response(upload.result())


def test_work_goes_to_the_replica_with_fewest_connections(balancer, survivor, other):
    with open_stream(balancer, **START) as socket:
        check_frame(socket)
        busy, idle = (survivor, other) if survivor.get_metric("admitted", kind="streams") else (other, survivor)
        with open_stream(balancer, **START):
            assert [server.get_metric("admitted", kind="streams") for server in (busy, idle)] == [1, 1]
        wait_until(lambda: not idle.get_metric("admitted", kind="streams"))

        before = busy.get_metric("frames_total")
        for _ in range(6):
            check_image_request(balancer)
        assert busy.get_metric("frames_total") - before < 3  # round robin would give it 3
        assert socket.finish() == []


def test_stopping_a_replica_under_load_loses_nothing(balancer, survivor, other):
    with open_stream(balancer, **START) as first, open_stream(balancer, **START) as second:
        before = other.get_metric("frames_total")
        check_frame(first)
        draining, surviving = (first, second) if other.get_metric("frames_total") > before else (second, first)

        with ExitStack() as uploads:
            uploads.enter_context(hold_uploads(balancer, survivor, other))
            with generate_load(balancer):
                wait_until(lambda: other.get_metric("requests_total", route="/v1/composite", status="200") > 5)
                for _ in range(10):
                    draining.send_frame(*FILES.values())
                other.process.terminate()
                *frames, _, close = draining.receive_until_close()  # from here on it rejects new work
                uploads.close()
                assert other.process.wait(60) == 0
                check_image_request(balancer)

        assert (len(frames), close["code"]) == (10, 1012)
        for frame in frames:
            check_pixels(frame["data"])
        check_frame(surviving)


@contextmanager
def open_client_stream(balancer, survivor, other, *arguments, **options):
    """Opens client streams until one is on `other`, and yields that one."""
    with Client(str(balancer.http.base_url)) as client:
        wait_until(lambda: not survivor.get_metric("admitted", kind="streams"))
        with ExitStack() as streams:
            while not other.get_metric("admitted", kind="streams"):
                opened = streams.enter_context(client.stream(*arguments, color="navy", **options))
            yield opened


@pytest.mark.parametrize(("codec", "output_codec"), [("vp8", "vp8"), ("h264", "h264"), ("h264", "vp9")])
def test_complete_stream_stays_decodable_across_a_failover(balancer, survivor, other, codec, output_codec):
    units = encode_packets(GRAY_FRAMES, codec, key_frame_interval=25)
    with open_client_stream(balancer, survivor, other, codec, output_codec=output_codec) as client_stream:
        for unit in units[:30]:
            client_stream.send(unit, create_left_mask())
        results = [client_stream.receive() for _ in range(30)]
        other.process.terminate()
        assert other.process.wait(60) == 0
        results += client_stream.map(units[30:])
    assert [result.seq for result in results] == list(range(60))
    assert results[30].is_key
    frames = decode_packets([result.data for result in results], output_codec)
    assert (
        max_difference(
            [get_quadrant_colors(frame)[:2] for frame in frames], [[frame[0, 0], NAVY] for frame in GRAY_FRAMES]
        )
        <= 8
    )


@pytest.mark.parametrize(("codec", "uses_map"), [("vp8", True), ("h264", True), ("h264", False)])
def test_live_stream_resumes_at_a_key_frame_after_a_failover(balancer, survivor, other, codec, uses_map):
    units = encode_packets(GRAY_FRAMES, codec, key_frame_interval=25)
    with open_client_stream(balancer, survivor, other, codec, mode="live") as client_stream:
        client_stream.send(units[0], create_left_mask())
        results = [client_stream.receive()]
        other.process.terminate()
        assert other.process.wait(60) == 0
        if uses_map:
            results += client_stream.map(units[1:])
        else:
            for unit in units[1:]:
                client_stream.send(unit)
            client_stream.end()
            responses = list(client_stream)
            assert {type(response) for response in responses} == {Dropped, KeyFrameWanted, StreamFrame}
            assert [each.seq for each in responses if not isinstance(each, KeyFrameWanted)] == list(range(1, 60))
            results += [response for response in responses if isinstance(response, StreamFrame)]
    assert (results[1].seq >= 25, results[-1].seq) == (True, 59)
    frames = decode_packets([result.data for result in results], codec)
    expected = [[GRAY_FRAMES[result.seq][0, 0], NAVY] for result in results]
    assert max_difference([get_quadrant_colors(frame)[:2] for frame in frames], expected) <= 8


def test_new_work_succeeds_straight_after_a_replica_is_killed(balancer, other):
    other.process.kill()
    other.process.wait()
    for _ in range(4):
        check_image_request(balancer)
        with open_stream(balancer, **START) as socket:
            check_frame(socket)


@pytest.mark.parametrize(
    ("has_key", "host", "origin", "status"),
    [
        ("", "localhost:8000", "http://localhost:8000", 200),
        ("", "localhost:8000", "http://elsewhere.test", 403),
        ("", "rebound.test:8000", "http://rebound.test:8000", 403),
        ("yes", "matte.test", "https://matte.test", 200),
    ],
)
def test_a_page_may_call_only_its_own_host(keyed, has_key, host, origin, status):
    with run_balancer(keyed, HAS_API_KEY=has_key) as balancer:
        assert balancer.http.get("/healthz", headers={"Host": host, "Origin": origin}).status_code == status


def test_rejection_reaches_a_client_during_upload(keyed):
    with run_balancer(keyed, HAS_API_KEY="yes") as balancer:
        assert balancer.post("videos", video=bytes(20 << 20)).status_code == 401
        check_response(balancer.post("composite", {"Authorization": "Bearer secret"}, **FILES, color="navy"))
