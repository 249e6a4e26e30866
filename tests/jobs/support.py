"""Small clips whose every frame is identifiable, and calls to the job routes."""

import numpy as np

from tests.clips import H264, decode_video, ffmpeg, get_frame_times, get_track, write_clip
from tests.images import encode
from tests.servers import wait_until

RATE, SIZE = 10, 64
FINISHED = ("succeeded", "failed", "cancelled")
TONE = "-f lavfi -i sine=440:r=48000"


def create_counter_clip(path, frame_count, settings=f"{H264} -g 10 -c:a aac", inputs=TONE):
    """Frame N is gray at a level that differs from its neighbors', over a continuous tone."""
    frames = [np.full((SIZE, SIZE, 3), 30 + index * 23 % 200, np.uint8) for index in range(frame_count)]
    return write_clip(path, frames, f"{settings} -t {frame_count / RATE}", RATE, inputs)


def create_half_mask():
    return encode(np.repeat(np.array([[255, 0]], np.uint8), SIZE // 2, 1).repeat(SIZE, 0), "png")


def create_slow_clip(path):
    """It takes long enough that a test can act while its job runs."""
    ffmpeg("-f lavfi -i color=red:s=64x36:r=30:d=1 -vf loop=599:30,setpts=N/30/TB -preset ultrafast", path)
    return path


def submit_job(server, headers=None, **parts):
    response = server.post("jobs", headers, **parts)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def get_job(server, job_id):
    response = server.http.get(f"/v1/jobs/{job_id}")
    assert response.status_code == 200, response.text
    return response.json()


def wait_for_job(server, job_id, statuses=FINISHED):
    return wait_until(lambda: (job := get_job(server, job_id))["status"] in statuses and job, 120)


def download_result(server, job_id, path):
    job = wait_for_job(server, job_id)
    assert job["status"] == "succeeded", (job, server.read_log())
    path.write_bytes(server.http.get(f"/v1/jobs/{job_id}/result").content)
    return path


def list_job_files(data_directory, pattern="*"):
    return sorted(data_directory.glob(f"jobs/items/*/files/{pattern}"))


def decode_audio(path):
    return np.frombuffer(ffmpeg("-i", path, "-map 0:a:0 -f s16le -"), np.int16)


def assert_same_video(actual_path, expected_path, layout="rgb24", tolerance=6):
    """The same frames at the same times, and the same audio samples."""
    actual, expected = decode_video(actual_path, layout), decode_video(expected_path, layout)
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean(axis=(1, 2, 3)).max() < tolerance
    np.testing.assert_allclose(get_frame_times(actual_path), get_frame_times(expected_path), atol=0.0015)
    if get_track(expected_path, "audio"):
        np.testing.assert_array_equal(decode_audio(actual_path), decode_audio(expected_path))
