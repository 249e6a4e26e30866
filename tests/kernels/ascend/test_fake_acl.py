"""The fake runtime rejects what a card would reject, and what a card would silently get wrong."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ctypes import byref, c_int64, c_uint64, c_void_p

import numpy as np
import pytest

from tests import fake_acl
from tests.kernels.ascend.support import noise, run_python

UP, DOWN = 1, 2
TYPES = {"f4": 0, "f2": 1, "u1": 4, "?": 12}
REPLACE, BLEND, WHERE = "aclnnBackgroundReplace", "aclnnBlendImagesCustom", "aclnnSWhere"
WORKSPACE = 256


class Harness:
    """CANN called directly, with no help from the back end."""

    def __init__(self, acl):
        self.acl, self.rt = acl, acl.rt
        names = ("nnopbase", "opapi_math", "opapi_cv")
        self.base, math, cv = (ctypes.CDLL(f"{os.environ['ASCEND_HOME_PATH']}/lib64/lib{name}.so") for name in names)
        self.base.aclCreateTensor.restype = c_void_p
        self.libraries = {WHERE: math, REPLACE: cv, BLEND: cv}
        acl.init()
        self.context, _ = self.rt.create_context(0)
        (self.stream, _), (self.other_stream, _) = self.rt.create_stream(), self.rt.create_stream()
        self.card, self.workspace, self.host = self.malloc(4096), self.malloc(WORKSPACE), self.rt.malloc_host(4096)[0]
        self.pinned = np.ctypeslib.as_array((ctypes.c_uint8 * 4096).from_address(self.host))

    def malloc(self, size):
        return self.rt.malloc(size, 0)[0]

    def upload(self, stream=None):
        return self.rt.memcpy_async(self.card, 64, self.host, 64, UP, stream or self.stream)

    def download(self, stream=None):
        return self.rt.memcpy_async(self.host + 64, 64, self.card, 64, DOWN, stream or self.stream)

    def tensor(self, *shape, dtype="u1", at=None, step=1, format_=2):
        strides = [step * stride for stride in np.empty(shape, "u1").strides]
        count = int(np.prod(shape)) * step
        address = c_void_p(at or self.malloc(count * np.dtype(dtype).itemsize))
        dims, strides, storage = ((c_int64 * len(values))(*values) for values in (shape, strides, [count]))
        view = dims, c_uint64(len(shape)), TYPES[dtype], strides, c_int64(0)
        return c_void_p(self.base.aclCreateTensor(*view, format_, storage, c_uint64(1), address))

    def prepare(self, name, *tensors):
        self.executor = c_void_p()
        return self.libraries[name][f"{name}GetWorkspaceSize"](*tensors, byref(c_uint64()), byref(self.executor))

    def prepare_replace(self, *shape, **replacements):
        shape = shape or (8, 8, 3)
        tensors = {name: self.tensor(*shape) for name in ("bkg", "src", "mask", "out")}
        tensors["mask"] = self.tensor(*shape[:2], 1, dtype="f2")
        return self.prepare(REPLACE, *(tensors | replacements).values())

    def launch(self, name=REPLACE, workspace=True, size=WORKSPACE):
        address = c_void_p(self.workspace if workspace else None)
        return self.libraries[name][name](address, c_uint64(size), self.executor, c_void_p(self.stream))


@contextmanager
def open_harness():
    with fake_acl.installed(workspace_bytes=WORKSPACE) as acl:
        yield Harness(acl)
        acl.state.initialized = False


@pytest.fixture
def harness():
    with open_harness() as harness:
        yield harness


def call_on_new_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


MISUSES = [
    ("freed while queued", lambda b: (b.upload(), b.rt.free(b.card))),
    ("freed while queued", lambda b: (b.upload(), b.rt.free_host(b.host))),
    ("freed while queued", lambda b: (b.prepare_replace(), b.launch(), b.rt.free(b.workspace))),
    ("after it was freed", lambda b: (b.rt.free(b.card), b.malloc(4096), b.upload())),
    ("not a live Buffer", lambda b: (b.rt.free(b.card), b.rt.free(b.card))),
    ("mixed up", lambda b: b.rt.free(b.host)),
    ("mixed up", lambda b: b.rt.free_host(b.card)),
    ("past its allocation", lambda b: b.rt.memcpy(b.card + 64, 4096, b.host, 4096, UP)),
    ("past its allocation", lambda b: b.tensor(4097, at=b.card)),
    ("card address where host", lambda b: b.rt.memcpy(b.card, 64, b.host, 64, DOWN)),
    ("host address where card", lambda b: b.tensor(64, at=b.host)),
    ("64-byte aligned", lambda b: b.rt.memcpy_async(b.card + 32, 64, b.host, 64, UP, b.stream)),
    ("64-byte aligned", lambda b: b.tensor(64, at=b.card + 32)),
    (
        "32 spare bytes",
        lambda b: b.prepare_replace(src=b.tensor(8, 8, 3, at=b.card), out=b.tensor(8, 8, 3, at=b.card + 192)),
    ),
    ("finalize with 2 references", lambda b: (b.acl.init(), b.acl.finalize())),
    ("pageable", lambda b: b.rt.memcpy_async(b.card, 64, noise(64).ctypes.data, 64, UP, b.stream)),
    ("not a live Executor", lambda b: (b.prepare_replace(), b.launch(), b.launch())),
    (f"run by {WHERE}", lambda b: (b.prepare_replace(), b.launch(WHERE))),
    ("mismatched sizes", lambda b: b.prepare_replace(src=b.tensor(8, 9, 3))),
    ("2 channels", lambda b: b.prepare_replace(8, 8, 2)),
    ("4 channels", lambda b: b.prepare_replace(8, 8, 4)),
    ("1 channels", lambda b: b.prepare(BLEND, *(b.tensor(8, 8, 1) for _ in range(4)))),
    ("strided", lambda b: b.prepare_replace(src=b.tensor(8, 8, 3, step=2))),
    ("under 32 pixels", lambda b: b.prepare_replace(1, 31, 3)),
    ("over 4096", lambda b: b.prepare_replace(1, 4097, 3)),
    ("overlaps an input", lambda b: b.prepare_replace(480, 854, 3, src=(same := b.tensor(480, 854, 3)), out=same)),
    ("no event between", lambda b: (b.upload(), b.download(b.other_stream))),
    ("no event between", lambda b: (b.download(), b.upload(b.other_stream))),
    ("never recorded", lambda b: b.rt.stream_wait_event(b.stream, b.rt.create_event_ex_with_flag(1)[0])),
    ("finalize:.*Buffer.*Stream", lambda b: b.acl.finalize()),
    ("finalize:.*Executor.*Tensor", lambda b: (b.prepare_replace(), b.acl.finalize())),
    ("finalize:.*Event", lambda b: (b.rt.create_event_ex_with_flag(1), b.acl.finalize())),
]


@pytest.mark.parametrize(("message", "misuse"), MISUSES, ids=[message for message, _ in MISUSES])
def test_misuse_fails_the_test_even_if_caught(message, misuse):
    with pytest.raises(AssertionError, match=message), open_harness() as harness, suppress(harness.acl.state.Misuse):
        misuse(harness)


@pytest.mark.parametrize(
    ("code", "call"),
    [
        (107002, lambda b: call_on_new_thread(b.upload)),
        (107003, lambda b: (b.rt.create_context(0), b.upload())[1]),
        (107000, lambda b: b.rt.synchronize_stream_with_timeout(b.stream, 0)),
        (107001, lambda b: b.rt.set_device(1)),
        (100002, lambda b: b.acl.init()),
        (100000, lambda b: b.rt.malloc(0, 0)[1]),
        (100000, lambda b: b.rt.memcpy(b.card, 63, b.host, 64, UP)),
        (161001, lambda b: b.prepare_replace() or b.launch(workspace=False)),
        (161002, lambda b: b.prepare_replace() or b.launch(size=WORKSPACE - 1)),
        (161001, lambda b: b.prepare_replace(mask=None)),
        (161002, lambda b: b.prepare_replace(mask=b.tensor(8, 8, 1, dtype="f4"))),
        (161002, lambda b: b.prepare_replace(src=b.tensor(8, 8, 3, format_=1))),
        (161002, lambda b: b.prepare(WHERE, b.tensor(3, dtype="?"), b.tensor(4), b.tensor(4), b.tensor(4))),
        (161002, lambda b: b.prepare(WHERE, b.tensor(4, dtype="?"), b.tensor(4), b.tensor(4), b.tensor(2, 4))),
    ],
)
def test_errors_have_the_real_codes_and_a_message_that_is_read_once(harness, code, call):
    assert call(harness) == code
    assert bool(harness.acl.get_recent_err_msg()) == (code != 107002)  # that one belongs to the other thread
    assert harness.acl.get_recent_err_msg() is None


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("acl.rt.get_device_count()", "before init"),
        ("acl.init(); acl.finalize(); acl.rt.get_device_count()", "after finalize"),
        ("acl.init(); os.fork() or acl.rt.get_device_count(); os._exit(os.wait()[1] >> 8)", "forked process"),
    ],
)
def test_call_outside_init_and_finalize_exits(program, message):
    result = run_python(f"import acl, os; {program}")
    assert result.returncode == 70
    assert message in result.stderr.splitlines()[-1]


def test_queued_work_runs_only_at_a_synchronize_and_reads_its_source_then(harness):
    junk, early = harness.pinned[64:128].copy(), np.empty(64, np.uint8)
    harness.pinned[:64] = 1
    harness.upload()
    harness.download()
    harness.pinned[:64] = 2
    harness.rt.memcpy(early.ctypes.data, 64, harness.card, 64, DOWN)
    assert len(set(junk)) > 32 and len(set(early)) > 32
    assert np.array_equal(harness.pinned[64:128], junk)
    harness.rt.synchronize_stream(harness.stream)
    assert set(harness.pinned[64:128]) == {2}


def test_an_event_orders_two_streams(harness):
    event, _ = harness.rt.create_event_ex_with_flag(1)
    harness.pinned[:64] = 5
    harness.upload()
    harness.rt.record_event(event, harness.stream)
    harness.rt.stream_wait_event(harness.other_stream, event)
    harness.download(harness.other_stream)
    harness.rt.synchronize_stream(harness.other_stream)
    assert set(harness.pinned[64:128]) == {5}


def test_blends_round_to_float16_at_every_step(harness):
    rgb, alpha, frame, out = arrays = noise(200, 200, 3), noise(200, 200, 1), noise(200, 200, 3), noise(200, 200, 3)
    addresses = [harness.malloc(array.size) for array in arrays]
    for array, address in zip(arrays, addresses, strict=True):
        harness.rt.memcpy(address, array.size, array.ctypes.data, array.size, UP)
    harness.prepare(BLEND, *(harness.tensor(*array.shape, at=at) for array, at in zip(arrays, addresses, strict=True)))
    harness.launch(BLEND)
    harness.rt.synchronize_stream(harness.stream)
    harness.rt.memcpy(out.ctypes.data, out.size, addresses[-1], out.size, DOWN)
    weight = alpha * np.float16(1 / 255)
    assert np.array_equal(out, np.rint((frame - frame * weight) + rgb * weight))
    assert not np.array_equal(out, np.rint(frame + (rgb - frame.astype(float)) * alpha / 255))
