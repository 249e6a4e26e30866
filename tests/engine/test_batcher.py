import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mattestream.batcher import Batcher
from mattestream_kernels import DeviceFault


def run_requests(requests, process=lambda items: items, max_batch_size=16):
    """Submits each (queue key, item, sequence) while the device is busy. Returns the batches and the outcomes."""
    started, release, batches = threading.Event(), threading.Event(), []

    def block_device(items):
        started.set()
        return [release.wait()]

    def run_batch(items):
        batches.append(items)
        return process(items)

    with ThreadPoolExecutor(1) as executor:
        batcher = Batcher(executor, 1, max_batch_size, lambda size: None)
        batcher.submit(block_device, "first", None)
        started.wait()
        futures = [batcher.submit(run_batch, *request) for request in requests]
        release.set()
        return batches, [type(future.exception()) if future.exception() else future.result() for future in futures]


def test_waiting_requests_form_the_next_batch():
    assert run_requests([("a", item) for item in range(5)], max_batch_size=3) == ([[0, 1, 2], [3, 4]], [0, 1, 2, 3, 4])


def test_queues_are_separate_and_the_oldest_runs_first():
    assert run_requests([("a", 0), ("b", 1), ("a", 2), ("b", 3)])[0] == [[0, 2], [1, 3]]


def test_batch_holds_one_request_of_each_sequence():
    assert run_requests([("a", 0, "x"), ("a", 1, "x"), ("a", 2, "y"), ("a", 3, "x")])[0] == [[0, 2], [1], [3]]


def test_sequence_stays_in_order_across_queues():
    assert run_requests([("a", 0), ("b", 1, "x"), ("a", 2, "x")])[0] == [[0], [1], [2]]


def test_invalid_item_fails_alone():
    outcomes = run_requests([("a", item) for item in (1, 2, 0, 4)], lambda items: [4 // item for item in items])[1]
    assert outcomes == [4, 2, ZeroDivisionError, 1]


@pytest.mark.parametrize(("error", "expected"), [(MemoryError, [0, 1, 2, 3]), (DeviceFault, [DeviceFault] * 4)])
def test_batch_is_split_after_memory_error_but_not_after_a_fault(error, expected):
    def process(items):
        if len(items) > 2:
            raise error
        return items

    assert run_requests([("a", item) for item in range(4)], process)[1] == expected


def test_requests_fail_once_the_executor_has_shut_down():
    started, release, executor = threading.Event(), threading.Event(), ThreadPoolExecutor(1)
    batcher = Batcher(executor, 1, 1, lambda size: None)
    running = batcher.submit(lambda items: [started.set() or release.wait()], None, None)
    started.wait()
    waiting = batcher.submit(list, None, None)
    executor.shutdown(wait=False)
    release.set()
    assert running.result(10)
    assert "closed" in str(waiting.exception(10))
    assert "closed" in str(batcher.submit(list, None, None).exception(10))
