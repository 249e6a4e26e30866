"""Image sequences as inputs and outputs."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mattestream
from mattestream.cli import app
from mattestream.errors import CorruptInputError, InvalidInputError, InvalidOptionError
from tests.clips import H264, decode_video, get_track, write_clip
from tests.images import BLUE, RED, create_left_mask, create_noise, create_solid, decode, encode, max_difference

CUTOUTS = [
    np.dstack([create_noise(seed=seed), create_left_mask()]) * (create_left_mask()[..., None] > 0) for seed in range(4)
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_sequence(pattern, frames, format="png", start=1, **options):
    Path(pattern).parent.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, start):
        Path(pattern % number).write_bytes(encode(frame, format, **options))
    return pattern


def read_sequence(directory):
    return {path.name: decode(path.read_bytes()) for path in sorted(Path(directory).iterdir())}


@pytest.mark.parametrize("format", ["png", "tiff", "webp"])
def test_round_trip_is_lossless(format):
    source = write_sequence(f"in/shot_%d.{format}", CUTOUTS, format, start=8, lossless=True)
    mattestream.composite_video(source, "out/%04d.png", frame_rate=10, start_time=0.1)
    frames = read_sequence("out")
    assert list(frames) == ["0001.png", "0002.png", "0003.png"]
    assert np.array_equal(list(frames.values()), CUTOUTS[1:])


def test_jpeg_sequence_with_mask_sequence_on_a_server(server, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    source = write_sequence("in/%03d.jpg", [create_solid(RED)] * 2, "jpeg")
    mask = write_sequence("in/%03d.png", [create_solid(255), create_solid(0)])
    arguments = ["run", source, "--mask", mask, "--color", "blue", "--frame-rate", "29.97", "--server", server.url]
    assert CliRunner().invoke(app, [*arguments, "-o", "out.mp4"]).exit_code == 0
    assert get_track("out.mp4")["r_frame_rate"] == "30000/1001"
    assert max_difference(decode_video(Path("out.mp4"))[:, 9, 9], [RED, (0, 0, 255)]) <= 4
    assert "Omit --server" in CliRunner().invoke(app, [*arguments, "-o", "out/%d.png"]).output


def test_mask_sequence_takes_video_rate_and_output_has_square_pixels():
    clip = write_clip(Path("in.mp4"), [create_solid(BLUE)] * 3, f"{H264} -vf setsar=2", rate=5)
    mask = write_sequence("masks/%d.png", [create_solid(level) for level in (255, 0, 255)])
    mattestream.composite_video(clip, "out/%d.jpg", mask=mask, color=RED)
    frames = np.array(list(read_sequence("out").values()))
    assert frames.shape == (3, 48, 128, 3)
    assert max_difference(frames[:, 9, 9], [BLUE, RED, BLUE]) <= 4


def test_existing_sequence_is_replaced_only_whole_and_on_request():
    source, output = write_sequence("in/%d.png", CUTOUTS[:2]), write_sequence("out/%d.png", [create_solid(RED)] * 3)
    Path("out/notes.png").write_bytes(encode(create_solid(RED)))
    with pytest.raises(InvalidOptionError, match="overwrite"):
        mattestream.composite_video(source, output)
    with pytest.raises(InvalidOptionError, match="matches an input"):
        mattestream.composite_video(source, source, overwrite=True)
    Path("in/3.png").write_bytes(encode(CUTOUTS[2])[:500])
    with pytest.raises(CorruptInputError):
        mattestream.composite_video(source, output, overwrite=True)
    assert [frame.shape[2] for frame in read_sequence("out").values()] == [3] * 4
    Path("in/3.png").unlink()
    mattestream.composite_video(source, output, overwrite=True)
    assert {name: frame.shape[2] for name, frame in read_sequence("out").items()} == {
        "1.png": 4,
        "2.png": 4,
        "notes.png": 3,
    }


def test_invalid_sequences_are_rejected():
    source = write_sequence("in/%02d.png", CUTOUTS)
    for output, options, message in (
        ("out/%d.jpg", {}, "cannot hold"),
        ("out/%d.mp4", {}, "extension"),
        ("out.webm", {"frame_rate": "fast"}, "frame_rate"),
    ):
        with pytest.raises(InvalidOptionError, match=message):
            mattestream.composite_video(source, output, **options)
    with pytest.raises(InvalidOptionError, match="only to an input sequence"):
        mattestream.composite_video("in/01.png", "out.webm", frame_rate=24)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        mattestream.composite_video("in/%03d.png", "out.webm")
    Path("in/03.png").unlink()
    with pytest.raises(InvalidInputError, match=r"no 03\.png"):
        mattestream.composite_video(source, "out.webm")
