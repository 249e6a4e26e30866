from contextlib import ExitStack, closing

import pytest

from mattestream_kernels.ascend import limits, open_devices
from tests import fake_acl


@pytest.fixture
def open_chips():
    """Gives the fake runtime's `acl`, then each chip. A misuse or a leak fails the test when they close."""
    with ExitStack() as stack:

        def open_chips(count=1, **faults):
            acl = stack.enter_context(fake_acl.installed(count, **faults))
            return acl, *(stack.enter_context(closing(chip)) for chip in open_devices())

        yield open_chips


@pytest.fixture
def small_slots(monkeypatch):
    """Makes a modest job a huge one."""
    monkeypatch.setattr(limits, "SLOT_BYTES", limits.SLOT_BYTES // 256)
    monkeypatch.setattr(limits, "PIECE_BYTES", limits.PIECE_BYTES // 256)
