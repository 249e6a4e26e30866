"""The fake `acl.mdl` and the fake `atc` reject what CANN's rules forbid."""

import os
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import onnx
import pytest

from mattestream_kernels.ascend import limits
from mattestream_kernels.ascend.models import Execution
from tests import fake_acl

GRAPH = '<ir_version: 8, opset_import: ["": 13]> g (float[1,16] x) => (float[1,16] y) { y = Neg (x) }'
FLAGS = "--framework=5 --model=m.onnx --output=m --soc_version=Ascend310P3 --input_format=NCHW --input_shape=x:1,16"


def run_atc(directory, graph=GRAPH, flags=FLAGS):
    onnx.save(onnx.parser.parse_model(graph), directory / "m.onnx")
    variables = os.environ | fake_acl.create_environment()
    return subprocess.run(["atc", *flags.split()], cwd=directory, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    run_atc(directory := tmp_path_factory.mktemp("model")).check_returncode()
    return directory / "m.om"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Ascend310P3", "Ascend910", "soc_version"),
        ("x:1,16", "x:1,8", "input_shape does not match"),
        ('"": 13', '"": 13, "com.microsoft": 1', "2 opset domains"),
        ("[1,16] x", "[N,16] x", "dynamic shape"),
        ("Neg", "Shape", "operator Shape"),
    ],
)
def test_atc_rejects_invalid_input(tmp_path, old, new, message):
    process = run_atc(tmp_path, GRAPH.replace(old, new), FLAGS.replace(old, new))
    assert process.returncode and message in process.stderr
    assert not (tmp_path / "m.om").exists()


class Harness:
    def __init__(self, acl, path):
        self.acl, self.rt, self.mdl = acl, acl.rt, acl.mdl
        acl.init()
        self.rt.create_context(0)
        self.stream, self.model = self.rt.create_stream()[0], self.mdl.load_from_file(str(path))[0]
        self.memory = self.rt.malloc(4096, 0)[0]

    def create_dataset(self, *addresses, size=64):
        self.dataset = self.mdl.create_dataset()
        for address in addresses:
            self.buffer = self.acl.create_data_buffer(address, size)
            self.mdl.add_dataset_buffer(self.dataset, self.buffer)
        return self.dataset

    def execute_model(self, inputs=None, output_offset=1024, stream=None):
        inputs = inputs or self.create_dataset(self.memory)
        outputs = self.create_dataset(self.memory + output_offset)
        return self.mdl.execute_async(self.model, inputs, outputs, stream or self.stream)


@contextmanager
def open_harness(path):
    with fake_acl.installed() as acl:
        yield Harness(acl, path)
        acl.state.initialized = False


MISUSES = [
    ("another context", lambda h: (h.rt.create_context(0), h.execute_model())),
    ("two streams at once", lambda h: (h.execute_model(), h.execute_model(None, 2048, h.rt.create_stream()[0]))),
    ("2 buffers for 1", lambda h: h.execute_model(h.create_dataset(h.memory, h.memory + 256))),
    ("short buffer", lambda h: h.execute_model(h.create_dataset(h.memory, size=63))),
    ("host address", lambda h: h.execute_model(h.create_dataset(h.rt.malloc_host(64)[0]))),
    ("overlaps another buffer", lambda h: h.execute_model(output_offset=0)),
    ("32 spare bytes", lambda h: h.execute_model(output_offset=64)),
    ("Model changed or destroyed", lambda h: (h.execute_model(), h.mdl.unload(h.model))),
    ("Dataset changed or destroyed", lambda h: (h.execute_model(), h.mdl.destroy_dataset(h.dataset))),
    ("DataBuffer changed", lambda h: (h.execute_model(), h.acl.update_data_buffer(h.buffer, h.memory, 64))),
    ("freed while queued", lambda h: (h.execute_model(), h.rt.free(h.memory))),
    ("finalize:.*DataBuffer.*Dataset.*Model", lambda h: (h.create_dataset(h.memory), h.acl.finalize())),
]


@pytest.mark.parametrize(("message", "misuse"), MISUSES, ids=[message for message, _ in MISUSES])
def test_model_misuse_is_recorded(model_path, message, misuse):
    with (
        pytest.raises(AssertionError, match=message),
        open_harness(model_path) as harness,
        suppress(harness.acl.state.Misuse),
    ):
        misuse(harness)


def test_unknown_gear_is_rejected(model_path):
    with open_harness(model_path) as harness:
        assert harness.mdl.set_dynamic_batch_size(harness.model, harness.create_dataset(), 0, 4) == 100000


def test_executions_chain_on_the_device_and_round_to_float16(open_chips, model_path):
    acl, chip = open_chips()
    model, (region,) = chip.load_model(model_path), chip.buffers.acquire_regions([64])
    values, result = np.linspace(0.1, 1, 16, dtype=np.float32), np.empty(16, np.float32)
    chip.run_models([Execution(model, {"x": values}, [region]), Execution(model, {"x": region}, [result])])
    assert np.array_equal(result, values.astype(np.float16))
    assert (acl.state.counts["uploads"], acl.state.counts["downloads"]) == (1, 1)
    with pytest.raises(ValueError, match="the model expects"):
        chip.run_models([Execution(model, {"x": values[:8]}, [result])])


def test_buffer_pool_reuses_evicts_and_is_bounded(open_chips, monkeypatch):
    monkeypatch.setattr(limits, "POOL_BYTES", 4 * limits.MIB)
    _, chip = open_chips()
    regions = [*chip.buffers.acquire_regions([1]), *chip.buffers.acquire_regions([1])]
    with pytest.raises(MemoryError, match="POOL_BYTES"):
        chip.buffers.acquire_regions([1])
    address = regions.pop().address
    assert chip.buffers.acquire_regions([2])[0].address == address
    regions.clear()
    assert chip.buffers.acquire_regions([3 * limits.MIB])[0].size == 3 * limits.MIB
