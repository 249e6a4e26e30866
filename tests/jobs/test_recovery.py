"""Jobs outlive the server that accepted them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mattestream.client import Client
from tests.jobs.postgres import run_postgres
from tests.jobs.support import (
    assert_same_video,
    create_counter_clip,
    create_half_mask,
    download_result,
    get_job,
    list_job_files,
    submit_job,
)
from tests.servers import Server, wait_until

FRAME_COUNT, SEGMENT_FRAME_COUNT, PREROLL_FRAME_COUNT = 900, 30, 20


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    clip = create_counter_clip(tmp_path_factory.mktemp("inputs") / "clip.mp4", FRAME_COUNT)
    return {"video": clip, "mask": create_half_mask(), "color": "navy"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory, server, parts):
    path = tmp_path_factory.mktemp("expected") / "expected.mp4"
    path.write_bytes(server.post("videos", **parts).content)
    return path


@pytest.fixture
def settings(tmp_path):
    return {"data_directory": tmp_path / "data", "job_segment_seconds": 3, "max_running_jobs": 1}


def wait_for_checkpoints(server, count):
    """The pass runs at most two segments ahead of the checkpoints."""
    wait_until(lambda: list_job_files(server.data_directory, f"segment-{count + 2}"), 120)


def assert_resumed(server, checkpoint_count, extra_frame_count):
    """`extra_frame_count` is the frames of the warm-up and of other jobs."""
    max_frame_count = FRAME_COUNT - checkpoint_count * SEGMENT_FRAME_COUNT + PREROLL_FRAME_COUNT
    assert 0 < server.get_metric("frames_total") - extra_frame_count <= max_frame_count
    assert [line for line in server.read_log_lines() if line["level"] == "error"] == []


def test_jobs_and_a_waiting_client_survive_sigkill_and_sigterm(tmp_path, settings, parts, expected):
    states = []
    with Server(**settings) as first, ThreadPoolExecutor(1) as threads, Client(first.url, patience=120) as client:
        warm_up_frame_count = first.get_metric("frames_total")
        job = client.submit_job(**parts, idempotency_key="key")
        waiting = threads.submit(client.wait_for_job, job.id, on_progress=states.append)
        queued_job = client.submit_job(**parts, end_time=0.5)
        wait_until(lambda: states)
        wait_for_checkpoints(first, 3)
        first.process.kill()
        first.process.wait()

        with Server(port=first.port, **settings) as second:
            wait_for_checkpoints(second, 10)
            second.process.terminate()
            assert second.process.wait(60) == 0
            assert [line for line in second.read_log_lines() if line["level"] != "info"] == []

        with Server(port=first.port, **settings) as third:
            assert client.submit_job(**parts, idempotency_key="key").id == job.id
            assert waiting.result().status == client.wait_for_job(queued_job.id).status == "succeeded"
            assert_same_video(client.download_job(job.id, tmp_path / "result.mp4"), expected)
            assert_resumed(third, 10, warm_up_frame_count + 5)
            assert [path.name for path in list_job_files(third.data_directory)] == ["result"] * 2
            assert len(list(third.data_directory.glob("jobs/servers/*"))) == 1
    progress = [state.progress for state in states]
    assert progress == sorted(progress)


def test_replica_finishes_the_job_of_a_killed_replica(tmp_path, settings, parts, expected):
    with (
        run_postgres() as url,
        Server(database_url=url, **settings) as one,
        Server(database_url=url, **settings) as two,
    ):
        warm_up_frame_count = one.get_metric("frames_total")
        assert two.http.get("/v1/jobs/unknown").status_code == 404
        job_id = submit_job(one, **parts)
        assert get_job(two, job_id)["id"] == job_id
        wait_for_checkpoints(one, 3)
        owner, survivor = (one, two) if one.get_metric("admitted", kind="jobs") else (two, one)
        owner.process.kill()
        assert_same_video(download_result(survivor, job_id, tmp_path / "result.mp4"), expected)
        assert_resumed(survivor, 3, warm_up_frame_count)
        assert not list(one.data_directory.rglob("*.sqlite"))
