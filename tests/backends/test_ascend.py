"""The networks on the Ascend back end, with the fake CANN."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import cv2
import numpy as np
import pytest

from mattestream import Engine
from mattestream.backends.ascend import model as ascend_model
from mattestream.backends.ascend.cache import CacheEntry
from mattestream.backends.ascend.compiler import CompilationError, compile_model
from mattestream.backends.base import Layer
from mattestream.compositing.composite import composite_frame
from mattestream.compositing.mattes import MattedFrame, shape_matte
from mattestream.frame import GRAY, RGB, ColorSpace, Frame
from mattestream.imaging.frames import convert_frame, pack_frame, to_rgb_array
from mattestream.models.registry import REGISTRY
from tests import fake_acl, needs
from tests.fake_acl.models import TARGET, compile_models
from tests.images import create_noise, decode, encode, max_difference
from tests.servers import COMMAND, Server, create_environment
from tests.sockets import open_stream

BT709 = ColorSpace("bt709", full_range=False)
SMALL_SIZE = (256, 144)
MAX_MAD = 0.005


def read_portrait(size):
    pixels = decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes())
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def compute_mad(first, second):
    return cv2.absdiff(first, second).mean() / 255


@contextmanager
def open_ascend(chips=1, **faults):
    """Gives the fake `acl`, and an engine with a small RVM on the chip."""
    faults.setdefault("cache_directory", compile_models(rvm=SMALL_SIZE))
    with (
        mock.patch("mattestream.backends.ascend.backend.run_checks", return_value=iter(())),  # tested elsewhere
        fake_acl.installed(chips, **faults) as acl,
        Engine(device="ascend", model_directory=needs.MODELS, workers=2) as engine,
    ):
        yield acl, engine


def load_rvm(backend):
    return backend.load_model(REGISTRY["rvm"], needs.require_model("rvm"))


def predict_subject(backend, model, frame):
    (prediction,), _ = model.predict_mattes([backend.convert_frame(frame, RGB, SMALL_SIZE)], [None])
    return backend.upsample_matte(frame, prediction)


def test_subject_of_any_size_and_space_matches_the_cpu(monkeypatch):
    monkeypatch.setattr(ascend_model, "MAX_TILE_COUNT", 4)
    with open_ascend() as (_, engine):
        backend, cpu = engine.devices.backends[0], engine.cpu
        model, reference = load_rvm(backend), load_rvm(cpu)
        for size, space in [((701, 395), RGB), ((701, 395), BT709), ((161, 91), GRAY), ((1300, 400), RGB)]:
            frame = Frame((read_portrait(size),))
            frame = Frame((frame.planes[0][..., 1].copy(),), GRAY) if space == GRAY else convert_frame(frame, space)
            subject, expected = predict_subject(backend, model, frame), predict_subject(cpu, reference, frame)
            background = Layer(convert_frame(Frame((create_noise(size),)), subject.space))
            overlay = Layer(convert_frame(Frame((create_noise((8, 6), seed=1),)), subject.space), (2, 2))
            result = backend.composite_layers(background, [Layer(subject), overlay])
            downloaded = backend.download_frame(subject)
            assert 0.1 < expected.alpha.mean() / 255 < 0.6
            assert compute_mad(downloaded.alpha, expected.alpha) < 0.001
            assert compute_mad(to_rgb_array(downloaded), to_rgb_array(expected)) < MAX_MAD
            expected_result = cpu.composite_layers(background, [Layer(downloaded), overlay])
            assert max(map(max_difference, result.planes, expected_result.planes)) <= 1


@pytest.mark.parametrize("space", [RGB, BT709], ids=["rgb", "yuv"])
def test_frame_takes_one_upload_one_download_and_no_allocation(space):
    frame = convert_frame(Frame((read_portrait((700, 300)),)), space)
    with open_ascend() as (acl, engine), engine.open_session(model="rvm", background=create_noise()) as session:
        for index in range(6):
            if index == 3:
                acl.state.counts.clear()
            session.submit_frame(frame).result()
        names = ("uploads", "downloads", "launches", "model_executions", "allocations")
        assert [acl.state.counts[name] / 3 for name in names] == [1, 1, 1, 3, 0]  # the network, and two tiles


@pytest.mark.parametrize(
    "options", [{}, {"blur": 5}, {"color": "navy", "feather": 2, "roi": "9,9,90,60", "scale": 0.5}], ids=str
)
def test_options_that_run_on_the_host_download_the_subject(options):
    image = read_portrait(SMALL_SIZE)
    with open_ascend() as (_, engine), engine.open_session(model="rvm", **options) as session:
        result = session.process_frame(image)
        subject = predict_subject(engine.cpu, load_rvm(engine.cpu), Frame((image,)))
        config = session.state.config
        matted = shape_matte(engine.cpu, MattedFrame(subject.alpha, subject, Frame((image,))), config)
        expected = pack_frame(composite_frame(engine.cpu, matted, config, RGB))
    assert compute_mad(result, expected) < MAX_MAD


def test_sessions_share_the_chips_and_keep_their_own_state():
    frames = [np.roll(read_portrait(SMALL_SIZE), shift, axis=1) for shift in range(3)]
    with open_ascend(2) as (_, engine):
        sessions = [engine.open_session(model="rvm", result="matte") for _ in range(4)]
        assert sorted(session.backend.name for session in sessions) == ["ascend:0"] * 2 + ["ascend:1"] * 2
        futures = [[session.submit_frame(Frame((frame,))) for session in sessions] for frame in frames]
        mattes = [future.result().planes[0] for future in futures[-1]]
        assert all(np.array_equal(matte, mattes[0]) for matte in mattes)
        with engine.open_session(model="rvm", result="matte") as session:
            assert not np.array_equal(session.process_frame(frames[-1]), mattes[0])


LOAD_CALLS = ["load_from_file", "create_desc", "get_desc", "destroy_desc"]
FRAME_CALLS = ["create_dataset", "create_data_buffer", "add_dataset_buffer", "execute_async", "malloc"]
FRAME_CALLS += ["destroy_data_buffer", "destroy_dataset", "memcpy_async", "synchronize_stream_with_timeout"]


@pytest.mark.parametrize("name", [*LOAD_CALLS, *FRAME_CALLS])
def test_failed_call_loses_no_frame_and_leaks_no_handle(name, monkeypatch):
    monkeypatch.setattr("mattestream.backends.ascend.backend.verify_model", lambda *arguments: None)
    image = read_portrait(SMALL_SIZE)
    with open_ascend() as (acl, engine), engine.open_session(model="rvm", color="white") as session:
        if name in FRAME_CALLS:
            session.process_frame(image)
        acl.state.settings.fail_call[name] = failing_call = acl.state.counts[name] + 1
        futures = [session.submit_frame(Frame((image,), timestamp=index)) for index in range(3)]
        results = [future.result() for future in futures]
        assert acl.state.counts[name] >= failing_call
        assert session.backend.name == ("cpu" if name in FRAME_CALLS else "ascend:0")
        assert "matte" not in session.backend.device_stages
    assert [result.timestamp for result in results] == [0, 1, 2]
    for result in results:
        assert 0.4 < (result.planes[0] == 255).all(2).mean() < 0.9
        assert 0.05 < (result.planes[0] == image).all(2).mean() < 0.6
    assert acl.state.live == {}


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"wrong_models": ("network",)}, "failed its self-test at 256x144"),
        ({"wrong_models": ("filter-yuv",)}, "failed its self-test"),
        ({"fail_call": {"execute_async": 1}}, "execute_async returned 500000"),
        ({"soc_name": "Ascend310P1"}, "run `mattestream models --device ascend rvm`"),
    ],
)
def test_unusable_model_runs_on_the_cpu(faults, message, caplog):
    with open_ascend(**faults) as (_, engine):
        backend = engine.devices.backends[0]
        assert predict_subject(backend, load_rvm(backend), Frame((read_portrait(SMALL_SIZE),))).alpha.any()
        assert "matte" not in backend.device_stages
    assert message in caplog.text


def test_streams_stay_on_the_device_if_another_model_falls_back():
    cache_directory = compile_models(rvm=SMALL_SIZE, modnet=(512, 288))
    with open_ascend(cache_directory=cache_directory, wrong_models=("512x288",)) as (acl, engine):
        (backend := engine.devices.backends[0]).load_model(REGISTRY["modnet"], needs.require_model("modnet"))
        assert "matte" not in backend.device_stages
        with engine.open_session(color="navy") as session:
            session.process_frame(read_portrait(SMALL_SIZE))
            acl.state.counts.clear()
            session.process_frame(read_portrait(SMALL_SIZE))
        assert acl.state.counts["model_executions"] == 2


def test_rejection_is_logged_until_a_compilation_succeeds(tmp_path, caplog):
    spec, path = REGISTRY["rvm"], needs.require_model("rvm")
    shutil.copytree(compile_models(rvm=SMALL_SIZE), tmp_path, dirs_exist_ok=True)
    with fake_acl.installed(cache_directory=tmp_path, unsupported_operators=("Conv",)):
        directory = CacheEntry(TARGET, spec, path).directory
        names = {each.name for each in directory.iterdir()}
        with pytest.raises(CompilationError, match=r"E19010.*Conv"):
            list(compile_model(TARGET, spec, path, [(64, 64)]))
        assert {each.name for each in directory.iterdir()} == names | {"rejected.txt"}
        with Engine(device="ascend") as engine:
            load_rvm(backend := engine.devices.backends[0])
            assert "matte" not in backend.device_stages
        assert "ATC rejected network-64x64.om" in caplog.text
        for name in "abc":
            (directory.parent / name).mkdir()
        assert len(list(compile_model(TARGET, spec, path, [SMALL_SIZE]))) == 3  # cached, since this ATC would fail
        assert {each.name for each in directory.iterdir()} == names
        assert sum(each.is_dir() for each in directory.parent.iterdir()) == 2


def test_cache_key_covers_the_file_spec_and_target(tmp_path):
    spec, paths = REGISTRY["modnet"], [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        path.write_text(path.name)
    keys = [(TARGET, spec, path) for path in paths] + [(TARGET, replace(spec, mean=(0, 0, 0)), paths[0])]
    keys += [(TARGET._replace(**{field: "other"}), spec, paths[0]) for field in TARGET._fields]
    assert len({CacheEntry(*key).directory for key in keys}) == len(keys)


def test_models_command_compiles_u2net(tmp_path):
    path, image = needs.require_model("u2netp"), Frame((read_portrait((320, 320)),))
    variables = create_environment() | fake_acl.create_environment(cache_directory=tmp_path)
    command = [*COMMAND, "models", "--device", "ascend", "u2netp", "selfie"]
    process = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count(".om") == 1
    with open_ascend(cache_directory=tmp_path) as (acl, engine):
        models = [backend.load_model(REGISTRY["u2netp"], path) for backend in (engine.devices.backends[0], engine.cpu)]
        assert compute_mad(*(model.predict_mattes([image], [None])[0][0] for model in models)) < MAX_MAD
        assert acl.state.counts["model_executions"] == 2  # the self-test, and this image


def test_server_mattes_an_image_and_a_stream_on_the_device():
    cache_directory = compile_models(rvm=(512, 288), modnet=(480, 480), u2netp=(320, 320))
    pixels = read_portrait((640, 360))
    image = encode(pixels, "jpeg", quality=95)
    with Server(device="ascend", env=fake_acl.create_environment(cache_directory=cache_directory)) as server:
        assert "rvm runs on ascend:0" in server.read_log() and "u2netp runs on ascend:0" in server.read_log()
        image_matte = decode(server.post("composite", image=image, result="matte", format="png").content, "L")
        with open_stream(server, options={"result": "matte"}) as socket:
            stream_matte = [decode(socket.round_trip(image)["data"], "L") for _ in range(3)][-1]
        assert server.http.get("/v1/devices").json()["devices"][0]["stages"]["matte"] == "device"
        assert server.get_metric("host_fallbacks_total", operation="upsample_matte") == 0
        server.process.terminate()
        assert server.process.wait(30) == 0, server.read_log()
    with Engine(device="cpu", model_directory=needs.MODELS) as engine:
        expected = decode(engine.composite_image(image, result="matte", format="png"), "L")
        model, state, frame = load_rvm(engine.cpu), None, Frame((decode(image),))
        for _ in range(3):  # on the whole frame, as on a device
            (prediction,), (state,) = model.predict_mattes([engine.cpu.convert_frame(frame, RGB, (512, 288))], [state])
        expected_stream_matte = engine.cpu.upsample_matte(frame, prediction).alpha
    errors = compute_mad(image_matte, expected), compute_mad(stream_matte, expected_stream_matte)
    assert max(errors) < MAX_MAD


def test_report_records_each_step(tmp_path):
    command = [sys.executable, "-m", "benchmarks.ascend_report", "--only", "selftest", "--output", tmp_path / "r.md"]
    process = subprocess.run(
        command, cwd=needs.ROOT, env=os.environ | fake_acl.create_environment(wrong_arithmetic=(0,))
    )
    report = (tmp_path / "r.md").read_text()
    assert process.returncode == 1
    assert "not on a card" in report and "## selftest: failed (1)" in report and "Ascend310P3" in report
