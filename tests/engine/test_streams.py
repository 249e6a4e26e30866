"""Stateful mattes, memory and liveness, through a server."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import GREEN, NAVY, RED, create_left_mask, create_solid, decode, encode, max_difference
from tests.matting.synthetic_images import composite_over, create_disc
from tests.servers import COMMAND, Server, create_environment, wait_until
from tests.sockets import open_stream

SIZE = (320, 240)
STUDIO = composite_over(RED, create_disc(softness=3), GREEN).astype(np.uint8)
# Clutter, with some of each color that the lens is covered with.
CLUTTERED_FRAME = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8).repeat(20, axis=0).repeat(20, axis=1)
CLUTTERED_FRAME[100:200, :80], CLUTTERED_FRAME[100:200, 240:] = (45, 45, 45), (150, 120, 90)


def assert_background_is_hidden(response):
    assert response.get("code") == "no_backdrop" or max_difference(decode(response["data"]), NAVY) == 0


@pytest.mark.parametrize("cover", [(45, 45, 45), (150, 120, 90), (30, 60, 200)])
@pytest.mark.parametrize("covered_rows", [240, 200])
def test_covered_lens_does_not_become_the_key(server, cover, covered_rows):
    covered = CLUTTERED_FRAME.copy()
    covered[:covered_rows] = cover
    with open_stream(server, codec="png", options={"matte": "chroma", "color": "navy"}) as socket:
        assert socket.round_trip(encode(CLUTTERED_FRAME))["code"] == "no_backdrop"
        for _ in range(3):
            socket.round_trip(encode(covered))
        for _ in range(6):
            assert_background_is_hidden(socket.round_trip(encode(CLUTTERED_FRAME)))


@pytest.mark.parametrize("options", [{"matte": "chroma"}, {"key_color": "green"}])
def test_camera_turns_away_from_its_screen_and_back(server, options):
    with open_stream(server, codec="png", options={**options, "color": "navy"}) as socket:
        socket.round_trip(encode(STUDIO))
        for _ in range(6):
            assert_background_is_hidden(socket.round_trip(encode(CLUTTERED_FRAME)))
        assert max_difference(decode(socket.round_trip(encode(STUDIO))["data"])[[5, 130], 160], [NAVY, RED]) <= 2


def test_key_is_reset_after_matte_change(server):
    with open_stream(server, codec="png", options={"matte": "chroma", "color": "navy"}) as socket:
        socket.round_trip(encode(STUDIO))
        for matte in ("person", "chroma"):
            socket.send_text("update", options={"matte": matte})
        assert socket.round_trip(encode(CLUTTERED_FRAME))["code"] == "no_backdrop"


def test_key_color_that_matches_nothing(server, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [STUDIO] * 2)
    for route, upload in (("composite", {"image": encode(STUDIO)}), ("videos", {"video": clip})):
        assert server.post(route, **upload, key_color="blue", color="navy").json()["code"] == "no_backdrop"


def test_chroma_videos_that_fade_in_finish(tmp_path):
    frames = [(STUDIO * min(index / 12, 1)).astype(np.uint8) for index in range(30)]
    clip = write_clip(tmp_path / "in.mp4", frames)
    with Server(workers=2) as server, ThreadPoolExecutor(3) as pool:
        responses = list(pool.map(lambda _: server.post("videos", video=clip, matte="chroma", color="navy"), range(6)))
    assert [response.status_code for response in responses] == [200] * 6
    (result := tmp_path / "out.mp4").write_bytes(responses[0].content)
    assert len(played := decode_video(result)) == 30
    assert max_difference(played[-1][[5, 130], 160], [NAVY, RED]) <= 8


@pytest.mark.parametrize("update", [{"key_color": "green"}, {"quality": 50}, {"fit": "contain"}])
def test_unrelated_update_keeps_matte_state(server, update):
    needs.require_model("selfie")
    portrait = decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes())[::6, ::6]
    rng = np.random.default_rng(0)
    frames = [encode((portrait + rng.normal(0, 3, portrait.shape)).clip(0, 255).astype(np.uint8)) for _ in range(10)]

    def run_stream(update):
        with open_stream(server, codec="png", options={"matte": "person", "result": "matte"}) as socket:
            for index, frame in enumerate(frames):
                socket.send_frame(frame)
                if update and index == 4:
                    socket.send_text("update", options=update)
            return [response["data"] for response in socket.finish()]

    assert run_stream(update) == run_stream(None)


def test_idle_streams_reserve_little_memory():
    frame, mask = encode(create_solid(RED, (1920, 1080)), "jpeg"), encode(create_left_mask((1920, 1080)))
    with Server(workers=16) as server, ExitStack() as stack:
        for _ in range(60):
            assert (
                stack.enter_context(open_stream(server, options={"color": "navy"})).round_trip(frame, mask)["type"]
                == "frame"
            )
        wait_until(lambda: server.get_metric("reserved_bytes") < 60 * (12 << 20))


def test_stream_uses_fewer_frames_in_flight_when_memory_is_short():
    frame, mask = encode(create_solid(RED, (1280, 720)), "jpeg"), encode(create_left_mask((1280, 720)))
    with (
        Server(workers=8, max_memory_bytes="40MiB") as server,
        open_stream(server, options={"color": "navy"}) as idle,
        open_stream(server, options={"color": "navy"}) as busy,
    ):
        idle.round_trip(frame, mask)
        for _ in range(30):
            busy.send_frame(frame, mask)
        assert [response["type"] for response in busy.finish()] == ["frame"] * 30


def test_liveness_fails_when_frames_make_no_progress():
    code = """
import threading, mattestream.matting.mask as mask, mattestream.__main__ as program
async def block_forever(*_):
    threading.Event().wait()
mask.Source.compute_matte = block_forever
program.main()
"""
    with (
        Server(command=[sys.executable, "-c", code], stall_timeout=0.5) as server,
        open_stream(server, codec="png") as socket,
    ):
        assert server.http.get("/healthz").status_code == 200
        socket.send_frame(encode(create_solid(RED)), encode(create_left_mask()))
        wait_until(lambda: server.http.get("/healthz").status_code == 503)
        assert server.http.get("/readyz").json()["code"] == "stalled"


@pytest.mark.parametrize("setting", ["fast_model", "best_model", "model_directory"])
@pytest.mark.parametrize("content", [None, b"not a model"])
def test_server_does_not_start_with_an_unusable_model_path(tmp_path, setting, content):
    path = tmp_path / "modle.onnx"
    if content:
        path.write_bytes(content)
    process = subprocess.run(
        [*COMMAND, "serve"],
        env=create_environment(port=0, **{setting: path}),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert process.returncode == 1
    assert str(path) in process.stderr.splitlines()[-1]
