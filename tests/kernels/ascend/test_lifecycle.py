import subprocess
import sys
import threading
from contextlib import closing
from types import ModuleType

import pytest

from mattestream_kernels import DeviceUnavailable
from mattestream_kernels.ascend import open_devices
from tests import fake_acl, needs
from tests.kernels.ascend.support import blend, run_and_check, run_python


def test_importing_the_back_end_loads_neither_numba_nor_cann():
    result = run_python("import sys, mattestream_kernels.ascend; print({'numba', 'acl'} & set(sys.modules))")
    assert result.stdout == "set()\n"


@pytest.mark.parametrize(
    ("module", "message"), [(None, "cannot be imported.*set_env.sh"), (ModuleType("acl"), "not CANN's.*Uninstall")]
)
def test_missing_cann_reports_remedy(monkeypatch, module, message):
    monkeypatch.setitem(sys.modules, "acl", module)
    with pytest.raises(DeviceUnavailable, match=message):
        open_devices()


def test_missing_libraries_report_remedy(tmp_path):
    with fake_acl.installed(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCEND_HOME_PATH", str(tmp_path))
        with pytest.raises(DeviceUnavailable, match=r"libnnopbase.*Install CANN"):
            open_devices()
        patch.delenv("ASCEND_HOME_PATH")
        with pytest.raises(DeviceUnavailable, match=r"ASCEND_HOME_PATH is unset.*set_env"):
            open_devices()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chips": 0}, "no Ascend chip.*npu-smi"),
        ({"missing": ("aclnnSWhere",)}, "lack aclnnSWhere.*operator package"),
        ({"missing": ("aclnnBackgroundReplace",)}, "lack aclnnBackgroundReplace"),
        *(({"chips": 2, "fail_allocation": nth}, "out of memory.*npu-smi") for nth in (1, 2, 7, 10)),
    ],
)
def test_failed_open_reports_cause_and_leaks_nothing(settings, message):
    with fake_acl.installed(**settings) as acl, pytest.raises(DeviceUnavailable, match=message):
        open_devices()
    assert acl.state.live == {}
    assert [thread for thread in threading.enumerate() if thread.name.startswith("ascend")] == []


def test_without_blend_images_the_results_are_the_same():
    job, results = blend(48, 85, 3), []
    job.out = job.out.copy()
    for missing in [(), ("aclnnBlendImagesCustom",)]:
        with fake_acl.installed(missing=missing), closing(*open_devices()) as chip:
            chip.run([job])
        results.append(job.out.tobytes())
    assert results[0] == results[1]
    assert "without aclnnBlendImagesCustom" in chip.description


def test_cann_is_finalized_when_the_last_chip_closes_and_can_start_again():
    with fake_acl.installed() as acl:
        for _ in range(2):
            [first], [second] = open_devices(), open_devices()
            first.close()
            first.close()
            run_and_check(second, [blend(9, 9)])
            second.close()
            assert not acl.state.initialized


def test_close_keeps_the_reference_of_another_library():
    with fake_acl.installed() as acl:
        acl.init()
        with closing(*open_devices()) as chip:
            run_and_check(chip, [blend(9, 9)])
        assert acl.finalize() == 0


def test_shared_chips_are_closed_at_exit():
    program = "import numpy, mattestream_kernels as k; print(k.matrix_diag(numpy.array([7]), device='ascend:1'))"
    command = [sys.executable, "-m", "tests.fake_acl", "--chips", "2", sys.executable, "-c", program]
    fake_acl.create_environment()  # skips without a compiler
    result = subprocess.run(command, cwd=needs.ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[[7]]\n", "")


def test_forked_child_raises_device_fault():
    result = run_python("""
import os, numpy, mattestream_kernels as k
k.matrix_diag(numpy.ones(2), device="ascend")
if os.fork():
    print(os.waitstatus_to_exitcode(os.wait()[1]))
else:
    try:
        k.matrix_diag(numpy.ones(2), device="ascend")
    except k.DeviceFault as fault:
        print(fault)
""")
    assert result.stdout == "ascend:0 does not survive a fork; start processes with `spawn`\n0\n"
