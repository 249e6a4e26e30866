"""Start-up, devices and draining."""

import platform
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import fake_acl
from tests.clips import decode_video, write_clip
from tests.images import (
    NAVY,
    RED,
    blend,
    create_left_mask,
    create_noise,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.servers import COMMAND, Server, create_environment, wait_until
from tests.sockets import BACKGROUND, encode_form, open_socket, open_stream, start_upload

PHOTO, MASK = encode(create_solid(RED), "jpeg"), encode(create_left_mask())


def measure_max_error(server, frame_count=12):
    """Runs images and streams concurrently, at a size that does not divide evenly among AI cores."""
    size = (854, 480)
    background = create_noise(size)

    def create_inputs(seed):
        return create_noise(size, seed=seed), create_noise(size, 1, seed)

    def measure_image_error(seed):
        image, mask = create_inputs(seed)
        response = server.post(
            "composite", image=encode(image, "bmp"), mask=encode(mask, "bmp"), background=encode(background, "bmp")
        )
        return max_difference(decode(response.content), blend(background, image, mask))

    def measure_stream_error(first_seed):
        with open_stream(server, codec="rgb24", mask_codec="gray", width=854, height=480) as socket:
            socket.send_image(BACKGROUND, encode(background, "bmp"))
            for seed in range(first_seed, first_seed + frame_count):
                socket.send_frame(*(array.tobytes() for array in create_inputs(seed)))
            results = [np.frombuffer(message["data"], np.uint8) for message in socket.finish()]
        return max_difference(
            results,
            [blend(background, *create_inputs(seed)).ravel() for seed in range(first_seed, first_seed + frame_count)],
        )

    with ThreadPoolExecutor(5) as threads:
        futures = [threads.submit(measure_stream_error, first_seed) for first_seed in (100, 200)] + [
            threads.submit(measure_image_error, seed) for seed in range(frame_count)
        ]
        return max(task.result() for task in futures)


def get_device_health(server):
    return {device["name"]: device["healthy"] for device in server.http.get("/v1/devices").json()["devices"]}


def test_concurrent_results_are_exact_on_cpu(server):
    assert measure_max_error(server) == 0


@pytest.mark.parametrize("chips", [1, 3])
def test_server_uses_every_chip_and_exits_cleanly(chips, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 3)
    with Server(env=fake_acl.create_environment(chips)) as server:
        assert "Using ascend" in server.read_log()
        assert measure_max_error(server) <= 1
        jpeg = server.post(
            "composite", image=PHOTO, mask=MASK, color="navy", threshold=0.5, overlay=encode(create_solid(RED, (3, 3)))
        )
        assert max_difference(get_quadrant_colors(decode(jpeg.content))[:2], [RED, NAVY]) <= 3
        (result := tmp_path / "out.webm").write_bytes(server.post("videos", video=clip, mask=MASK).content)
        assert (
            max_difference(get_quadrant_colors(decode_video(result, "rgba")[0])[:2], [(*RED, 255), (0, 0, 0, 0)]) <= 4
        )
        assert get_device_health(server) == {f"ascend:{chip}": True for chip in range(chips)}
        assert all(server.get_metric("batch_size_count", device=name) for name in get_device_health(server))
        server.process.terminate()
        assert server.process.wait(30) == 0, server.read_log()


@pytest.mark.parametrize(
    ("chips", "expected"), [(2, {"ascend:0": False, "ascend:1": True}), (1, {"ascend:0": False, "cpu": True})]
)
def test_faulted_chip_is_removed_without_frame_loss(chips, expected):
    with Server(device="ascend", env=fake_acl.create_environment(chips, fault_at_synchronize={0: 45})) as server:
        assert all(get_device_health(server).values())
        for _ in range(10):
            assert measure_max_error(server) <= 1
            if not get_device_health(server)["ascend:0"]:
                break
        assert get_device_health(server) == expected
        assert server.get_metric("device_up", device="ascend:0") == 0


@pytest.mark.parametrize(
    ("fault", "expected_text"),
    [
        (None, "set_env.sh"),
        ({"chips": 0}, "chip"),
        ({"missing": ("aclnnSWhere",)}, "aclnnSWhere"),
        ({"wrong_arithmetic": (0,)}, "self-test"),
    ],
)
def test_unusable_ascend_device_exits_with_cause(fault, expected_text):
    variables = create_environment() | (fake_acl.create_environment(**fault) if fault else {})
    process = subprocess.run(
        [*COMMAND, "serve", "--device", "ascend", "--port", "0"],
        env=variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert expected_text in process.stderr


def test_auto_device_reports_rejected_chip():
    with Server(env=fake_acl.create_environment(wrong_arithmetic=(0,))) as server:
        assert get_device_health(server) == {"cpu": True}
        assert "failed its self-test" in server.http.get("/v1/devices").json()["reason"]


def test_sigterm_drains_admitted_work():
    body = encode_form(image=PHOTO, mask=MASK)
    with (
        Server(drain_delay=1) as server,
        open_stream(server, options={"color": "navy"}) as socket,
        start_upload(server, length=len(body)) as connection,
    ):
        wait_until(lambda: server.get_metric("admitted") == 2)
        for _ in range(20):
            socket.send_frame(PHOTO, MASK)
        server.process.terminate()
        wait_until(lambda: server.http.get("/readyz").status_code == 503)
        with open_socket(server.stream_url) as late:
            assert late.receive_until_close()[-1]["code"] == 1012
        *frames, final_message, close = socket.receive_until_close()
        assert ([frame["seq"] for frame in frames], final_message["code"], close["code"]) == (
            list(range(20)),
            "draining",
            1012,
        )
        assert server.post("composite", image=PHOTO, mask=MASK).json()["code"] == "draining"
        connection.sendall(body)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0


@pytest.mark.parametrize(
    ("route", "signals", "drain_timeout"),
    [("videos", [signal.SIGTERM], 0.5), ("composite", [signal.SIGTERM], 0), ("videos", [signal.SIGINT] * 2, 600)],
)
@pytest.mark.parametrize("processes", [1, 2])
def test_shutdown_does_not_wait_for_blocked_threads(tmp_path, route, signals, drain_timeout, processes):
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, time\n"
        "from mattestream.matting import mask\n"
        "def block(*_, **__):\n"
        f"    pathlib.Path({str(tmp_path / 'blocked')!r}).touch()\n"
        "    time.sleep(600)\n"
        "mask.Source.compute_matte = block\n"
    )
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)]).read_bytes()
    body = encode_form(**{"video": clip} if route == "videos" else {"image": PHOTO}, mask=MASK)
    with (
        Server(env={"PYTHONPATH": str(tmp_path)}, drain_timeout=drain_timeout, processes=processes) as server,
        start_upload(server, route, len(body), body) as connection,
    ):
        wait_until((tmp_path / "blocked").exists)
        for number in signals:
            server.process.send_signal(number)
            wait_until(lambda: "Draining." in server.read_log())
        assert connection.recv(4096).startswith(b"HTTP/1.1 503")
        assert server.process.wait(30) == 0


