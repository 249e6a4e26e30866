"""Which files `run` reads, writes, skips and protects."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from mattestream.cli.run import run_tasks
from mattestream.options import Options, parse_model
from tests import needs
from tests.clips import decode_video, ffmpeg, write_clip
from tests.images import (
    BLUE,
    GREEN,
    NAVY,
    RED,
    create_left_mask,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)

MASK = "--mask", "mask.png"
NAVY_MASK = *MASK, "--color", "navy"
PHOTO = encode(create_solid(RED), "jpeg", quality=98)


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def read_colors(directory):
    """The subject's color in each result, by relative path."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(directory)): tuple(decode(path.read_bytes(), "RGB")[0, 0]) for path in paths}


def test_derived_name_replaces_only_an_earlier_result(run, directory):
    write_files(directory, {"d/a.jpg": PHOTO, "d/a.png": b"unrelated"})
    result, arguments = directory / "d/a.png", ("d/a.jpg", "-o", "d/", *MASK)
    process = run(*arguments)
    assert (process.returncode, result.read_bytes()) == (1, b"unrelated")
    assert "--overwrite" in process.stderr

    assert run(*arguments, "--overwrite").returncode == 0
    assert decode(result.read_bytes())[0, 0, 3] == 255
    assert run(*arguments, "--invert").returncode == 0
    assert decode(result.read_bytes())[0, 0, 3] == 0

    result.write_bytes(b"edited")
    assert (run(*arguments).returncode, result.read_bytes()) == (1, b"edited")


def test_earlier_result_belongs_to_its_input_and_survives_a_copy(run_command, directory):
    write_files(directory, {"old/x/a.png": encode(create_solid(RED)), "old/y/a.png": encode(create_solid(BLUE))})
    assert run_command("run", "old/x", "-o", "old/out", *MASK).returncode == 0
    shutil.copytree(directory / "old", directory / "new", copy_function=shutil.copyfile)
    assert run_command("run", "new/x", "-o", "new/out", *MASK).returncode == 0
    assert run_command("run", "new/y", "-o", "new/out", *MASK).returncode == 1
    assert read_colors(directory / "new/out") == {"a.png": RED}


def test_video_conflict_is_reported_before_any_request(run_command, directory, server):
    write_clip(directory / "clip.mp4", [create_solid(RED)] * 2)
    write_files(directory, {"out/clip.mp4": b"unrelated"})
    frame_count = server.get_metric("frames_total")
    assert "--overwrite" in run_command("run", "clip.mp4", "-o", "out", *NAVY_MASK, "--server", server.url).stderr
    assert (server.get_metric("frames_total"), (directory / "out/clip.mp4").read_bytes()) == (frame_count, b"unrelated")


def test_colliding_names_get_separate_results(run, directory):
    names = "a.jpg", "a.png", "a.jpg.jpg", "a.jpg.jpg.png", "B.png", "b.bmp", "\u00e9.png", "e\u0301.bmp", "c.jpg"
    colors = {name: (20 * index,) * 3 for index, name in enumerate(names)}
    write_files(
        directory / "in", {name: encode(create_solid(color)) for name, color in colors.items()} | {"c.xmp": b"<x/>"}
    )
    expected = {f"{name.replace('c.jpg', 'c')}.png": color for name, color in colors.items()}
    for _ in range(2):  # the second run must not read the first one's results
        assert run("in", "-o", "in/out", *MASK).returncode == 0
        assert read_colors(directory / "in/out") == expected


def test_inputs_never_mask_each_other(run_command, directory):
    write_files(directory / "in", dict.fromkeys(("a.jpg", "a.png", "a.jpg.jpg"), PHOTO))
    process = run_command("run", "in", "-o", "out", "--mask", "in")
    assert (process.returncode, (directory / "out").exists()) == (1, False)
    assert "both an input and the mask" in process.stderr


