import threading
from concurrent.futures import Future
from contextlib import closing

import pytest

from mattestream import scheduler as scheduler_module
from mattestream.scheduler import Scheduler


@pytest.fixture
def scheduler():
    with closing(Scheduler(4)) as opened:
        opened.concurrency = 1
        yield opened


def start_function(scheduler, function):
    """The future's result is the function's return value or its exception."""

    async def run_function():
        return function()

    scheduler.start_coroutine(run_function(), (outcome := Future()).set_result)
    return outcome


def test_steps_beyond_the_concurrency_wait_and_run_in_order(scheduler, monkeypatch):
    monkeypatch.setattr(scheduler_module, "_MAX_STEP_DELAY", 1)
    started, release, calls = threading.Event(), threading.Event(), []
    first = start_function(scheduler, lambda: started.set() or (release.wait() and threading.get_ident()))
    started.wait()
    outcomes = [
        start_function(scheduler, lambda index=index: calls.append((index, threading.get_ident())))
        for index in range(20)
    ]
    assert scheduler.queue_depth == 20
    release.set()
    outcomes[-1].result(10)
    assert calls == [(index, first.result()) for index in range(20)]


def test_blocked_steps_do_not_stop_the_others(scheduler):
    barrier = threading.Barrier(4, timeout=10)
    outcomes = [start_function(scheduler, barrier.wait) for _ in range(4)]
    assert {outcome.result(10) for outcome in outcomes} == {0, 1, 2, 3}


def test_failing_callback_does_not_stop_its_thread(scheduler, caplog):
    async def do_nothing():
        pass

    scheduler.start_coroutine(do_nothing(), lambda _: 1 / 0)
    assert start_function(scheduler, lambda: 7).result(10) == 7
    scheduler.close()
    assert "ZeroDivisionError" in caplog.text


def test_closed_scheduler_fails_new_coroutines(scheduler):
    scheduler.close()
    assert "closed" in str(start_function(scheduler, int).result(10))
