"""Ordering, cancellation, updates and device faults, through `Session.submit_frame`."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from mattestream import Engine, Frame
from mattestream.errors import InvalidInputError
from mattestream.frame import RGB
from mattestream.session import FrameAdapter, FrameInput
from tests import fake_acl
from tests.images import NAVY, create_left_mask, create_solid, max_difference

MASK = create_left_mask()


@pytest.fixture(scope="module")
def engine():
    with Engine(device="cpu", workers=4) as opened:
        yield opened


class DelayedAdapter(FrameAdapter):
    """Enters a random subset of three ordered stages, and may fail between them."""

    def __init__(self, index, rng, stage_log):
        self.index, self.stage_log = index, stage_log
        self.stages = [(stage, rng.random() / 1000) for stage in "abc" if rng.random() < 0.7]
        self.fails = rng.random() < 0.15

    async def read_frame(self, context):
        for stage, delay in self.stages:
            time.sleep(delay)
            async with context.run_in_order(stage):
                self.stage_log.setdefault(stage, []).append(self.index)
        if self.fails:
            raise InvalidInputError("injected")
        return FrameInput(Frame((create_solid((self.index, 0, 0)),)), MASK, RGB)

    async def write_frame(self, result, context):
        return result.planes[0]


def run_random_operations(engine, seed):
    rng, stage_log, completed, submitted, blue = random.Random(seed), {}, [], [], 0
    session = engine.open_session(color=(0, 0, blue))
    for index in range(rng.randrange(1, 40)):
        adapter = DelayedAdapter(index, rng, stage_log)
        future = session.submit_frame(adapter)
        future.add_done_callback(lambda future, index=index: future.cancelled() or completed.append(index))
        submitted.append((future, adapter, blue))
        if rng.random() < 0.2:
            session.update_options(color=(0, 0, blue := rng.randrange(256)))
        if rng.random() < 0.3:
            rng.choice(submitted[-3:])[0].cancel()
    session.close(wait=rng.random() < 0.5, cancel=rng.random() < 0.5)
    assert not wait([future for future, _, _ in submitted], 30).not_done
    session.close()
    assert all(indexes == sorted(indexes) for indexes in (completed, *stage_log.values()))
    for future, adapter, blue in submitted:
        if not future.cancelled() and not adapter.fails:
            assert future.result()[0, [0, -1]].tolist() == [[adapter.index, 0, 0], [0, 0, blue]]
        elif not future.cancelled():
            assert isinstance(future.exception(), InvalidInputError)


def test_random_operations_neither_deadlock_nor_reorder(engine):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_random_operations, [engine] * 120, range(120)))
    assert engine.scheduler.get_stall_seconds() == 0
    assert engine.devices.frame_counts.total() == 0


def test_closed_session_rejects_frames(engine):
    with engine.open_session() as session:
        future = session.submit_frame(Frame((create_solid(NAVY),), timestamp=0.25), MASK)
    assert future.done()
    assert future.result().timestamp == 0.25
    with pytest.raises(RuntimeError, match="closed"):
        session.submit_frame(Frame((create_solid(NAVY),)), MASK)


def test_blocked_session_leaves_threads_for_others(engine):
    release = threading.Event()

    class BlockedAdapter(DelayedAdapter):
        async def read_frame(self, context):
            release.wait()
            return await super().read_frame(context)

    with engine.open_session(color="navy") as session:
        for index in range(6):
            session.submit_frame(BlockedAdapter(index, random.Random(0), {}))
        assert engine.composite_image(create_solid(NAVY), mask=MASK).shape == (48, 64, 4)
        assert engine.scheduler.get_stall_seconds() > 0
        release.set()


@pytest.mark.parametrize(("chip_count", "expected_device"), [(1, "cpu"), (2, "ascend:1")])
def test_device_fault_loses_no_frame(chip_count, expected_device):
    frames = [(create_solid((index, 9, 9)), MASK) for index in range(60)]
    with fake_acl.installed(chip_count, fault_at_synchronize={0: 25}), Engine(device="ascend", workers=4) as engine:
        with engine.open_session(background=create_solid(NAVY)) as session:
            assert session.backend.name == "ascend:0"
            results = np.array(list(session.process_frames(frames)))
            assert session.backend.name == expected_device
        assert max_difference(results[:, 0, 0], [(index, 9, 9) for index in range(60)]) <= 1
        assert max_difference(results[:, 0, -1], NAVY) <= 1
