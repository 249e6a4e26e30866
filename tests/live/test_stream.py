import os
import sys
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
import pyvirtualcam

from mattestream import Problem
from mattestream.matting import alpha
from mattestream.media.live.buffer import MAX_AUDIO_SECONDS, LiveBuffer
from mattestream.media.live.muxer import LiveMuxer
from mattestream.media.live.reader import MAX_DECODER_LAG, DecoderLag
from tests import needs
from tests.clips import decode_video, ffmpeg, get_track, write_clip
from tests.images import BLUE, GREEN, NAVY, create_left_mask, create_solid, max_difference
from tests.live.support import FRAME_COUNT, MASKED, assert_replaced_and_in_sync, get_frame_indices
from tests.servers import wait_until


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(path := tmp_path / "input")
    return path


@pytest.fixture
def short_clip(clip, tmp_path):
    ffmpeg("-i", clip, "-t 0.4 -c copy", path := tmp_path / "short.ts")
    return path


def test_fifo_to_fifo(engine, clip, fifo, tmp_path):
    os.mkfifo(output := tmp_path / "output")
    with engine.open_live(fifo, output, format="mkv", **MASKED) as stream:
        fifo.write_bytes(clip.read_bytes())
        (tmp_path / "out.mkv").write_bytes(output.read_bytes())
        assert stream.wait(60)
    assert_replaced_and_in_sync(tmp_path / "out.mkv")


def test_close_while_source_is_idle(engine, fifo, tmp_path):
    with engine.open_live(fifo, tmp_path / "out.mp4", **MASKED) as stream, fifo.open("wb"):
        stream.close()
        assert stream.wait(0)
    assert not (tmp_path / "out.mp4").exists()


def test_stalled_destination_drops_video_and_keeps_audio(engine, clip, tmp_path, monkeypatch):
    resume, write_frame = threading.Event(), LiveMuxer.write_frame
    monkeypatch.setattr(LiveMuxer, "write_frame", lambda *arguments: resume.wait(60) and write_frame(*arguments))
    with engine.open_live(clip, tmp_path / "out.mp4", **MASKED) as stream:
        wait_until(lambda: stream.get_stats()["dropped"] >= FRAME_COUNT - 5)
        resume.set()
        assert stream.wait(60)
    indices = get_frame_indices(decode_video(tmp_path / "out.mp4"))
    assert len(indices) <= 5
    assert indices[-1] == FRAME_COUNT - 1
    assert_replaced_and_in_sync(tmp_path / "out.mp4")


@pytest.mark.parametrize(
    "options",
    [{}, {"invert": True}, {"roi": "0,0,8,8"}, {"threshold": 0}, {"canvas_size": "96x96", "shadow": 1}],
    ids=str,
)
def test_matte_failure_gives_background_alone(run_live, short_clip, tmp_path, monkeypatch, caplog, options):
    async def fail(*_):
        raise RuntimeError("inference failed")

    monkeypatch.setattr(alpha.Source, "compute_matte", fail)
    stats = run_live(short_clip, tmp_path / "out.ts", matte="alpha", color=NAVY, **options)
    assert stats["failed"] == stats["frames"] > 0
    assert max_difference(decode_video(tmp_path / "out.ts"), NAVY) < 8
    assert caplog.text.count("inference failed") == 1


def test_person_is_found_without_mask(run_live, tmp_path):
    needs.require_model("selfie")
    source = tmp_path / "person.ts"
    ffmpeg("-loop 1 -i", needs.require_data("stills/portrait_1080p.jpg"), "-t 0.2 -s 320x180 -pix_fmt yuv420p", source)
    assert run_live(source, tmp_path / "out.mp4", color=GREEN)["failed"] == 0
    is_background = np.abs(decode_video(tmp_path / "out.mp4")[-1].astype(int) - GREEN).max(axis=-1) < 20
    assert 0.3 < is_background.mean() < 0.9


def test_object_is_found(run_live, tmp_path):
    needs.require_model("u2netp")
    source = tmp_path / "object.ts"
    ffmpeg("-i", needs.require_data("stills/lemur.png"), "-s 160x120 -c:v libx264 -pix_fmt yuv420p", source)
    run_live(source, tmp_path / "out.mp4", matte="object", color=NAVY)
    is_background = np.abs(decode_video(tmp_path / "out.mp4")[-1].astype(int) - NAVY).max(axis=-1) < 20
    assert 0.2 < is_background.mean() < 0.9


def test_video_background_loops_until_update(engine, clip, fifo, tmp_path):
    background = write_clip(tmp_path / "background.mp4", [create_solid(GREEN)] * 5 + [create_solid(BLUE)] * 5, rate=10)
    output = tmp_path / "out.ts"
    with engine.open_live(fifo, output, mask=create_left_mask(), background=background) as stream:
        with fifo.open("wb", buffering=0) as pipe:
            pipe.write(clip.read_bytes())
            wait_until(lambda: (stats := stream.get_stats())["frames"] + stats["dropped"] >= FRAME_COUNT - 3)
            with pytest.raises(Problem, match="keeps its encoder"):
                stream.update_options(quality=10)
            stream.update_options(color=NAVY)
            pipe.write(clip.read_bytes())
        assert stream.wait(60)
    frames = decode_video(output)
    indices = get_frame_indices(frames)
    before_update = np.flatnonzero((np.maximum.accumulate(indices) == indices) & (indices < FRAME_COUNT - 3))
    expected = [BLUE if index % 10 >= 5 else GREEN for index in indices[before_update]]
    assert max_difference(frames[before_update, 24, 56], expected) < 12
    assert max_difference(frames[-1, 24, 56], NAVY) < 12


