import numpy as np
import pytest

from mattestream_kernels import DeviceFault
from mattestream_kernels.selftest import run_checks
from tests.kernels.ascend.support import blend, run_and_check

ALLOCATIONS_TO_OPEN = 7


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"fault_at_synchronize": {0: 1}}, "507015: AI core exception: injected"),
        ({"fault_at_synchronize": {0: 1}, "fault_code": 507046}, "507046: timed out"),
        ({"fault_at_synchronize": {0: 3}}, "507015"),
        ({"fail_phase_one": 1}, "GetWorkspaceSize returned 561003: kernel not found"),
        ({"fault_at_synchronize": {0: 1}, "invalid_error_text": True}, "507015: AI core exception: injected"),
        ({"fail_phase_one": 3}, "561003"),
        ({"workspace_bytes": 64, "fail_allocation": ALLOCATIONS_TO_OPEN + 1}, "207001: out of memory"),
    ],
)
def test_fault_is_permanent_and_neither_writes_nor_leaks(small_slots, open_chips, faults, message):
    acl, chip = open_chips(**faults)
    jobs = [blend(9, 9), blend(700, 500, 3)]
    before = [job.out.copy() for job in jobs]
    for _ in range(chip.slots + 1):
        with pytest.raises(DeviceFault, match=f"ascend:0 faulted.*{message}"):
            chip.run(jobs)
    assert all(np.array_equal(job.out, original) for job, original in zip(jobs, before, strict=True))
    chip.close()
    assert (acl.state.live, acl.state.initialized) == ({}, False)


def test_another_chip_takes_over_the_same_jobs(open_chips):
    _, healthy, failing = open_chips(2, fault_at_synchronize={1: 2})
    run_and_check(failing, [blend(30, 40, 3)])
    jobs = [blend(30, 40, 3)]
    with pytest.raises(DeviceFault, match="ascend:1"):
        failing.run(jobs)
    failing.close()
    run_and_check(healthy, jobs)


def test_the_self_test_finds_the_chip_with_wrong_arithmetic(open_chips):
    _, *chips = open_chips(2, wrong_arithmetic=(1,))
    assert [next(run_checks(chip)).failure is not None for chip in chips] == [False, True]
