"""The stored format, expiry, the disk budget, and servers that share a directory."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from mattestream.errors import CapacityError, Problem
from mattestream.server.jobs.execution import MAX_CRASH_COUNT
from mattestream.server.jobs.quota import MIN_FREE_BYTES, DiskQuota
from mattestream.server.jobs.store import JobStore
from tests.clips import decode_video, write_clip
from tests.images import create_noise
from tests.jobs.support import (
    assert_same_video,
    create_counter_clip,
    create_half_mask,
    download_result,
    get_job,
    list_job_files,
    submit_job,
    wait_for_job,
)
from tests.servers import Server, wait_until

# Written by the first server with jobs, which was killed. Never regenerate it: add a sample for a new version.
SAMPLE = Path(__file__).parent / "format-1"


@pytest.fixture
def parts(tmp_path):
    return {"video": create_counter_clip(tmp_path / "clip.mp4", 10), "mask": create_half_mask(), "color": "navy"}


def test_format_version_1_opens(tmp_path):
    root = shutil.copytree(SAMPLE / "jobs", tmp_path / "data/jobs")
    with closing(sqlite3.connect(root / "jobs.sqlite")) as database:
        database.executescript((SAMPLE / "jobs.sql").read_text())
    ids, store = json.loads((SAMPLE / "ids.json").read_text()), JobStore(tmp_path / "data")
    assert store.create_job_id("succeeded") == ids["succeeded"]
    inputs = {field: path.read_bytes() for field, path in store.locate_job(ids["running"]).get_input_paths().items()}
    (store.locate_job(ids["queued"]).files / "attempts").write_text(str(MAX_CRASH_COUNT))
    with Server(data_directory=tmp_path / "data") as server:
        assert len(decode_video(download_result(server, ids["succeeded"], tmp_path / "succeeded.mp4"))) == 5
        assert get_job(server, ids["failed"])["error"]["code"] == "mask_too_short"
        assert get_job(server, ids["cancelled"])["status"] == "cancelled"
        assert "died 5 times" in wait_for_job(server, ids["queued"])["error"]["detail"]
        result = download_result(server, ids["running"], tmp_path / "result.mp4")
        assert server.get_metric("frames_total") < len(decode_video(result))
        (tmp_path / "expected.mp4").write_bytes(server.post("videos", **inputs, color="navy").content)
        assert_same_video(result, tmp_path / "expected.mp4")


def test_other_format_version_is_rejected(tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/store.json").write_text('{"version": 2}')
    with pytest.raises(Problem, match="format version 2"):
        JobStore(tmp_path)


def test_servers_with_one_directory_keep_their_own_settings(tmp_path, parts):
    """A short job_ttl, a small budget and failing writes each affect only their own job."""
    noisy = write_clip(tmp_path / "noisy.mp4", [create_noise((256, 256))], "-vf loop=29:1 -pix_fmt yuv420p")
    large_output = parts | {"video": noisy, "format": "mov", "quality": 100}
    directory = tmp_path / "data"
    with (
        Server(data_directory=directory) as one,
        Server(data_directory=directory, job_ttl=3, max_job_bytes="2MiB") as two,
    ):
        kept_id = submit_job(one, **parts)
        wait_for_job(one, kept_id)
        frame_count = one.get_metric("frames_total")
        expiring_id, oversized_id = submit_job(two, **parts), submit_job(two, **large_output)
        wait_until(lambda: two.read_log().count('"message": "job"') == 2, 120)
        assert '"code": "too_large"' in two.read_log()
        assert one.get_metric("frames_total") == frame_count

        one.process.rlimit(psutil.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        assert wait_for_job(one, submit_job(one, **large_output))["error"]["code"] == "disk_full"
        response = one.post("jobs", **parts | {"background": os.urandom(2 << 20)})
        assert (response.status_code, response.json()["code"]) == (503, "disk_full")

        wait_until(lambda: len(list(directory.glob("jobs/items/*"))) == 2)
        assert {two.http.get(f"/v1/jobs/{job_id}").status_code for job_id in (expiring_id, oversized_id)} == {404}
        assert len(decode_video(download_result(two, kept_id, tmp_path / "kept.mp4"))) == 10
        assert [path.name for path in list_job_files(directory)] == ["result"]
        assert list(directory.glob("jobs/servers/*/upload-*")) == []


@pytest.mark.parametrize(
    ("max_bytes", "free_bytes", "code"), [(500, 10**6, "too_large"), (1200, 10**6, "full"), (10**6, 1200, "disk_full")]
)
def test_reserved_space_is_not_given_to_another_job(tmp_path, monkeypatch, max_bytes, free_bytes, code):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=MIN_FREE_BYTES + free_bytes))
    store = JobStore(tmp_path)
    first, second = store.create_upload(), DiskQuota(store, store.create_upload(), max_bytes)
    DiskQuota(store, first, 10**6).reserve(800)
    with pytest.raises(Problem) as raised:
        second.reserve(600)
    assert raised.value.code == code
    assert not isinstance(raised.value, CapacityError)  # which a running job would retry
    first.delete()
    second.reserve(500)
