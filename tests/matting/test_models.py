"""The model store, with a one-node network and a hub of the test's own on loopback."""

import hashlib
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from click.testing import CliRunner
from huggingface_hub import constants
from onnx import TensorProto, helper

from mattestream import Engine
from mattestream.cli import app
from mattestream.errors import InvalidOptionError, ModelUnavailableError, NoSubjectError
from mattestream.frame import Frame
from mattestream.models import store
from mattestream.models.graphs import identify_model
from mattestream.models.predictions import predict_segmentation
from mattestream.models.registry import REGISTRY
from mattestream.settings import Settings
from tests.images import create_solid
from tests.needs import require_model
from tests.servers import wait_until

SELFIE_REVISION = "be49485c8e027524be38591817fc5cd31bd9d00e"


def create_tiny_network(input_name="pixel_values", shape=(1, 3, 256, 256)):
    """Its alpha is the image's brightness."""
    node = helper.make_node("ReduceMean", [input_name], ["alphas"], axes=[shape.index(3)])
    ends = (
        [helper.make_tensor_value_info(*end)]
        for end in ((input_name, TensorProto.FLOAT, shape), ("alphas", TensorProto.FLOAT, None))
    )
    graph = helper.make_graph([node], "tiny", *ends)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8).SerializeToString()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        hub.responding.wait()
        revision = self.path.partition("/resolve/")[2].split("/")[0]
        self.send_response(hub.status)
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "1" * 40)
        self.send_header("ETag", hashlib.sha256(hub.content).hexdigest())
        self.send_header("Content-Length", str(len(hub.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requests, server.status, server.content, server.responding = (
            [],
            200,
            create_tiny_network(),
            threading.Event(),
        )
        server.responding.set()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        checksum = {"sha256": hashlib.sha256(server.content).hexdigest()}
        monkeypatch.setitem(REGISTRY, "selfie", replace(REGISTRY["selfie"], **checksum))
        for name in [name for name, spec in REGISTRY.items() if "://" in spec.source]:
            changes = {"name": name, "source": f"{endpoint}/resolve/{name}.onnx", "licence": REGISTRY[name].licence}
            monkeypatch.setitem(REGISTRY, name, replace(REGISTRY["selfie"], **changes))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.responding.set()
        server.shutdown()


def list_downloads(hub):
    return [path for method, path in hub.requests if method == "GET" and "/resolve/" in path]


def open_engine(is_serving=False, **settings):
    return Engine(Settings(device="cpu", **settings)) if is_serving else Engine(device="cpu", **settings)


def compute_matte(engine, model="fast"):
    return engine.composite_image(create_solid((255, 255, 255), (48, 48)), model=model, matte="person", result="matte")


def test_creating_an_engine_imports_no_model_library():
    code = "import sys, mattestream; mattestream.Engine(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"onnx", "onnxruntime", "huggingface_hub", "torch"} & set(modules)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("fast", f"/onnx-community/mediapipe_selfie_segmentation/resolve/{SELFIE_REVISION}/onnx/model.onnx"),
        ("rvm", "/resolve/rvm.onnx"),
    ],
)
def test_model_is_downloaded_once_from_its_pinned_source(hub, name, path):
    for _ in range(2):
        with open_engine() as engine, ThreadPoolExecutor(4) as pool:
            assert all(matte.min() > 0 for matte in pool.map(compute_matte, [engine] * 4, [name] * 4))
    assert list_downloads(hub) == [path]


@pytest.mark.parametrize("name", ["fast", "rvm"])
def test_download_with_a_wrong_checksum_is_not_kept(hub, name):
    hub.content += b"tampered"
    with open_engine() as engine, pytest.raises(ModelUnavailableError, match="sha256"):
        compute_matte(engine, name)
    assert not open_engine().models.get_entry(name).is_on_disk()


@pytest.mark.parametrize("location", [None, "someone/their-model"])
def test_cached_download_needs_no_network(hub, location):
    assert open_engine(fast_model=location).models.get_entry("fast").fetch_file().read_bytes() == hub.content
    hub.requests.clear()
    assert compute_matte(open_engine(fast_model=location)).any()
    assert not hub.requests


def test_model_directory_is_used_before_any_download(hub, tmp_path):
    (tmp_path / "selfie.onnx").write_bytes(hub.content)
    assert compute_matte(open_engine(model_directory=tmp_path)).any()
    assert not hub.requests


def test_server_does_not_wait_for_a_slow_download(hub, monkeypatch):
    monkeypatch.setattr(store, "DOWNLOAD_WAIT_SECONDS", 0.05)
    hub.responding.clear()
    engine = open_engine(is_serving=True)
    for _ in range(2):
        with pytest.raises(ModelUnavailableError, match="still being downloaded"):
            compute_matte(engine)
    hub.responding.set()
    engine.models.get_entry("fast").fetch_file()
    assert compute_matte(engine).any()
    assert len(list_downloads(hub)) == 1


@pytest.mark.parametrize(("retry_seconds", "recovers"), [(1000, False), (0, True)])
def test_failed_download_is_retried_after_a_delay(hub, monkeypatch, retry_seconds, recovers):
    monkeypatch.setattr(store, "RETRY_SECONDS", retry_seconds)
    hub.status, engine = 403, open_engine()
    with pytest.raises(ModelUnavailableError, match=r"`mattestream models`.*MATTESTREAM_FAST_MODEL"):
        compute_matte(engine)
    hub.status = 200
    if recovers:
        assert compute_matte(engine).any()
    else:
        with pytest.raises(ModelUnavailableError):
            compute_matte(engine)


@pytest.mark.parametrize("is_downloading", [False, True])
def test_best_does_not_change_algorithm_while_its_detector_is_unavailable(hub, tmp_path, monkeypatch, is_downloading):
    monkeypatch.setattr(store, "DOWNLOAD_WAIT_SECONDS", 0.05)
    (tmp_path / "modnet.onnx").symlink_to(require_model("modnet"))
    hub.status = 403
    if is_downloading:
        hub.responding.clear()
    with pytest.raises(ModelUnavailableError, match="the fast model"):
        compute_matte(open_engine(is_serving=True, model_directory=tmp_path), "best")


def test_best_model_as_a_file_needs_no_download(hub):
    with pytest.raises(NoSubjectError):
        compute_matte(open_engine(best_model=str(require_model("modnet"))), "best")
    assert not hub.requests


def test_client_can_name_only_enabled_models(hub):
    with pytest.raises(InvalidOptionError, match="enabled_models"):
        compute_matte(open_engine(is_serving=True), "rvm")
    assert not hub.requests
    assert compute_matte(open_engine(is_serving=True, enabled_models="rvm"), "rvm").any()


@pytest.mark.parametrize(
    "content", [None, b"not a model", create_tiny_network("something_else")], ids=["missing", "corrupt", "unknown"]
)
def test_unusable_file_is_logged_but_not_named_to_clients(hub, tmp_path, caplog, content):
    path = tmp_path / "private.onnx"
    if content:
        path.write_bytes(content)
    with pytest.raises(ModelUnavailableError, match="MATTESTREAM_FAST_MODEL") as error:
        compute_matte(open_engine(is_serving=True, fast_model=str(path)))
    assert "private" not in error.value.detail
    assert str(path) in caplog.text
    assert not hub.requests


@pytest.mark.parametrize("name", ["fast.onnx", "onnx/model.onnx", "anything.onnx"])
def test_warm_up_loads_from_a_directory_and_downloads_nothing(hub, tmp_path, name):
    (tmp_path / "onnx").mkdir()
    (tmp_path / name).write_bytes(create_tiny_network())
    engine = open_engine(fast_model=str(tmp_path))
    engine.models.load_default_models(engine.cpu)
    (tmp_path / name).unlink()
    assert compute_matte(engine).any()
    assert not hub.requests


@pytest.mark.parametrize(("name", "shape"), [("pixel_values", (1, 3, 256, 256)), ("input_1", (1, 144, 256, 3))])
def test_selfie_in_either_layout(tmp_path, name, shape):
    (tmp_path / "fast.onnx").write_bytes(create_tiny_network(name, shape))
    engine = open_engine(fast_model=str(tmp_path))
    network = engine.models.get_entry("fast").get_model(engine.cpu)
    pixels = np.full((360, 640, 3), (30, 60, 90), np.uint8)
    pixels[:, 320:] += 100
    for mirrored in (False, True):
        assert predict_segmentation(network, Frame((pixels,)), mirrored).alpha[50, [0, -1]].tolist() == [60, 160]


@pytest.mark.parametrize(("name", "output"), [("selfie", "probability"), ("modnet", "alpha"), ("rvm", "coefficients")])
def test_network_is_identified_from_its_file(monkeypatch, name, output):
    monkeypatch.undo()  # restores the registry
    assert identify_model(require_model(name)).output == output


def run_models_command(*arguments):
    result = CliRunner().invoke(app, ["models", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_list_shows_licence_and_state_without_a_download(hub):
    assert re.search(r"^rvm +person .* MB +GPL-3.0 +not downloaded$", run_models_command("--list"), re.M)
    assert not hub.requests
    path = run_models_command("rvm").split()[-1]
    assert run_models_command("--list", "rvm").endswith(f"{path}\n")


def test_output_directory_serves_as_model_directory(hub, tmp_path, monkeypatch):
    output_directory = tmp_path / "new" / "models"
    monkeypatch.setenv("MATTESTREAM_BEST_MODEL", "rvm")
    for _ in range(2):  # the second run finds the files where it would write them
        run_models_command("--output-directory", output_directory)
        monkeypatch.setenv("MATTESTREAM_MODEL_DIRECTORY", str(output_directory))
    files = {path.name: path.read_bytes() for path in output_directory.iterdir()}
    assert files == dict.fromkeys(["selfie.onnx", "rvm.onnx", "isnet.onnx"], hub.content)
    assert len(list_downloads(hub)) == 3


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"selfie", "modnet", "rvm", "u2netp", "isnet"}),
        ({"fast_model": "selfie", "best_model": "modnet", "object_model": "u2net"}, {"selfie", "modnet", "u2net"}),
    ],
)
def test_settings_choose_the_default_downloads(settings, expected):
    assert {entry.file.location for entry in open_engine(**settings).models.list_default_entries()} == expected