def test_mask_directory_prefers_the_same_extension_and_rejects_ambiguity(run_command, directory):
    image, left, right = encode(create_solid(RED)), encode(create_left_mask()), encode(255 - create_left_mask())
    write_files(directory / "in", dict.fromkeys(("a.bmp", "a.png", "b.jpg"), image))
    write_files(directory / "masks", {"a.bmp": right, "a.png": left, "b.png": left, "b.bmp": right})
    process = run_command("run", "in", "-o", "out", "--mask", "masks", "--color", "navy")
    assert read_colors(directory / "out") == {"a.bmp.png": NAVY, "a.png.png": RED}
    assert (process.returncode, "both masks/b.bmp and masks/b.png" in process.stderr) == (1, True)


def test_media_is_found_by_content_and_the_rest_is_listed(run, directory):
    write_files(directory / "in", {"CAMERA.HIF": PHOTO, "scan": encode(create_solid(RED), "ppm"), "notes.txt": b"text"})
    write_clip(directory / "in/phone.3gp", [create_solid(RED)] * 2)
    write_clip(directory / "in/web.flv", [create_solid(RED)] * 2)
    os.mkfifo(directory / "in/pipe.jpg")
    (directory / "in/loop").symlink_to(".")
    process = run("in", "-o", "out", *NAVY_MASK)
    assert sorted(path.name for path in (directory / "out").glob("[!.]*")) == [
        "CAMERA.jpg",
        "phone.mp4",
        "scan.png",
        "web.mp4",
    ]
    assert process.returncode == 0
    assert process.stderr.splitlines() == [
        "mattestream: 4 written, 0 failed, 3 skipped:",
        "  in/loop: a symlink to a directory",
        "  in/notes.txt: not an image or a video",
        "  in/pipe.jpg: not a regular file",
    ]


def test_audio_file_is_skipped_but_an_unsupported_mask_fails(run, directory):
    write_files(directory, {"in/photo.jfif": PHOTO, "notes.txt": b"text"})
    ffmpeg("-f lavfi -i sine=d=0.1", directory / "in/memo.m4a")
    process = run("in", "-o", "out", *MASK)
    summary, skipped = process.stderr.splitlines()
    assert (process.returncode, summary) == (0, "mattestream: 1 written, 0 failed, 1 skipped:")
    assert skipped.startswith("  in/memo.m4a: ")
    assert run("in", "-o", "out", "--mask", "notes.txt").stderr.startswith("mattestream: in/photo.jfif: mask: ")


