"""Short forms of `make soak`, without its timings."""

import pytest

from benchmarks.soak import trials
from tests.servers import Server


@pytest.fixture(scope="module")
def own_server():
    with Server(max_requests=4) as server:
        yield server
        assert [line for line in server.read_log_lines() if line["level"] == "error"] == []


def test_ten_times_capacity_gets_only_200s_and_503s(own_server):
    result = trials.run_overload(own_server, seconds=2, capacity=4)
    assert {status for status, _ in result.responses} == {200, 503}
    assert result.probe_latencies


@pytest.mark.parametrize("competitor", ["stream", "video"])
def test_paced_stream_is_served_beside_an_unpaced_client(own_server, competitor, tmp_path):
    run = trials.run_paced_stream(own_server, competitor, 40, tmp_path)
    assert len(run.latencies) + run.dropped == 40
    assert len(run.latencies) > 1


def test_usage_levels_off_after_mixed_work_and_dropped_clients(own_server, tmp_path):
    first, second = (trials.run_churn(own_server, 100, 30, 10, tmp_path, seed=0) for _ in range(2))
    assert second.megabytes < first.megabytes + 100
    assert second.threads <= first.threads + 2  # asyncio's own pool may still be growing
    assert second.descriptors <= first.descriptors + 1
    assert second.temporary_files == 0