def test_offline_variable_prevents_a_download_by_url(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelUnavailableError, match="HF_HUB_OFFLINE"):
        compute_matte(open_engine(), "rvm")
    assert not hub.requests


@pytest.mark.parametrize("status", [200, 403])
def test_stream_does_not_wait_for_its_corrector(hub, tmp_path, status):
    (tmp_path / "selfie.onnx").write_bytes(hub.content)
    hub.responding.clear()
    hub.status = status
    with open_engine(model_directory=tmp_path) as engine, engine.open_session(result="matte") as session:
        assert session.process_frame(create_solid((255, 255, 255), (48, 48))).any()
        hub.responding.set()
        wait_until(lambda: list_downloads(hub))
        if status == 200:
            wait_until(engine.models.get_entry("rvm").is_on_disk)
        else:
            assert all(session.process_frame(create_solid((255, 255, 255), (48, 48))).any() for _ in range(20))
    assert list_downloads(hub) == ["/resolve/rvm.onnx"]


def test_concurrent_downloads_fetch_a_model_once(hub):
    file = open_engine().models.get_entry("rvm").file
    with ThreadPoolExecutor(4) as threads:  # a file lock excludes threads as it does processes
        paths = {future.result() for future in [threads.submit(file.download) for _ in range(4)]}
    assert ([path.read_bytes() for path in paths], len(list_downloads(hub))) == ([hub.content], 1)
