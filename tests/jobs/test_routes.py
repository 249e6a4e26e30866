"""The job routes, on one server."""

import hashlib
import stat

import httpx
import pytest

from tests.jobs.support import (
    assert_same_video,
    create_counter_clip,
    create_half_mask,
    create_slow_clip,
    download_result,
    get_job,
    list_job_files,
    submit_job,
    wait_for_job,
)
from tests.servers import Server, wait_until

KEY = "secret-api-key"


@pytest.fixture(scope="module")
def server():
    settings = {"max_video_seconds": 1, "max_job_seconds": 900, "max_job_bytes": "8MiB", "job_segment_seconds": 1}
    with Server(api_key=KEY, max_jobs=2, max_running_jobs=1, **settings) as server:
        server.http.headers["Authorization"] = f"Bearer {KEY}"
        assert server.http.get("/v1/jobs/unknown").json()["code"] == "job_not_found"
        assert not server.data_directory.exists()
        assert not any("psycopg" in each.path or "sqlalchemy" in each.path for each in server.process.memory_maps())
        yield server
        assert [line for line in server.read_log_lines() if line["level"] == "error"] == []


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    clip = create_counter_clip(tmp_path_factory.mktemp("inputs") / "clip.mp4", 30)
    return {"video": clip, "mask": create_half_mask(), "color": "navy"}


@pytest.fixture(scope="module")
def slow_parts(tmp_path_factory, parts):
    return parts | {"video": create_slow_clip(tmp_path_factory.mktemp("inputs") / "slow.mp4")}


def get_directory(server, job_id):
    return server.data_directory / "jobs/items" / hashlib.sha256(job_id.encode()).hexdigest()


def test_job_lifecycle(server, parts, tmp_path):
    response = server.post("jobs", **parts)
    job_id, url = response.json()["id"], response.headers["location"]
    assert (response.status_code, url, len(job_id)) == (202, f"/v1/jobs/{job_id}", 32)
    result = download_result(server, job_id, tmp_path / "result.mp4")
    expected = {"id": job_id, "status": "succeeded", "progress": 1, "eta_seconds": 0, "error": None, "format": "mp4"}
    assert get_job(server, job_id) == expected
    assert [path.name for path in (get_directory(server, job_id) / "files").iterdir()] == ["result"]

    partial = server.http.get(f"{url}/result", headers={"Range": "bytes=10-19"})
    assert (partial.status_code, partial.headers["content-type"]) == (206, "video/mp4")
    assert partial.content == result.read_bytes()[10:20]

    assert server.http.delete(url).status_code == 204
    assert not get_directory(server, job_id).exists()
    assert {server.http.get(path).status_code for path in (url, f"{url}/result")} == {404}


def test_result_matches_the_video_route(server, parts, tmp_path):
    options = parts | {"end_time": 1.4}  # within max_video_seconds
    (tmp_path / "expected.mp4").write_bytes(server.post("videos", **options).content)
    result = download_result(server, submit_job(server, **options), tmp_path / "result.mp4")
    assert_same_video(result, tmp_path / "expected.mp4")


def test_jobs_are_private(server, parts):
    job_id = submit_job(server, {"Idempotency-Key": "private-key"}, **parts)
    wait_for_job(server, job_id)
    for method, path in (("POST", ""), ("GET", f"/{job_id}"), ("GET", f"/{job_id}/result"), ("DELETE", f"/{job_id}")):
        assert httpx.request(method, f"{server.url}/v1/jobs{path}", trust_env=False).status_code == 401
    root = server.data_directory / "jobs"
    paths = [root, *root.rglob("*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    stored = b"".join(bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in paths)
    assert [
        secret for secret in (job_id, KEY, "private-key") if secret.encode() in stored + server.read_log().encode()
    ] == []
    assert [each.laddr.port for each in server.process.net_connections() if each.status == "LISTEN"] == [server.port]


def test_cancellation_queue_limit_and_idempotency(server, parts, slow_parts):
    running_id = submit_job(server, **slow_parts)
    job = wait_until(lambda: (job := get_job(server, running_id))["eta_seconds"] and job)
    assert job["status"] == "running"
    assert 0 < job["progress"] < 1
    headers = {"Idempotency-Key": "retry"}
    queued_id = submit_job(server, headers, **parts)
    assert get_job(server, queued_id)["status"] == "queued"
    assert server.http.get(f"/v1/jobs/{queued_id}/result").status_code == 409

    rejected = server.post("jobs", **parts)
    assert (rejected.status_code, "max_jobs=2" in rejected.text) == (503, True)
    assert submit_job(server, headers, **parts) == queued_id
    assert server.post("jobs", headers, **parts | {"color": "red"}).json()["code"] == "idempotency_key_reused"

    for _ in range(2):
        assert server.http.delete(f"/v1/jobs/{running_id}").status_code == 204
    assert get_job(server, running_id)["status"] == "cancelled"
    assert wait_for_job(server, queued_id)["status"] == "succeeded"
    assert [path.name for path in get_directory(server, running_id).iterdir()] == ["job.json"]


@pytest.mark.parametrize(
    ("changes", "status", "code"),
    [
        ({"video": b"not a video"}, 415, "unsupported_format"),
        ({"video": b""}, 422, "missing_input"),
        ({"format": "png"}, 422, "invalid_option"),
        ({"format": "mp4", "color": ""}, 422, "needs_alpha"),
        ({"start_time": 1000}, 413, "too_large"),
        ({"background": bytes(3 << 20)}, 413, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rejected_submission_leaves_no_files(server, parts, changes, status, code):
    files_before = list_job_files(server.data_directory)
    response = server.post("jobs", **parts | changes)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert list_job_files(server.data_directory) == files_before
    assert list(server.data_directory.glob("jobs/servers/*/upload-*")) == []


def test_failed_job_reports_its_problem(server, parts, tmp_path):
    job_id = submit_job(server, **parts | {"mask": create_counter_clip(tmp_path / "short.mp4", 15)})
    job = wait_for_job(server, job_id)
    assert (job["status"], job["error"]["status"], job["error"]["code"]) == ("failed", 422, "mask_too_short")
    assert not (get_directory(server, job_id) / "files").exists()
    assert server.http.get(f"/v1/jobs/{job_id}/result").json()["code"] == "job_not_succeeded"
