"""One server with several worker processes."""

import os
import platform
import select
import signal
import socket as sockets
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests import fake_acl
from tests.images import RED, create_left_mask, create_solid, encode
from tests.jobs.postgres import run_postgres
from tests.jobs.support import create_counter_clip, create_half_mask, get_job, list_job_files, submit_job, wait_for_job
from tests.servers import COMMAND, Server, create_environment, is_running, wait_until
from tests.sockets import encode_form, open_raw_stream, open_socket, open_stream, start_upload

PHOTO, MASK = encode(create_solid(RED), "jpeg"), encode(create_left_mask())
LIMITS = {"max_streams": 7, "max_requests": 3, "max_videos": 1, "max_memory_bytes": "20MB", "max_jobs": 2}
LIMITS["max_message_bytes"] = "4MB"
NAVY = {"options": {"color": "navy"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Skips the warm-up and reports 8 cores. Frames wait while the file `blocked` exists."""
    directory = tmp_path_factory.mktemp("site")
    (directory / "sitecustomize.py").write_text(
        "import os, time\n"
        "from mattestream_kernels.cpu import cores\n"
        "cores.count_usable_cores = lambda: 8\n"
        "from mattestream import warmup\n"
        "from mattestream.matting.mask import Source\n"
        "warmup.warm_up, compute_matte = lambda _: None, Source.compute_matte\n"
        "def compute_matte_when_unblocked(*arguments):\n"
        f"    while os.path.exists({str(directory / 'blocked')!r}):\n"
        "        time.sleep(0.01)\n"
        "    return compute_matte(*arguments)\n"
        "Source.compute_matte = compute_matte_when_unblocked\n"
        "if 'MEMORY_LIMIT' in os.environ:\n"
        "    from mattestream.server import process_count\n"
        "    process_count.get_memory_limit = lambda: int(os.environ['MEMORY_LIMIT'])\n"
    )
    return directory


def create_server(site, **settings):
    return Server(env={"PYTHONPATH": str(site)}, **{"processes": 2} | settings)


@pytest.fixture(scope="module")
def shared_server(site):
    with create_server(site, **LIMITS, max_running_jobs=1, stall_timeout=1, keep_memory_seconds=600) as server:
        server.http.headers["Connection"] = "close"  # so that requests alternate between the processes
        yield server


@pytest.fixture
def server(shared_server):
    wait_until(lambda: shared_server.get_metric("admitted") == shared_server.get_metric("reserved_bytes") == 0)
    wait_until(lambda: shared_server.get_metric("connections") == 1)
    return shared_server


@pytest.fixture(scope="module")
def job_parts(tmp_path_factory):
    clip = create_counter_clip(tmp_path_factory.mktemp("inputs") / "clip.mp4", 10)
    return {"video": clip, "mask": create_half_mask(), "color": "navy"}


@contextmanager
def block_frames(site):
    (site / "blocked").touch()
    try:
        yield
    finally:
        (site / "blocked").unlink()


def count_connections(server, connections):
    """For each worker process, according to the kernel."""
    ports = {connection.getsockname()[1] for connection in connections}
    return [
        sum(bool(each.raddr) and each.raddr.port in ports for each in worker.net_connections())
        for worker in server.process.children()
    ]


def open_streams(resources, server, count):
    return [resources.enter_context(open_stream(server, **NAVY)) for _ in range(count)]


def kill_worker(server, process_index):
    """Only the first generation of workers is in the order of its indexes."""
    (worker := sorted(server.process.children(), key=lambda each: each.pid)[process_index]).kill()
    wait_until(lambda: not is_running(worker))


def test_streams_spread_evenly_and_share_one_limit(server):
    with ExitStack() as resources:
        streams = []
        for _ in range(7):  # round robin would give every stream to one process
            streams += open_streams(resources, server, 1)
            assert server.http.get("/healthz").status_code == 200
            wait_until(lambda: server.get_metric("connections") == server.get_metric("admitted") + 1)
        assert sorted(count_connections(server, [each.connection.socket for each in streams])) == [3, 4]
        with open_socket(server.stream_url) as first, open_socket(server.stream_url) as second:
            for late in (first, second):
                late.send_text("start")
                assert late.receive_until_close()[-1]["code"] == 1013
        assert [server.get_metric("admitted", kind="streams") for _ in range(2)] == [7, 7]


@pytest.mark.parametrize(("route", "limit"), [("composite", 3), ("videos", 1)])
def test_requests_share_one_limit(server, route, limit):
    with ExitStack() as resources:
        for _ in range(limit):
            resources.enter_context(start_upload(server, route))
        wait_until(lambda: server.get_metric("admitted") == limit)
        late_uploads = [resources.enter_context(start_upload(server, route)) for _ in range(2)]
        assert [each.recv(12) for each in late_uploads] == [b"HTTP/1.1 503"] * 2


def test_processes_share_one_memory_budget(server):
    def post_image(size):
        return server.post("composite", image=encode(create_solid(RED, size), "jpeg"), mask=MASK).status_code

    body = encode_form(image=bytes(16_000_000))  # over an equal share of the budget
    with start_upload(server, length=len(body), body=body[:15_000_000]) as upload:
        wait_until(lambda: server.get_metric("reserved_bytes") == 15_000_000)
        assert sorted(count_connections(server, [upload])) == [0, 1]
        assert (post_image((640, 480)), post_image((64, 48))) == (503, 200)
    wait_until(lambda: post_image((640, 480)) == 200)


def test_processes_share_the_limit_of_incomplete_messages(server):
    """The limit is 8 MB, and no process holds over 6."""
    header = b"\x82\xff" + (3_900_000).to_bytes(8) + bytes(4)
    with ExitStack() as resources:
        connections = [resources.enter_context(open_raw_stream(server, start=b'{"type": "start"}')) for _ in range(3)]
        assert sorted(count_connections(server, connections)) == [1, 2]
        for connection in connections:
            assert b'"ready"' in connection.recv(4096)
            connection.sendall(header + bytes(3_000_000))
        assert b"Incomplete stream messages" in select.select(connections, [], [], 30)[0][0].recv(4096)


def test_processes_share_the_limit_of_pending_streams(server):
    with ExitStack() as resources:
        connections = [resources.enter_context(open_raw_stream(server)) for _ in range(514)]
        assert b"512 streams have not sent" in select.select(connections[:4], [], [], 30)[0][0].recv(4096)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_worker_keeps_only_its_share_of_freed_memory(server):
    assert server.post("composite", image=encode(create_solid(RED, (6000, 4000)), "jpeg"), mask=MASK).is_success
    wait_until(lambda: server.get_memory() < server.get_peak_memory() - (100 << 20))


def test_status_routes_describe_every_process(server, site):
    frame_count = server.get_metric("frames_total")
    with ExitStack() as resources:
        streams = open_streams(resources, server, 2)
        with block_frames(site):
            for stream in streams:
                stream.send_frame(PHOTO, MASK)
            wait_until(lambda: [each["queue"] for each in server.http.get("/v1/devices").json()["devices"]] == [2])
        assert [stream.receive_message()["type"] for stream in streams] == ["frame"] * 2
    assert [server.get_metric("frames_total") - frame_count for _ in range(2)] == [2, 2]
    assert server.get_metric("processes") == 2
    assert server.http.get("/metrics").text.count("\nprocess_resident_memory_bytes{") == 2
    assert server.read_log().count("Ready at") == server.read_log().count("Using cpu") == 1


def test_stall_in_one_process_fails_the_health_check_of_another(server, site):
    with open_stream(server, **NAVY) as stream, block_frames(site):
        stream.send_frame(PHOTO, MASK)
        wait_until(lambda: server.http.get("/healthz").json().get("code") == "stalled")
    wait_until(lambda: server.http.get("/readyz").status_code == 200)


def test_jobs_run_once_within_one_quota(server, site, job_parts):
    frame_count = server.get_metric("frames_total")
    with block_frames(site):
        first, second = (submit_job(server, **job_parts) for _ in range(2))
        wait_for_job(server, first, ["running"])
        assert [server.post("jobs", **job_parts).status_code for _ in range(2)] == [503] * 2
        assert [get_job(server, second)["status"] for _ in range(2)] == ["queued"] * 2
        assert server.http.delete(f"/v1/jobs/{second}").status_code == 204
        assert [get_job(server, second)["status"] for _ in range(2)] == ["cancelled"] * 2
    assert wait_for_job(server, first)["status"] == "succeeded"
    assert server.get_metric("frames_total") - frame_count == 10
    assert len(list(server.data_directory.glob("jobs/servers/*"))) == 2
    assert [line for line in server.read_log_lines() if line["level"] == "error"] == []


def test_killed_worker_is_replaced_and_its_share_released(server, site, job_parts):
    with ExitStack() as resources:
        streams = open_streams(resources, server, 6)
        assert all(stream.round_trip(PHOTO, MASK)["type"] == "frame" for stream in streams)
        frame_count, reserved_bytes = server.get_metric("frames_total"), server.get_metric("reserved_bytes")
        with block_frames(site):
            job_id = submit_job(server, **job_parts)
            wait_until(lambda: server.get_metric("admitted", kind="jobs"))
            kill_worker(server, 0)
        wait_until(lambda: server.get_metric("admitted", kind="streams") == 3)
        assert server.http.get("/readyz").status_code == 200
        assert wait_for_job(server, job_id)["status"] == "succeeded"
        wait_until(lambda: server.get_metric("reserved_bytes") == reserved_bytes / 2)
        assert (server.get_metric("frames_total"), server.get_metric("processes")) == (frame_count + 10, 2)
        new_streams = open_streams(resources, server, 4)
        assert all(stream.round_trip(PHOTO, MASK)["type"] == "frame" for stream in new_streams)


def test_job_on_postgres_survives_its_worker(site, job_parts):
    with run_postgres() as url, create_server(site, database_url=url) as server:
        with block_frames(site):
            job_id = submit_job(server, **job_parts)
            wait_until(lambda: server.get_metric("admitted", kind="jobs"))
            kill_worker(server, 0)
        server.http.close()
        server.http = httpx.Client(base_url=server.url, timeout=60, trust_env=False)
        assert wait_for_job(server, job_id)["status"] == "succeeded"
        assert (server.get_metric("frames_total"), len(list_job_files(server.data_directory))) == (10, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_drains_every_process(site, number):
    body = encode_form(image=PHOTO, mask=MASK)
    with create_server(site) as server, ExitStack() as resources:
        workers, streams = server.process.children(), open_streams(resources, server, 2)
        upload = resources.enter_context(start_upload(server, length=len(body)))
        with block_frames(site):
            for stream in streams:
                stream.send_frame(PHOTO, MASK)
            wait_until(lambda: server.http.get("/v1/devices").json()["devices"][0]["queue"] == 2)
            for process in (server.process, *workers):  # as a service manager does
                process.send_signal(number)
            wait_until(lambda: "Draining." in server.read_log())
            assert httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 503
        for stream in streams:
            frame, error, close = stream.receive_until_close()
            assert (frame["type"], error["code"], close["code"]) == ("frame", "draining", 1012)
        server.http.headers["Connection"] = "close"
        while all(map(is_running, workers)):  # the idle worker exits first, and must not reset a connection
            assert server.http.get("/readyz").status_code == 503
        assert server.post("composite", image=PHOTO, mask=MASK).json()["code"] == "draining"
        upload.sendall(body)
        assert upload.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(30) == 0
        assert not any(map(is_running, workers))
        assert (list(server.scratch.iterdir()), server.read_log().count("Draining.")) == ([], 1)


def test_default_count_fits_memory_and_killed_supervisor_leaves_nothing(site):
    with Server(env={"PYTHONPATH": str(site), "MEMORY_LIMIT": str(8 << 30)}, processes="") as server:
        workers = server.process.children()
        assert len(workers) == 2
        assert "ascend is unavailable" in server.http.get("/v1/devices").json()["reason"]
        server.process.kill()
        wait_until(lambda: not any(map(is_running, workers)))
        assert list(server.scratch.iterdir()) == []


@pytest.mark.parametrize(("processes", "expected_count"), [("", 0), (2, 2)])
def test_ascend_has_workers_only_on_request(site, processes, expected_count):
    variables = fake_acl.create_environment()
    variables["PYTHONPATH"] = os.pathsep.join([str(site), variables["PYTHONPATH"]])
    with Server(env=variables, processes=processes, max_memory_bytes="100MB") as server:
        assert len(server.process.children()) == expected_count
        assert server.post("composite", image=PHOTO, mask=MASK, color="navy").status_code == 200
        assert server.get_metric("device_up", device="ascend:0") == 1


@pytest.mark.parametrize("expected_text", ["Cannot listen", "--max-streams", "self-test"])
def test_start_up_error_is_printed_once(expected_text, tmp_path):
    with sockets.create_server(("127.0.0.1", 0)) as occupied:
        settings = {
            "Cannot listen": {"port": occupied.getsockname()[1]},
            "--max-streams": {"max_streams": 0},
            "self-test": {"port": 0, "device": "ascend"},
        }[expected_text]
        variables = create_environment(processes=2, **settings) | fake_acl.create_environment(wrong_arithmetic=(0,))
        process = subprocess.run(
            [*COMMAND, "serve"], env=variables | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True, timeout=100
        )
    assert (process.returncode, process.stderr.count("\n"), list(tmp_path.glob("mattestream*"))) == (1, 1, [])
    assert expected_text in process.stderr
