"""Segments that are interrupted, resumed and joined give what one pass gives."""

from contextlib import ExitStack, suppress
from itertools import count

import numpy as np
import pytest

from mattestream import Engine
from mattestream.adapters.video_segments import SegmentPlan, join_video, write_segments
from mattestream.admission import Reservation
from mattestream.errors import NoSubjectError
from mattestream.options import Options, parse_model
from tests import needs
from tests.clips import H264, decode_video, ffmpeg, get_track, probe_file, write_clip
from tests.jobs.support import RATE, SIZE, assert_same_video, create_counter_clip, create_half_mask


class InterruptedPassError(Exception):
    pass


@pytest.fixture(scope="module")
def engine():
    with Engine(device="cpu", model_directory=needs.MODELS if needs.MODELS.is_dir() else None) as engine:
        yield engine


def write_both(engine, directory, paths, interrupt_after=3, segment_seconds=1, **values):
    """The joined file, the file of one pass, and the segments."""
    options, segments, names = parse_model(Options, values), [], count()
    reservation = Reservation.create_unlimited()

    def add_segment(segment, path):
        segments.append((segment, path))
        if len(segments) == interrupt_after:
            raise InterruptedPassError

    def ignore_progress(done, total):
        pass

    with ExitStack() as resources:

        def open_files():
            return {field: resources.enter_context(path.open("rb")) for field, path in paths.items()}

        while not segments or segments[-1][0].next_start is not None:
            previous = segments[-1][0] if segments else None
            plan = SegmentPlan(previous, segment_seconds, lambda: directory / f"segment-{next(names)}", add_segment)
            with suppress(InterruptedPassError):
                write_segments(engine, open_files(), options, plan, reservation, ignore_progress)
        joined, expected = directory / "joined", directory / "expected"
        name = join_video(engine, open_files(), options, segments, joined, reservation, ignore_progress)
        assert engine.write_video(open_files(), options, expected, reservation, ignore_progress) == name
    return joined, expected, [segment for segment, _ in segments]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    (directory / "mask.png").write_bytes(create_half_mask())
    settings = f"{H264} -g 10 -c:a aac -timecode 01:00:00:00 -aspect 2:1"
    return {"video": create_counter_clip(directory / "clip.mp4", 51, settings), "mask": directory / "mask.png"}


def describe_tracks(path):
    keys = ("codec_name", "profile", "pix_fmt", "color_space", "color_range", "sample_aspect_ratio", "r_frame_rate")
    report = probe_file(path)
    tags = [{key.lower(): value for key, value in stream.get("tags", {}).items()} for stream in report["streams"]]
    return (
        [[stream.get(key) for key in keys] for stream in report["streams"]],
        [(each.get("timecode"), each.get("alpha_mode")) for each in tags],
        round(float(report["format"]["duration"]), 2),
    )


@pytest.mark.parametrize(
    ("name", "color"), [("mp4", "navy"), ("mkv", "navy"), ("webm", None), ("mov", None), ("mkv", None), ("gif", "navy")]
)
def test_joined_file_matches_one_pass(engine, tmp_path, paths, name, color):
    joined, expected, segments = write_both(engine, tmp_path, paths, format=name, color=color)
    assert len(segments) == (1 if name == "gif" else 5)
    assert_same_video(joined, expected, "rgb24" if color else "rgba")
    assert describe_tracks(joined) == describe_tracks(expected)


def test_time_range_with_mask_video_and_looping_background(engine, tmp_path, paths):
    masks = [np.full((SIZE, SIZE), 255 * (index % 3 == 0), np.uint8) for index in range(51)]
    colors = [np.full((SIZE, SIZE, 3), (index * 40, 0, 255 - index * 40), np.uint8) for index in range(7)]
    paths = paths | {
        "mask": write_clip(tmp_path / "mask.mp4", masks, rate=RATE),
        "background": write_clip(tmp_path / "background.mp4", colors, rate=RATE),
    }
    joined, expected, _ = write_both(engine, tmp_path, paths, start_time=0.55, end_time=4.75)
    assert len(decode_video(joined)) == 42
    assert_same_video(joined, expected)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("variable.mp4", f"{H264} -g 10 -c:a aac -vf select=lt(mod(n\\,9)\\,5) -fps_mode vfr -timecode 01:00:00:00"),
        ("clip.ts", "-c:v libx264 -g 10 -pix_fmt yuv420p -c:a mp2"),
        ("clip.avi", "-c:v mpeg4 -q:v 2 -bf 2 -c:a pcm_s16le"),
        ("silent.webm", "-c:v libvpx-vp9 -deadline realtime -g 10 -an"),
    ],
)
def test_other_inputs(engine, tmp_path, paths, name, settings):
    video = create_counter_clip(tmp_path / name, 60, settings)
    joined, expected, segments = write_both(engine, tmp_path, paths | {"video": video}, color="navy", format="mp4")
    assert len(segments) > 3
    assert_same_video(joined, expected)
    assert float(get_track(joined)["duration"]) == pytest.approx(float(get_track(expected)["duration"]), abs=0.01)


def test_resumed_pass_remembers_an_earlier_subject(engine, tmp_path):
    frames = np.full((5 * RATE, 48, 64, 3), (40, 170, 60), np.uint8)
    frames[:2, 24:, 20:40] = (200, 40, 40)
    paths = {"video": write_clip(tmp_path / "in.mp4", list(frames), rate=RATE)}
    *_, segments = write_both(engine, tmp_path, paths, interrupt_after=4, matte="chroma", color="navy")
    assert [segment.has_subject for segment in segments] == [True] * 5


def test_resumed_matte_has_no_seam(engine, tmp_path):
    needs.require_model("rvm")
    ffmpeg(
        "-i",
        needs.require_data("clips/full_length_432p.mp4"),
        "-an -vf fps=10,scale=-2:144 -t 3.5",
        tmp_path / "clip.mp4",
    )
    options = {"model": "best", "result": "matte", "quality": 100}
    joined, expected, segments = write_both(engine, tmp_path, {"video": tmp_path / "clip.mp4"}, **options)
    assert [segment.start for segment in segments] == [0, 1, 2, 3]
    errors = np.abs(decode_video(joined).astype(int) - decode_video(expected)).mean(axis=(1, 2, 3))
    assert errors.max() < 0.4  # 0.7 without the pre-roll


def test_subject_before_the_resume_point_counts(engine, tmp_path):
    needs.require_model("selfie")
    settings = "-t 4.5 -vf scale=-2:144,drawbox=c=gray:t=fill:enable=gt(t\\,0.5) -pix_fmt yuv420p"
    ffmpeg("-framerate 10 -loop 1 -i", needs.require_data("stills/portrait_1080p.jpg"), settings, tmp_path / "clip.mp4")
    paths = {"video": tmp_path / "clip.mp4"}
    assert len(decode_video(write_both(engine, tmp_path, paths, model="fast", color="navy")[0])) == 45
    with pytest.raises(NoSubjectError):
        write_both(engine, tmp_path, paths, interrupt_after=1, model="fast", color="navy", start_time=3)
