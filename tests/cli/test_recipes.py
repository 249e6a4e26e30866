"""Runs each command of docs/recipes.md as written, with the real models."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mattestream.cli import app
from tests import needs
from tests.clips import decode_video, ffmpeg, get_track
from tests.images import WHITE, max_difference
from tests.servers import create_environment

PORTRAIT = "stills/portrait_1080p.jpg"
COMMANDS = dict(re.findall(r"^## (.*?)\n.*?```sh\n(.*?)```", (needs.ROOT / "docs/recipes.md").read_text(), re.S | re.M))


@pytest.fixture
def run_recipe(tmp_path, monkeypatch):
    for name in ("modnet", "rvm", "u2netp"):
        needs.require_model(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name, value in create_environment().items():
        monkeypatch.setenv(name, value)

    def run_command(title):
        result = CliRunner().invoke(app, shlex.split(COMMANDS[title].replace("\\\n", ""))[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run_command


def test_product_photos(run_recipe):
    Path("products").mkdir()
    for name, box in (("tall", (60, 40, 130, 200)), ("wide", (110, 120, 290, 200))):
        photo = Image.new("RGB", (320, 240), (190, 200, 205))
        photo.paste((200, 30, 30), box)
        photo.save(f"products/{name}.jpg", quality=95)
    run_recipe("Product photos")
    for name in ("tall", "wide"):
        pixels = np.asarray(Image.open(f"catalog/{name}.jpg")).astype(int)
        left, top, right, bottom = Image.fromarray(pixels[..., 0] - pixels[..., 1] > 80).getbbox()
        assert pixels.shape == (1000, 1000, 3)
        assert max(right - left, bottom - top) == pytest.approx(790, abs=20)
        assert (left + right, top + bottom) == pytest.approx((1000, 1000), abs=20)
        assert max_difference(pixels[[0, -1]], WHITE) <= 1
        assert pixels[bottom + 15, 500].max() < 235 < pixels[top - 25, 500].min()


def test_passport_photo(run_recipe):
    Image.open(needs.require_data(PORTRAIT)).reduce(2).save("portrait.jpg")
    run_recipe("A passport photo")
    image = Image.open("passport.jpg")
    assert (image.size, image.info["dpi"]) == ((413, 531), (300, 300))
    is_blue = np.abs(np.asarray(image).astype(int) - (0x43, 0x8E, 0xDB)).max(2) <= 4
    assert is_blue[:45].all()
    assert not is_blue[120:, 206].any()


def test_presenter(run_recipe):
    ffmpeg(
        "-loop 1 -r 10 -i",
        needs.require_data(PORTRAIT),
        "-f lavfi -i sine -t 0.2 -vf scale=320:-2 -pix_fmt yuv420p presenter.mp4",
    )
    ffmpeg("-f lavfi -i color=white:s=640x360:d=1 screen.mp4")
    run_recipe("A presenter over a screen recording")
    frames = decode_video(Path("lesson.mp4"))
    left, top, _, bottom = Image.fromarray(frames[-1].min(2) < 200).getbbox()
    assert (frames.shape, bottom) == ((2, 360, 640, 3), 360)
    assert left >= 384
    assert top >= 216
    assert get_track("lesson.mp4", "audio")


def test_frames_for_an_editor(run_recipe):
    ffmpeg("-loop 1 -r 1 -i", needs.require_data(PORTRAIT), "-t 25 -vf scale=192:-2 -pix_fmt yuv420p clip.mp4")
    run_recipe("Frames for an editor")
    assert sorted(path.name for path in Path("frames").iterdir()) == [f"{number:04}.png" for number in range(1, 11)]
    image = Image.open("frames/0010.png")
    assert (image.mode, image.getpixel((0, 0))[3]) == ("RGBA", 0)
    assert image.getpixel((image.width // 2, image.height - 10))[3] > 240