def test_worker_exception_fails_only_its_frame(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from mattestream_kernels.cpu import CpuDevice\n"
        "run = CpuDevice.run\n"
        "CpuDevice.run = lambda self, jobs: 1 / 0 if jobs[0].out.shape[0] == 13 else run(self, jobs)\n"
    )
    failing_image = encode(create_solid(RED, (13, 13)))
    with Server(env={"PYTHONPATH": str(tmp_path)}) as server, open_stream(server, options={"color": "navy"}) as socket:
        assert (
            server.post("composite", image=failing_image, mask=MASK).json()["code"]
            == socket.round_trip(failing_image, MASK)["code"]
            == "internal_error"
        )
        assert server.post("composite", image=PHOTO, mask=MASK).status_code == 200
        assert socket.round_trip(PHOTO, MASK)["type"] == "frame"
        assert "ZeroDivisionError" in server.read_log()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_idle_server_releases_memory():
    with Server(keep_memory_seconds=2) as server:
        before = server.process.memory_info().rss
        photo = encode(create_solid(RED, (8000, 6000)), "jpeg")
        assert server.post("composite", image=photo, mask=encode(create_solid(255)), format="png").status_code == 200
        peak = server.process.memory_info().rss
        assert peak > before + (300 << 20)
        wait_until(lambda: server.process.memory_info().rss < before + (50 << 20))
