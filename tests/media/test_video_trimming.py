"""`start_time` and `end_time`."""

import math
from itertools import pairwise

import numpy as np
import pytest

import mattestream
from mattestream.errors import InvalidOptionError
from mattestream.media.limits import DecodeLimits
from mattestream.media.video.decoder import VideoDecoder
from mattestream.media.video.reader import VideoReader
from mattestream.media.video.seeking import TimeRange
from mattestream.options import Options, parse_model
from tests.clips import H264, decode_video, ffmpeg, find_beeps, get_frame_times, get_track, write_clip
from tests.images import encode

SOURCE = "-f lavfi -i testsrc2=s=64x48:r=30:d=8"
X264 = "-c:v libx264 -preset veryfast -g 20 -pix_fmt yuv420p"
OPAQUE = np.full((2, 2), 255, np.uint8)


def read_frames(path, *time_range):
    with path.open("rb") as file, VideoReader(file, DecodeLimits("video", 10**6), 2) as reader:
        if time_range:
            reader.trim(TimeRange(*time_range))
        return [(round(frame.start, 6), hash(frame.to_frame().planes[0].tobytes())) for frame in reader.read_frames()]


@pytest.mark.parametrize(
    ("name", "settings", "is_seekable"),
    [
        ("a.mp4", X264, True),
        ("open_gop.mp4", f"{X264} -x264-params open-gop=1:b-adapt=0", True),
        ("intra_refresh.mkv", f"{X264} -x264-params intra-refresh=1", False),
        ("variable_rate.mkv", f"-vf select=lt(t\\,3)+not(mod(n\\,4)) -fps_mode vfr {X264}", True),
        ("a.webm", "-c:v libvpx -deadline realtime -g 20", True),
        ("a.ts", X264, True),
        ("a.mpg", "-c:v mpeg2video -bf 2", True),
        ("a.avi", "-c:v mpeg4", True),
        ("b_frames.avi", X264, False),
        ("a.h264", X264, False),
        ("a.gif", "-r 10", False),
    ],
)
def test_adjacent_ranges_partition_frames(tmp_path, monkeypatch, name, settings, is_seekable):
    ffmpeg(SOURCE, settings, path := tmp_path / name)
    boundaries = [0, 0.5, 1.31, 2, 3.999, 4.6333, 7, math.inf]
    assert [frame for bounds in pairwise(boundaries) for frame in read_frames(path, *bounds)] == read_frames(path)

    packets, decode = [], VideoDecoder.decode
    monkeypatch.setattr(VideoDecoder, "decode", lambda self, packet: packets.append(packet) or decode(self, packet))
    read_frames(path, 5, 5.2)
    assert len(packets) < (50 if is_seekable else 240)


@pytest.mark.parametrize("output_name", ["out.mp4", "out.webm", "out.mkv"])
def test_trimmed_audio_video_sync(tmp_path, output_name):
    flash = "-f lavfi -i color=black:s=64x48:r=30:d=6,drawbox=c=white:t=fill:enable=between(n\\,120\\,122)"
    beep = "-f lavfi -i aevalsrc=sin(3000*t)*(between(t\\,4\\,4.1)+between(t\\,1\\,1.1)+gt(t\\,5)):d=6"
    ffmpeg(flash, beep, X264, "-c:a aac", source := tmp_path / "in.mp4")
    progress = []
    output = mattestream.composite_video(
        source, tmp_path / output_name, mask=OPAQUE, color="red", start_time=3.3, end_time="0:04.5",
        on_progress=progress.append,
    )  # fmt: skip
    times = get_frame_times(output)
    assert len(times) == 36
    assert times[decode_video(output).mean((1, 2, 3)).argmax()] == pytest.approx(0.7, abs=0.008)
    assert find_beeps(output) == pytest.approx([0.7], abs=0.008)
    assert progress[-2] == pytest.approx(1, abs=0.01)


def test_mask_and_looping_background_follow_untrimmed_video(tmp_path):
    levels = np.arange(150, dtype=np.uint8)[:, None, None] * np.ones((16, 16), np.uint8)
    source = write_clip(tmp_path / "in.mp4", np.zeros_like(levels), f"{H264} -g 10")
    files = {
        "mask": write_clip(tmp_path / "mask.mp4", levels, f"{H264} -g 10"),
        "background": write_clip(tmp_path / "background.mp4", levels[:7] * 40, f"{H264} -g 2", rate=10),
    }
    whole = decode_video(mattestream.composite_video(source, tmp_path / "whole.mp4", quality=100, **files))
    part = decode_video(
        mattestream.composite_video(source, tmp_path / "part.mp4", quality=100, start_time=3.4, **files)
    )
    assert np.abs(part.astype(int) - whole[102:]).max() <= 3


def test_trimming_on_each_interface(video, tmp_path):
    ffmpeg(SOURCE, X264, source := tmp_path / "in.mp4")
    output = video(source, mask=encode(OPAQUE), color="red", start_time="00:00:03", end_time="4s")
    assert (get_track(output)["nb_frames"], float(get_track(output)["duration"])) == ("30", 1)


@pytest.mark.parametrize("bounds", [{"start_time": 9}, {"start_time": 3.01, "end_time": 3.02}])
def test_empty_range_is_rejected(tmp_path, bounds):
    ffmpeg(SOURCE, X264, source := tmp_path / "in.mp4")
    with pytest.raises(InvalidOptionError, match=r"8\.00 s long") as error:
        mattestream.composite_video(source, tmp_path / "out.webm", mask=OPAQUE, **bounds)
    assert error.value.code == "empty_range"


def test_time_options_are_validated():
    assert parse_model(Options, {"start_time": "1:02:03.5"}).start_time == 3723.5
    for values in ({"start_time": "1:75"}, {"start_time": -1}, {"start_time": 2, "end_time": 2}, {"end_time": 0}):
        with pytest.raises(InvalidOptionError, match="_time"):
            parse_model(Options, values)
    with pytest.raises(InvalidOptionError, match="only to video"):
        mattestream.composite_image(OPAQUE, mask=OPAQUE, start_time=1)