def test_canvas_sets_output_size(run_live, short_clip, tmp_path):
    run_live(short_clip, tmp_path / "out.ts", canvas_size="129x48", position="right", **MASKED)
    frame = decode_video(tmp_path / "out.ts")[-1]
    assert frame.shape == (48, 130, 3)
    assert max_difference(frame[24, [16, 120]], NAVY) < 12
    assert np.ptp(frame[24, 80]) < 8  # the gray subject


def test_transparent_webm(run_live, short_clip, tmp_path):
    run_live(short_clip, tmp_path / "out.webm", mask=create_left_mask())
    assert max_difference(decode_video(tmp_path / "out.webm", "rgba")[-1, 24, [8, 56], 3], (255, 0)) < 8
    assert get_track(tmp_path / "out.webm", "audio")["codec_name"] == "opus"


def test_camera_to_virtual_camera(run_live, short_clip, monkeypatch):
    """Both drivers are mocks. The camera offers only raw frames."""
    requests, frames, open_container = [], [], av.open

    def open_camera(address, mode, demuxer, decoder_options, options, **_):
        requests.append((address, demuxer, options["video_size"], options["framerate"], options.get("input_format")))
        if "input_format" in options:
            raise av.error.ArgumentError(22, "Invalid argument")
        return open_container(short_clip)

    class MockBackend:
        def __init__(self, width, height, fps, fourcc, device):
            requests.append((device, width, height, fps))

        def send(self, frame):
            frames.append(frame.reshape(48, 64, 3))

        def close(self):
            requests.append("closed")

    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(av, "open", open_camera)
    monkeypatch.setattr(pyvirtualcam.camera, "BACKENDS", {"mock": MockBackend})
    run_live("camera:2", "virtualcam:/dev/video9", camera_mode="640x480@15", **MASKED)
    camera = ("/dev/video2", "v4l2", "640x480", "15")
    assert requests == [(*camera, "mjpeg"), (*camera, None), ("/dev/video9", 64, 48, 10), "closed"]
    assert max_difference(frames[-1][:, 40:], NAVY) < 4


def test_virtual_camera_names_missing_extra(engine, clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvirtualcam", None)
    with pytest.raises(Problem, match="`virtualcam` extra"):
        engine.open_live(clip, "virtualcam", **MASKED)


@pytest.mark.parametrize(
    ("destination", "values", "message"),
    [
        ("out.ts", {"color": None}, "transparent"),
        ("out.gif", {}, "not a live format"),
        ("out.mp4", {"format": "webm"}, "Omit format"),
        ("missing/out.ts", {}, "existing directory"),
        ("ftp://127.0.0.1/out.ts", {}, "scheme ftp"),
        ("out.ts", {"camera_mode": "640x480"}, "not a camera"),
        ("out.ts", {"reconnect_timeout": -1}, "0 or more"),
        ("out.ts", {"matte": "mask", "mask": None}, "no mask"),
        ("out.ts", {"color": None, "background": b"not an image"}, "background"),
        ("out.ts", {"crop": True}, "crop"),
        ("out.ts", {"start_time": 1}, "start_time"),
        ("short.ts", {}, "also the source"),
    ],
)
def test_invalid_arguments(run_live, short_clip, tmp_path, monkeypatch, destination, values, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Problem, match=message):
        run_live(short_clip, destination, **MASKED | values)
    assert list(tmp_path.iterdir()) == [short_clip]


def test_source_that_is_not_video(run_live, tmp_path):
    (tmp_path / "text").write_text("not a video")
    with pytest.raises(Problem, match="source"):
        run_live(tmp_path / "text", tmp_path / "out.ts", **MASKED)


def test_audio_buffer_keeps_most_recent_frames():
    buffer = LiveBuffer()
    for index in range(100):
        frame = av.AudioFrame("s16", "mono", 800)
        frame.sample_rate, frame.pts, frame.time_base = 8000, index, Fraction(1, 10)
        buffer.put_audio(0, frame)
    assert [item.frame.pts for item in buffer.take_audio()] == list(range(100 - int(MAX_AUDIO_SECONDS * 10), 100))


def test_slow_decoder_skips_to_key_frames():
    """Decoding takes twice a frame's duration."""
    lag, decoded = DecoderLag(), []
    for index in range(600):
        if not lag.should_skip_packet(0.1, is_key_frame=index % 30 == 0):
            assert index % 30 == 0 or decoded[-1] == index - 1
            decoded.append(index)
            lag.add_decode_time(0.2)
        assert len(decoded) * 0.2 - (index + 1) * 0.1 <= MAX_DECODER_LAG + 0.2
    assert decoded[-1] > 560
