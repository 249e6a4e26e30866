import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mattestream_kernels import DeviceFault
from mattestream_kernels.ascend import limits
from mattestream_kernels.ascend.slot import Slot
from tests.kernels.ascend.support import blend, blend_over, noise, run_and_check


@pytest.fixture
def queued(monkeypatch):
    """Released once for each round that has been queued."""
    semaphore, enqueue = threading.Semaphore(0), Slot.enqueue
    monkeypatch.setattr(Slot, "enqueue", lambda *args, **kwargs: (enqueue(*args, **kwargs), semaphore.release()))
    return semaphore


def hold_synchronizes(acl):
    """Keeps the chip busy until the returned event is set."""
    proceed, synchronize = threading.Event(), acl.rt.synchronize_stream_with_timeout
    acl.rt.synchronize_stream_with_timeout = lambda *arguments: (proceed.wait(30), synchronize(*arguments))[1]
    return proceed


def test_every_slot_is_queued_on_its_own_stream_before_the_first_finishes(open_chips, queued):
    acl, chip = open_chips()
    proceed, background = hold_synchronizes(acl), noise(30, 40, 3)
    with ThreadPoolExecutor(chip.slots) as callers:
        runs = [callers.submit(run_and_check, chip, [blend_over(background)]) for _ in range(chip.slots)]
        assert all(queued.acquire(timeout=30) for _ in runs)
        busy = [stream for stream in acl.streams.list_streams() if stream.queued]
        # Each waits for the uploads before it, but not for a launch or a download: a stream's last two tasks.
        waits = [(stream.follows[other], other.follows[other]) for stream in busy for other in set(busy) - {stream}]
        proceed.set()
    assert [run.result() for run in runs] == [None] * 3
    assert len(busy) == 3
    assert all(awaited <= tasks - 2 for awaited, tasks in waits)


def test_many_callers_on_several_chips_get_their_own_results(open_chips, monkeypatch):
    monkeypatch.setattr(limits, "BACKGROUND_BYTES", 20_000)
    _, *chips = open_chips(3, workspace_bytes=64)
    backgrounds = [noise(20 + index, 50, 3) for index in range(7)]
    batches = [[blend_over(backgrounds[index % 7]), blend(5, index + 1)] for index in range(150)]
    with ThreadPoolExecutor(16) as callers:
        list(callers.map(run_and_check, chips * 50, batches))
    assert [(chip.name, chip.kind) for chip in chips] == [(f"ascend:{index}", "ascend") for index in range(3)]


def test_fault_propagates_to_in_flight_and_queued_batches(open_chips, queued):
    acl, chip = open_chips(fault_at_synchronize={0: 1})
    proceed = hold_synchronizes(acl)
    with ThreadPoolExecutor(8) as callers:
        runs = [callers.submit(chip.run, [blend(9, 9)]) for _ in range(8)]
        assert all(queued.acquire(timeout=30) for _ in range(chip.slots))
        proceed.set()
    assert [type(run.exception()) for run in runs] == [DeviceFault] * 8


def test_close_lets_a_batch_in_flight_finish(open_chips, queued):
    acl, chip = open_chips()
    proceed = hold_synchronizes(acl)
    with ThreadPoolExecutor(2) as callers:
        run = callers.submit(run_and_check, chip, [blend(9, 9)])
        assert queued.acquire(timeout=30)
        closed = callers.submit(chip.close)
        proceed.set()
    assert (run.exception(), closed.exception()) == (None, None)
    with pytest.raises(DeviceFault, match="closed"):
        chip.run([blend(9, 9)])


def test_an_interrupted_caller_leaves_the_chip_usable(open_chips, queued):
    acl, chip = open_chips()
    proceed = hold_synchronizes(acl)

    def signal_once_queued():
        queued.acquire(timeout=30)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def interrupt(*_):
        proceed.set()
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        threading.Thread(target=signal_once_queued).start()
        with pytest.raises(KeyboardInterrupt):
            chip.run([blend(90, 90)])
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert acl.streams.list_queued_spans() == []
    run_and_check(chip, [blend(90, 90)])
