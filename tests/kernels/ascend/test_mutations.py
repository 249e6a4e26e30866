"""The fake runtime catches a back end that has been broken on purpose."""

import pytest

from mattestream_kernels import DeviceFault
from mattestream_kernels.ascend import forms, operators
from mattestream_kernels.ascend.context import Stream
from tests.kernels.ascend.support import blend, run_and_check, run_python

SWALLOWING_PROGRAM = """
import contextlib, numpy
from mattestream_kernels.ascend import context, open_devices
from mattestream_kernels.jobs import Blend
{mutation}
[chip] = open_devices()
plane = numpy.zeros((9, 9), numpy.uint8)
for _ in range(2):
    with contextlib.suppress(BaseException):
        chip.run([Blend.plan(plane, plane, plane, constant_background=True)])
"""


def test_a_skipped_synchronize_gives_a_wrong_result(open_chips, monkeypatch):
    _, chip = open_chips()
    monkeypatch.setattr(Stream, "synchronize", lambda stream: None)
    with pytest.raises(AssertionError, match="wrong result"):
        run_and_check(chip, [blend(480, 854, 3)])


@pytest.mark.parametrize(
    ("order", "error", "message"),
    [((1, 0, 2, 3), AssertionError, "wrong result"), ((0, 2, 1, 3), DeviceFault, "161002")],
)
def test_two_swapped_tensors_are_caught(open_chips, monkeypatch, order, error, message):
    for module in (forms, operators):
        monkeypatch.setattr(module, "BACKGROUND_REPLACE", module.BACKGROUND_REPLACE._replace(argument_order=order))
    _, chip = open_chips()
    with pytest.raises(error, match=message):
        run_and_check(chip, [blend(480, 854)])


@pytest.mark.parametrize(
    ("mutation", "message"),
    [
        (
            "context.Stream.synchronize = lambda self: setattr(self, '_completed_count', self._enqueued_count)",
            "without a synchronize",
        ),
        (
            "context.Stream.record_event = lambda self, event: self._call('rt.record_event', self.handle, event)",
            "not a live Stream",
        ),
        ("from mattestream_kernels.ascend import forms; forms.get_tensor_stride = int", "32 spare bytes"),
        ("context.Context.close = lambda self: None", "left at finalize"),
        ("import atexit, acl; atexit.register = lambda handler: None", "never finalized"),
        (
            "import queue; from mattestream_kernels.ascend import chip; chip.LifoQueue = queue.Queue\n"
            "context.Stream.synchronize = context.Stream.wait_for_event = lambda *arguments: None",
            "no event between",
        ),
    ],
)
def test_a_misuse_ends_the_process_though_every_exception_is_swallowed(mutation, message):
    result = run_python(SWALLOWING_PROGRAM.format(mutation=mutation))
    assert result.returncode == 70
    assert message in result.stderr.splitlines()[-1]
