"""What only the CUDA back end does. Without a GPU it runs on CPU tensors."""

import os
import subprocess
import sys
from collections import Counter

import cv2
import numpy as np
import pytest

from mattestream import Engine, Frame, Problem
from mattestream.metrics import Meter
from mattestream.server.problems import to_problem
from mattestream.settings import Settings
from tests import needs
from tests.engines import open_engine
from tests.gpus import has_gpu, provide_gpu
from tests.images import NAVY, RED, blend, create_left_mask, create_noise, create_solid, decode, max_difference
from tests.servers import COMMAND, create_environment


@pytest.fixture
def gpu_engine():
    with open_engine("cuda", workers=4) as engine:
        yield engine


@pytest.fixture
def torch(gpu_engine):
    import torch

    return torch


def read_portrait():
    needs.require_model("rvm")
    return decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes())[::8, ::8]


def test_selftest_without_a_gpu_names_the_extra():
    variables = create_environment() | {"CUDA_VISIBLE_DEVICES": ""}
    process = subprocess.run([*COMMAND, "selftest", "--device", "cuda"], env=variables, capture_output=True, text=True)
    assert process.returncode == 1
    assert "mattestream[cuda]" in process.stderr


def test_gpu_is_used_only_by_name_and_after_its_self_test(monkeypatch):
    with provide_gpu():
        from mattestream.backends.cuda import pixels

        with Engine() as engine:
            assert engine.devices.backends[0].name == "cpu"
        monkeypatch.setattr(pixels, "blend_frames", lambda background, *_: background)
        with pytest.raises(Problem, match="cuda:0 failed its self-test"):
            Engine(device="cuda")


def test_device_index_must_exist():
    with provide_gpu(), pytest.raises(Problem, match="this host has cuda:0"):
        Engine(device="cuda:99")


def test_frame_is_uploaded_once_and_downloaded_once(monkeypatch):
    portrait, counts = read_portrait(), Counter()

    class FallbackCounter(Meter):
        def record_host_fallback(self, device, operation):
            counts[operation] += 1

    def count_copies(name, is_copy):
        original = getattr(transfers, name)
        monkeypatch.setattr(
            transfers, name, lambda gpu, frame: counts.update({name: is_copy(frame)}) or original(gpu, frame)
        )

    settings = Settings(device="cuda", model_directory=needs.MODELS)
    with provide_gpu(), Engine(settings, FallbackCounter()) as engine:
        from mattestream.backends.cuda import transfers

        count_copies("upload_frame", transfers.is_on_host)
        count_copies("download_frame", lambda frame: not transfers.is_on_host(frame))
        with engine.open_session(background=create_noise(), feather=1) as session:
            session.process_frame(portrait)
            counts.clear()
            results = list(session.process_frames([portrait] * 3))
    assert counts == {"upload_frame": 3, "download_frame": 3}
    assert 0.1 < (np.abs(results[-1].astype(int) - portrait).max(2) < 2).mean() < 0.5


def test_tensor_gives_tensor(gpu_engine, torch):
    device = gpu_engine.devices.backends[0].gpu.device
    image, mask = create_noise(), create_noise(channels=1, seed=1)
    tensor = torch.tensor(image, device=device)
    for source, mask_source in ((tensor, torch.tensor(mask, device=device)), (tensor / 255, mask)):
        result = gpu_engine.composite_image(source, mask=mask_source, color="navy")
        assert result.device == tensor.device
        assert np.array_equal(result.cpu().numpy(), blend(NAVY, image, mask))
    assert gpu_engine.composite_image(tensor, mask=mask).shape == (48, 64, 4)
    with pytest.raises(Problem, match=r"shape \(3, 48, 64\)"):
        gpu_engine.composite_image(tensor.permute(2, 0, 1), mask=mask)
    with Engine(device="cpu") as cpu_engine, pytest.raises(TypeError, match="NumPy array"):
        cpu_engine.composite_image(tensor, mask=mask)


@pytest.mark.parametrize("operation", ["resize_to_rgb", "apply_guided_filter", "blend_frames"])
def test_device_fault_moves_the_session_to_the_cpu_with_no_frame_lost(gpu_engine, monkeypatch, operation):
    from mattestream.backends.cuda import pixels

    portrait, original, call_count = read_portrait(), getattr(pixels, operation), iter(range(100))

    def fail_on_fourth_call(*arguments):
        if next(call_count) >= 3:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return original(*arguments)

    monkeypatch.setattr(pixels, operation, fail_on_fourth_call)
    frames = [np.roll(portrait, 4 * index, axis=1) for index in range(8)]
    with gpu_engine.open_session(model="rvm", background=create_solid(NAVY)) as session:
        results = list(session.process_frames(frames))
        assert session.backend.name == "cpu"
    for frame, result in zip(frames, results, strict=True):
        assert 0.1 < (result == frame).all(2).mean() < 0.5
        assert max_difference(result[0, 0], NAVY) <= 2


def test_out_of_memory_is_503_and_the_device_stays_in_use(gpu_engine, torch, monkeypatch):
    from mattestream.backends.cuda import pixels

    def exhaust_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with monkeypatch.context() as patch, pytest.raises(MemoryError) as error:
        patch.setattr(pixels, "blend_frames", exhaust_memory)
        gpu_engine.composite_image(create_solid(RED), mask=create_left_mask(), color="navy")
    assert to_problem(error.value).status == 503
    assert not gpu_engine.devices.faults
    assert (
        max_difference(
            gpu_engine.composite_image(create_solid(RED), mask=create_left_mask(), color="navy")[0, -1], NAVY
        )
        == 0
    )


def test_kernels_compile_for_a_gpu():
    has_gpu()
    variables = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.backends.compile_kernels"], env=variables, cwd=needs.ROOT
    )
    assert len(output.splitlines()) == 16


def test_object_model_matches_the_cpu(gpu_engine):
    needs.require_model("u2netp")
    entry, backend = gpu_engine.models.get_entry("u2netp"), gpu_engine.devices.backends[0]
    frame = Frame((cv2.resize(decode(needs.require_data("stills/lemur.png").read_bytes(), "RGB"), (320, 320)),))
    (matte,), _ = entry.get_model(backend).predict_mattes([backend.upload_frame(frame)], [None])
    (expected,), _ = entry.get_model(backend.host).predict_mattes([frame], [None])
    assert not isinstance(matte, np.ndarray)
    assert 0.1 < expected.mean() / 255 < 0.7
    assert cv2.absdiff(backend.download_matte(matte), expected).mean() / 255 < 0.005