def test_unreadable_paths_are_listed_and_fail_the_run(run_command, directory):
    write_files(directory / "in", dict.fromkeys(("a.jpg", "private/b.jpg", "private.jpg"), PHOTO))
    (directory / "in/broken.jpg").symlink_to("missing.jpg")
    for name in ("private", "private.jpg"):
        (directory / "in" / name).chmod(0)
    # Without these capabilities, root is subject to file permissions too.
    prefix = (
        [needs.require_program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    )
    process = run_command("run", "in", "-o", "out", *MASK, prefix=prefix)
    (directory / "in/private").chmod(0o700)
    assert (process.returncode, list(read_colors(directory / "out"))) == (1, ["a.png"])
    assert process.stderr.splitlines()[1:] == [
        "  in/broken.jpg: No such file or directory",
        "  in/private: Permission denied",
        "  in/private.jpg: Permission denied",
    ]


@pytest.mark.parametrize("extension", ["png", "webp"])
def test_animation_is_never_reduced_to_one_frame(run, directory, extension):
    first, *rest = (Image.fromarray(create_solid(color)) for color in (RED, GREEN, BLUE))
    (directory / "animation").write_bytes(encode(first, extension, save_all=True, append_images=rest, duration=100))
    process = run("animation", "-o", f"out.{extension}", *NAVY_MASK)
    assert (process.returncode, (directory / f"out.{extension}").exists()) == (1, False)
    assert "gif" in process.stderr
    assert run("animation", "-o", "out.gif", *NAVY_MASK).returncode == 0
    assert max_difference(decode_video(directory / "out.gif")[:, 24, 8], [RED, GREEN, BLUE]) <= 8


def test_trailing_slash_creates_the_directory(run, directory):
    assert run("我的 PHOTO.JPG", "-o", "new/nested.png/", *NAVY_MASK).returncode == 0
    assert list(read_colors(directory / "new")) == ["nested.png/我的 PHOTO.JPG"]


def test_video_streams_from_and_to_fifos(run, directory):
    clip = write_clip(directory / "clip.mp4", [create_solid(RED)] * 3)
    for name in ("in", "out.mp4"):
        os.mkfifo(directory / name)
    with ThreadPoolExecutor() as threads:
        threads.submit((directory / "in").write_bytes, clip.read_bytes())
        result = threads.submit((directory / "out.mp4").read_bytes)
        assert run("in", "-o", "out.mp4", *NAVY_MASK).returncode == 0
    clip.write_bytes(result.result())
    assert max_difference([get_quadrant_colors(frame)[:2] for frame in decode_video(clip)], [[RED, NAVY]] * 3) <= 4
    assert (directory / "out.mp4").is_fifo()


def test_standard_streams_and_process_substitution(run, directory):
    reader, writer = os.pipe()
    os.write(writer, encode(create_left_mask()))
    os.close(writer)
    arguments = "/dev/stdin", "-o", "/dev/stdout", "--color", "navy", "--format", "png", "--mask"
    process = run(*arguments, f"/dev/fd/{reader}", input=PHOTO, text=False, pass_fds=[reader])
    os.close(reader)
    assert process.stdout.startswith(b"\x89PNG")
    assert max_difference(get_quadrant_colors(decode(process.stdout))[:2], [RED, NAVY]) <= 2

    (log := directory / "log").write_bytes(b"prefix")
    with log.open("ab") as file:
        run(*arguments, "mask.png", input=PHOTO, text=False, stdout=file)
    assert log.read_bytes() == b"prefix" + process.stdout


def test_output_symlink_and_permissions_are_kept(run_command, directory):
    (target := directory / "target.png").touch(0o600)
    (directory / "link.png").symlink_to("target.png")
    assert run_command("run", "我的 PHOTO.JPG", "-o", "link.png", *NAVY_MASK).returncode == 0
    assert ((directory / "link.png").is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert max_difference(get_quadrant_colors(decode(target.read_bytes()))[:2], [RED, NAVY]) <= 2


def test_overwrite_never_replaces_a_special_file_or_a_linked_input(run_command, directory, monkeypatch):
    write_files(directory, dict.fromkeys(("in/a.jpg", "in/b.jpg", "in/c.jpg"), PHOTO))
    (directory / "out").mkdir()
    monkeypatch.chdir(directory / "out")
    os.mkfifo("a.png")
    os.link("../in/b.jpg", "b.png")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("c.png")
    inodes = {path: path.stat().st_ino for path in (directory / "out").iterdir()}
    process = run_command("run", "in", "-o", "out", *MASK, "--overwrite")
    assert (process.returncode, process.stderr.splitlines()[3:]) == (
        1,
        ["mattestream: 0 written, 3 failed, 0 skipped."],
    )
    assert {path: path.stat().st_ino for path in (directory / "out").iterdir()} == inodes


def test_second_run_resumes(directory, monkeypatch, capsys):
    monkeypatch.chdir(directory)
    monkeypatch.setattr("mattestream.cli.local.configure_libraries", lambda settings: None)
    write_files(directory / "in", {"a.jpg": PHOTO, "b.jpg": PHOTO[:200], "sub/c.jpg": PHOTO})

    def get_summary(overwrite=False, **options):
        run_tasks(
            {"source": Path("in"), "mask": Path("mask.png")}, "out", parse_model(Options, options), None, overwrite
        )
        return capsys.readouterr().err.splitlines()[-1].removeprefix("mattestream: ")

    assert get_summary() == "2 written, 1 failed, 0 skipped."
    inode = Path("out/a.png").stat().st_ino
    write_files(directory / "in", {"b.jpg": PHOTO})
    Path("out/sub/c.png").unlink()
    assert get_summary() == "2 written, 1 up to date, 0 failed, 0 skipped."
    assert Path("out/a.png").stat().st_ino == inode
    os.utime("in/a.jpg", (1, 1))
    assert get_summary() == "1 written, 2 up to date, 0 failed, 0 skipped."
    os.utime("mask.png", (1, 1))
    for changes in ({}, {"overwrite": True}, {"invert": True}, {}):
        assert get_summary(**changes) == "3 written, 0 failed, 0 skipped."
