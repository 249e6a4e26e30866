"""Limits on a video's size, tracks, audio and output, and cancellation."""

import io
import struct
import subprocess
import sys

import pytest

from mattestream import Engine
from mattestream.adapters import video as video_adapter
from mattestream.errors import TooLargeError
from mattestream.media.limits import DecodeLimits
from mattestream.media.video.reader import VideoReader
from mattestream.options import Options
from mattestream.settings import Settings
from tests.clips import H264, write_clip
from tests.images import create_noise, create_solid, encode

MASK = encode(create_solid(255))
SILENCE = "-f lavfi -i anullsrc=r=8000:cl=mono:d={}"


@pytest.fixture
def run_job(tmp_path):
    def run(files, options, progress=lambda done, total: None, **settings):
        files = {"mask": io.BytesIO(MASK), **{field: io.BytesIO(path.read_bytes()) for field, path in files.items()}}
        with Engine(Settings(device="cpu", **settings)) as engine, engine.admission.admit("videos") as reservation:
            engine.write_video(files, Options(**options), tmp_path / "output", reservation, progress)

    return run


def test_encoder_size_limit_is_named(server, tmp_path):
    source = write_clip(tmp_path / "in.mkv", [create_solid(9, (20000, 16))], "-c:v ffv1")
    problem = server.post("videos", video=source, mask=MASK, color="red", format="mp4").json()
    assert problem["code"] == "too_large"
    assert "libx264 cannot encode 20000x16: the maximum width and height is 16384" in problem["detail"]
    assert server.post("videos", video=source, mask=MASK, color="red", format="mov").status_code == 200


_MEASURE_REJECTION = """
import io, re, sys
from mattestream.errors import TooLargeError
from mattestream.media.limits import DecodeLimits
from mattestream.media.sniff import is_video
from mattestream.media.video.reader import VideoReader
file = io.BytesIO(sys.stdin.buffer.read())
is_video(file)
try:
    VideoReader(file, DecodeLimits("video", 10**7))
except TooLargeError:
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("side", [12000, 30000])
def test_declared_gif_size_is_rejected_before_allocation(side):
    size = struct.pack("<HH", side, side)
    frame = b"\x21\xf9\x04\x08\x0a\0\0\0" + b",\0\0\0\0" + size + b"\0\x02\x02\x44\x01\0"
    data = b"GIF89a" + size + b"\x80\0\0" + bytes(6) + frame * 2 + b";"
    peak_kib = subprocess.check_output([sys.executable, "-c", _MEASURE_REJECTION], input=data)
    assert int(peak_kib) < 300 << 10


@pytest.mark.parametrize("name", ["in.mkv", "in.mp4"])
def test_track_limit(server, tmp_path, name):
    source = write_clip(
        tmp_path / name, [create_solid(9)], f"{H264} -map 0 {'-map 1 ' * 64}", inputs=SILENCE.format(0.1)
    )
    problem = server.post("videos", video=source, mask=MASK, color="red").json()
    assert problem["status"] == 413
    assert "64 tracks" in problem["detail"]


def test_audio_before_the_first_frame_is_reserved(tmp_path):
    settings = f"-vf setpts=PTS+100/TB -fps_mode passthrough {H264} -c:a pcm_s16le -ar 48000"
    source = write_clip(tmp_path / "in.mkv", [create_solid(9)], settings, inputs=SILENCE.format(100))
    reserved = []
    with source.open("rb") as file, VideoReader(file, DecodeLimits("video", 10**6), reserve_audio=reserved.append):
        assert max(reserved) > 100 * 48000 * 2


@pytest.mark.parametrize("format", ["mkv", "mp4"])
def test_undeclared_audio_duration_is_limited(run_job, tmp_path, format):
    source = write_clip(tmp_path / "in.mkv", [create_solid(9)], f"{H264} -c:a flac -live 1", inputs=SILENCE.format(20))
    with pytest.raises(TooLargeError, match="limit of 2 s"):
        run_job({"video": source}, {"color": "red", "format": format}, max_video_seconds=2)


def test_output_size_is_limited(run_job, tmp_path):
    source = write_clip(tmp_path / "in.mp4", [create_noise()] * 30)
    with pytest.raises(TooLargeError, match="the output exceeds the limit"):
        run_job({"video": source}, {"color": "red", "format": "mov"}, max_video_bytes=8192)


class CancelledError(Exception):
    pass


@pytest.mark.parametrize("phase", ["audio", "background"])
def test_progress_is_called_between_frames(run_job, tmp_path, monkeypatch, phase):
    """Two frames and 1,000 other packets: without polling, the callback would run twice."""
    monkeypatch.setattr(video_adapter, "_POLL_INTERVAL", 0)
    if phase == "audio":
        files = {"video": write_clip(tmp_path / "in.mkv", [create_solid(9)] * 2, inputs=SILENCE.format(120))}
    else:
        files = {"video": write_clip(tmp_path / "in.mkv", [create_solid(9)] * 2, rate="1/100")}
        files["background"] = write_clip(tmp_path / "background.mp4", [create_solid(9)] * 30)
    calls = []

    def cancel_later(done, total):
        calls.append(done)
        if len(calls) == 500:
            raise CancelledError

    with pytest.raises(CancelledError):
        run_job(files, {"format": "mp4", "color": "red" if phase == "audio" else None}, cancel_later)
    assert len(calls) == 500


def test_cancellation_at_any_callback_is_raised_unchanged(run_job, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(video_adapter, "_POLL_INTERVAL", 0)
    files, calls = {"video": write_clip(tmp_path / "in.mp4", [create_solid(9)], inputs=SILENCE.format(0.1))}, []

    def cancel_when_written(done, total):
        calls.append(done)
        if len(calls) == cancel_index or (cancel_index < 0 and done and b"mdat" in read_output()):
            raise CancelledError

    def read_output():
        return path.read_bytes() if (path := tmp_path / "output").exists() else b""

    for cancel_index in (-1, *range(1, 14)):  # noqa: B007
        calls.clear()
        with pytest.raises(CancelledError):
            run_job(files, {"color": "red"}, cancel_when_written)
    assert not capfd.readouterr().err
