import io
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import av
import pytest

from mattestream.adapters.interrupts import raise_if_interrupted, recover_interrupts
from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import NAVY, RED, create_left_mask, create_solid, decode, encode, get_quadrant_colors, max_difference
from tests.servers import COMMAND, create_environment, wait_until

PHOTO = encode(create_solid(RED), "jpeg", quality=98)


def list_files(directory):
    return sorted(
        str(path.relative_to(directory))
        for path in directory.rglob("*")
        if path.is_file() and path.name != ".mattestream"
    )


def has_temporary_file(process, directory):
    links = (os.path.realpath(link) for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return any(link.startswith((f"{directory}/#", f"{directory}/.mattestream-")) for link in links)


def test_image_and_video_succeed_with_no_output(run, directory):
    write_clip(directory / "clip.mp4", [create_solid(RED)] * 3)
    for source, output in (("我的 PHOTO.JPG", "new/OUT.PNG"), ("clip.mp4", "out: 1.webm")):
        process = run(source, "-o", output, "--mask", "mask.png", "--color", "Navy")
        assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
    assert (directory / "new/OUT.PNG").read_bytes().startswith(b"\x89PNG")
    for image in (decode((directory / "new/OUT.PNG").read_bytes()), decode_video(directory / "out: 1.webm")[2]):
        assert max_difference(get_quadrant_colors(image)[:2], [RED, NAVY]) <= 4


def test_single_image_result_is_independent_of_worker_count(directory):
    needs.require_model("modnet")
    for cores in (1, 3):
        arguments = "run", needs.require_data("stills/portrait_1080p.jpg"), "-o", directory / f"{cores}.png"
        subprocess.run([*COMMAND, *arguments], env=create_environment(workers=cores), check=True)
    assert (directory / "1.png").read_bytes() == (directory / "3.png").read_bytes()


def test_directory_continues_after_a_corrupt_file(run, directory):
    photos = directory / "photos"
    (photos / "sub").mkdir(parents=True)
    files = {
        "a.jpg": PHOTO,
        "a.png": PHOTO,
        "bad\n.jpg": b"junk",
        "notes.txt": b"",
        "._a.jpg": b"x",
        "sub/b.v2.JPG": PHOTO,
    }
    for name, data in files.items():
        (photos / name).write_bytes(data)
    write_clip(photos / "clip.avi", [create_solid(RED)] * 2)
    process = run("photos", "-o", "photos/done", "--mask", "mask.png")
    error, summary, _ = process.stderr.splitlines()
    assert (process.returncode, summary) == (1, "mattestream: 4 written, 1 failed, 1 skipped:")
    assert "bad\\n.jpg" in error
    assert list_files(photos / "done") == ["a.jpg.png", "a.png.png", "clip.webm", "sub/b.v2.png"]


def test_mask_directory_is_matched_by_name(run_command, directory):
    for name, mask in (("a", create_left_mask()), ("b", 255 - create_left_mask())):
        (directory / "in").mkdir(exist_ok=True)
        (directory / f"in/{name}.jpg").write_bytes(PHOTO)
        (directory / f"in/{name}_mask.png").write_bytes(encode(mask))
    assert run_command("run", "in", "-o", "out", "--mask", "in", "--color", "navy").returncode == 0
    results = [
        get_quadrant_colors(decode((directory / "out" / name).read_bytes()))[:2]
        for name in list_files(directory / "out")
    ]
    assert max_difference(results, [[RED, NAVY], [NAVY, RED]]) <= 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jpg", "-o", "out.png"], "missing.jpg: No such file"),
        (["mask.png", "-o", "./mask.png"], "is also an input"),
        (["我的 PHOTO.JPG", "-o", "link.png", "--mask", "mask.png"], "is also an input"),
        (["mask.png", "-o", ".", "--mask", "我的 PHOTO.JPG"], "is also an input"),
        ([".", "-o", "."], "is also an input"),
        (["mask.png", "-o", "out.xyz"], "must end in"),
        (["mask.png", "-o", "out.jpg", "--mask", "mask.png"], "png or webp"),
        (["mask.png", "-o", "out.png", "--color", "blurple"], "color: 'blurple'"),
        (["mask.png", "-o", "out.png", "--colour", "red"], "--color"),
        (["mask.png"], "--output"),
        ([".", "-o", "mask.png"], "is not a directory"),
        (["mask.png", "-o", "out.png", "--model", "best"], "MATTESTREAM_BEST_MODEL"),
        (["mask.png", "-o", "out.png", "--server", "127.0.0.1:1"], "No response from"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(run_command, directory, arguments, message):
    (directory / "link.png").symlink_to("mask.png")
    before = {name: (directory / name).read_bytes() for name in list_files(directory)}
    process = run_command("run", *arguments)
    assert process.returncode
    assert message in process.stderr
    assert process.stderr.count("\n") == 1
    assert {name: (directory / name).read_bytes() for name in list_files(directory)} == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("remote", [False, True])
def test_signal_keeps_the_old_output_and_leaves_no_temporary_file(directory, server, signal_number, remote):
    write_clip(directory / "long.mp4", [create_solid(RED)], "-vf scale=640:360,loop=2999:1 -preset ultrafast")
    (directory / "out.mp4").write_bytes(b"old")
    before = sorted(directory.iterdir())
    line = "run long.mp4 -o out.mp4 --mask mask.png --blur 5"
    arguments = line.split() + ["--server", server.url] * remote
    with subprocess.Popen(
        [*COMMAND, *arguments], cwd=directory, env=create_environment(), stderr=subprocess.PIPE
    ) as process:
        wait_until(
            lambda: server.get_metric("admitted", kind="jobs") if remote else has_temporary_file(process, directory)
        )
        process.send_signal(signal_number)
        assert process.wait(30) == (-signal_number if signal_number == signal.SIGKILL else 130)
        assert b"Traceback" not in process.stderr.read()
    # A killed command cannot cancel its job, which would keep the shared server busy.
    for path in server.data_directory.glob("jobs/items/*/files/video"):
        path.unlink(missing_ok=True)
    wait_until(lambda: not server.get_metric("admitted", kind="jobs"))
    assert (sorted(directory.iterdir()), (directory / "out.mp4").read_bytes()) == (before, b"old")


def test_large_directory_reports_errors_in_order(run_command, directory):
    (photos := directory / "photos").mkdir()
    for level in range(220):
        (photos / f"{level:03}.png").write_bytes(
            b"not an image" if level % 100 == 7 else encode(create_solid((level,) * 3))
        )
    write_clip(photos / "clip.mp4", [create_solid(RED)] * 2)
    result = run_command("run", "photos", "-o", "done", "--mask", "mask.png", "--color", "navy")
    assert result.returncode == 1
    *errors, summary = result.stderr.splitlines()
    assert summary == "mattestream: 218 written, 3 failed, 0 skipped."
    assert [line.split(": ")[1] for line in errors] == [f"photos/{n:03}.png" for n in (7, 107, 207)]
    levels = {int(path.stem): decode(path.read_bytes())[0, 0, 0] for path in (directory / "done").glob("*.png")}
    assert levels == {level: level for level in range(220) if level % 100 != 7}
    assert (
        max_difference(get_quadrant_colors(decode_video(directory / "done/clip.mp4")[0]), [RED, NAVY, RED, NAVY]) <= 5
    )


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_directory_leaves_only_complete_files(directory, signal_number):
    (photos := directory / "photos").mkdir()
    (photos / "0.jpg").write_bytes(encode(create_solid(RED, (3000, 2000)), "jpeg"))
    for index in range(1, 500):
        (photos / f"{index}.jpg").hardlink_to(photos / "0.jpg")
    arguments = [*COMMAND, "run", "photos", "-o", "done", "--mask", "mask.png", "--blur", "5"]
    with subprocess.Popen(
        arguments, cwd=directory, env=create_environment(workers=2), stderr=subprocess.PIPE
    ) as process:
        wait_until(lambda: list(directory.glob("done/*.jpg")))
        process.send_signal(signal_number)
        assert (process.communicate(timeout=30)[1].strip(), process.returncode) == (b"", 130)
    names = list_files(directory / "done")
    assert len(names) < 500
    assert {decode((directory / "done" / name).read_bytes()).shape for name in names} == {(2000, 3000, 3)}


def test_interrupt_in_a_pyav_callback_is_not_lost():
    class InterruptedFile(io.BytesIO):
        interrupts = iter([True])

        def read(self, size=-1):
            if next(self.interrupts, False):
                raise KeyboardInterrupt
            return b""

    with pytest.raises(KeyboardInterrupt), recover_interrupts():
        with suppress(av.FFmpegError):
            av.open(InterruptedFile())
        with pytest.raises(KeyboardInterrupt):
            raise_if_interrupted()
    raise_if_interrupted()


def test_signal_caught_by_a_library_is_not_lost():
    previous_handler = signal.getsignal(signal.SIGUSR1)
    with pytest.raises(KeyboardInterrupt), recover_interrupts(signal.SIGUSR1), suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGUSR1)
    assert signal.getsignal(signal.SIGUSR1) == previous_handler


def test_terminal_shows_a_progress_bar(directory):
    write_clip(directory / "[red]clip.mp4", [create_solid(RED)] * 90)
    terminal, child_terminal = pty.openpty()
    arguments, output = ["run", "[red]clip.mp4", "-o", "out.mp4", "--mask", "mask.png", "--color", "red"], b""
    with (
        subprocess.Popen(
            [*COMMAND, *arguments], cwd=directory, env=create_environment() | {"TERM": "xterm"}, stderr=child_terminal
        ),
        suppress(OSError),
    ):
        os.close(child_terminal)
        while True:
            output += os.read(terminal, 4096)
    assert all(part in output for part in (b"[red]clip.mp4", b"fps", b"100%", b"00:0"))


def test_help_has_examples_and_loads_nothing_heavy():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "run", "--help"], capture_output=True, text=True
    )
    assert "Examples:" in process.stdout
    assert "--key-color" in process.stdout
    assert not {"numpy", "av", "cv2", "fastapi"} & {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


def test_selftest_prints_each_check_with_its_time(run_command):
    process = run_command("selftest")
    assert (process.returncode, process.stdout.count(" ms  ok")) == (0, 8)


def test_invalid_setting_is_named(run_command):
    assert run_command("serve", "--max-still-bytes", "lots").stderr.startswith(
        "mattestream: --max-still-bytes or MATTESTREAM_"
    )
