"""Edit lists, discontinuities, variable frame rates and animation delays."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from tests.clips import H264, decode_video, ffmpeg, find_beeps, get_frame_times, get_track, probe_file, write_clip
from tests.images import create_noise, create_solid, encode, max_difference

KEEP_ALL = {"mask": encode(create_solid(255)), "color": "red"}


def write_sync_clip(path, seconds, event_time, settings=""):
    """25 fps, with a flash and a beep at `event_time`."""
    frames = [create_solid(255 * (0 <= index - round(event_time * 25) < 5)) for index in range(seconds * 25)]
    beep = f"-f lavfi -i aevalsrc=sin(6000*t)*between(t\\,{event_time}\\,{event_time + 0.2}):d={seconds}:s=48000"
    return write_clip(path, frames, f"{H264} -c:a aac {settings}", rate=25, inputs=beep)


def find_flashes(path):
    is_bright = (decode_video(path)[:, 0, 0, 1] > 128).astype(int)
    return np.array(get_frame_times(path))[np.diff(is_bright, prepend=0) > 0].tolist()


def get_duration(path):
    return float(probe_file(path)["format"]["duration"])


def set_edit_lists(path, spans):
    """`spans` has (start, duration) in seconds. The index is at the end of the file, so no chunk offset changes."""
    data = bytearray(path.read_bytes())
    moov, position = data.rindex(b"moov") - 4, data.rindex(b"moov")
    while (elst := data.find(b"elst", position) - 4) > 0:
        (time_scale,) = struct.unpack_from(">I", data, data.index(b"mdhd", elst) + 16)
        old_size, delay = struct.unpack_from(">I16xi", data, elst)
        entries = [(round(duration * 1000), delay + round(start * time_scale), 1 << 16) for start, duration in spans]
        body = struct.pack(">II", 0, len(spans)) + b"".join(struct.pack(">IiI", *entry) for entry in entries)
        data[elst + 8 : elst + old_size] = body
        for box in (elst, elst - 8, data.rindex(b"trak", 0, elst) - 4, moov):
            struct.pack_into(">I", data, box, int.from_bytes(data[box : box + 4]) + len(body) + 8 - old_size)
        position = elst + 8
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("format", ["mov", "mkv", "webm"])
def test_edit_list_with_two_spans(video, tmp_path, format):
    source = set_edit_lists(write_sync_clip(tmp_path / "in.mov", 6, 4.4), [(0, 1), (3.4, 2.6)])
    result = video(source, **KEEP_ALL, format=format)
    assert get_duration(result) == pytest.approx(3.6, abs=0.05)
    assert find_flashes(result) + find_beeps(result) == pytest.approx([2, 2], abs=0.03)


@pytest.mark.parametrize("format", ["mp4", "mkv", "webm"])
def test_trimmed_audio_stays_trimmed(video, tmp_path, format):
    ffmpeg("-ss 1.32 -i", write_sync_clip(tmp_path / "full.mp4", 4, 0.8), "-c copy", source := tmp_path / "in.mp4")
    result = video(source, **KEEP_ALL, format=format)
    assert get_duration(result) == pytest.approx(2.68, abs=0.02)
    assert find_beeps(result) == []


@pytest.mark.parametrize("format", ["mp4", "webm"])
@pytest.mark.parametrize("offset", [0, 2, 7200])
def test_concatenated_segments_stay_in_sync(video, tmp_path, offset, format):
    first = write_sync_clip(tmp_path / "a.ts", 2, 1)
    second = write_sync_clip(tmp_path / "b.ts", 2, 1, f"-output_ts_offset {offset}")
    result = video(first.read_bytes() + second.read_bytes(), **KEEP_ALL, format=format)
    assert len(get_frame_times(result)) == 100
    assert find_flashes(result) == pytest.approx([1, 3], abs=0.08)
    assert find_beeps(result) == pytest.approx(find_flashes(result), abs=0.03)


@pytest.mark.parametrize(
    ("codec", "remainder"),
    [
        ("libx264 -bf 0", 0),
        ("libx264 -bf 0", 100),
        ("mpeg2video", 0),
        ("mpeg2video", 100),
        ("libx265 -x265-params log-level=0:bframes=0", 100),
    ],
)
def test_capture_that_ends_inside_a_frame_keeps_complete_frames(server, tmp_path, codec, remainder):
    frames = [create_noise(seed=seed) for seed in range(10)]
    source = write_clip(tmp_path / "in.ts", frames, f"-c:v {codec} -qp 10 -q 2 -pix_fmt yuv420p", rate=25)
    position = int(probe_file(source, "-show_packets")["packets"][7]["pos"])
    response = server.post("videos", video=source.read_bytes()[: position + 4 * 188 + remainder], **KEEP_ALL)
    assert response.status_code == 200, response.text
    assert len(read_frame_times(response.content, tmp_path)) == 7


def read_frame_times(data, directory):
    (path := directory / "result.mp4").write_bytes(data)
    return get_frame_times(path)


def test_capture_that_starts_inside_a_packet_begins_at_a_key_frame(video, tmp_path):
    data = write_clip(
        tmp_path / "in.ts", [create_noise(seed=seed) for seed in range(20)], f"{H264} -g 10 -sc_threshold 0"
    ).read_bytes()
    assert len(get_frame_times(video(data[len(data) // 4 | 1 :], **KEEP_ALL))) == 10


@pytest.mark.parametrize("gap_index", [1, 15, 28, 29])
def test_track_duration_with_a_long_gap(video, tmp_path, gap_index):
    gap = f"-vf setpts=(N+330*gte(N\\,{gap_index}))/30/TB -fps_mode passthrough"
    source = write_clip(tmp_path / "in.mkv", [create_solid(level) for level in range(30)], f"{gap} {H264}")
    result = video(source, **KEEP_ALL, format="mp4")
    assert float(get_track(result)["duration"]) == pytest.approx(12, abs=0.01)
    assert get_frame_times(result) == pytest.approx([(n + 330 * (n >= gap_index)) / 30 for n in range(30)], abs=0.002)


def encode_animation(format, delay):
    first, *others = (Image.fromarray(create_solid((level,) * 3)) for level in range(0, 200, 20))
    first.save(file := io.BytesIO(), format, save_all=True, append_images=others, duration=delay, lossless=True, loop=0)
    return file.getvalue()


@pytest.mark.parametrize("format", ["gif", "webp", "png"])
@pytest.mark.parametrize(("delay", "expected"), [(10, 0.1), (20, 0.02)])
def test_animation_delays_match_a_browser(video, format, delay, expected):
    result = video(encode_animation(format, delay), **KEEP_ALL, format="gif")
    assert get_frame_times(result) == pytest.approx(np.arange(10) * expected)
    assert max_difference(decode_video(result)[:, 0, 0, 1], range(0, 200, 20)) <= 2


@pytest.mark.parametrize("format", ["gif", "webp", "png"])
def test_animation_as_mask_and_background(video, tmp_path, format):
    source, animation = write_clip(tmp_path / "in.mp4", [create_solid(255)] * 10, rate=10), encode_animation(format, 10)
    for parts in ({"mask": animation, "color": "black"}, {"mask": encode(create_solid(0)), "background": animation}):
        assert max_difference(decode_video(video(source, **parts))[:, 0, 0, 1], range(0, 200, 20)) <= 4


@pytest.mark.parametrize("format", ["gif", "webp", "png"])
def test_animation_may_have_trailing_bytes_but_not_missing_bytes(server, format):
    data = encode_animation(format, 100)
    assert server.post("videos", video=data + b"trailing bytes", **KEEP_ALL).status_code == 200
    assert server.post("videos", video=data[: len(data) * 3 // 4], **KEEP_ALL).json()["code"] == "damaged_input"
