import re
import signal
import subprocess
import sys

import pytest

from tests.clips import decode_video, find_beeps
from tests.images import NAVY, create_left_mask, encode, max_difference
from tests.live.support import assert_replaced_and_in_sync, find_free_port, run_ffmpeg
from tests.needs import ROOT
from tests.servers import COMMAND, create_environment, wait_until


@pytest.fixture
def start_command(tmp_path):
    (tmp_path / "mask.png").write_bytes(encode(create_left_mask()))
    processes = []

    def start(*arguments, **options):
        command = [*COMMAND, "live", *arguments, "--mask", "mask.png", "--color", "navy"]
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=create_environment(), stderr=subprocess.PIPE, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_standard_input_to_standard_output(start_command, clip, tmp_path):
    process = start_command("-", "-o", "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    output, messages = process.communicate(clip.read_bytes(), timeout=100)
    assert process.returncode == 0, messages
    assert output[0] == output[188] == 0x47  # MPEG-TS
    (path := tmp_path / "out.ts").write_bytes(output)
    assert_replaced_and_in_sync(path)
    written, dropped = map(int, re.search(rb"(\d+) frames written, (\d+) dropped", messages).groups())
    assert (written, written + dropped) == (len(decode_video(path)), 20)


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_signal_leaves_playable_file(start_command, clip, tmp_path, signal_number, exit_code):
    output = tmp_path / "out.mp4"
    with run_ffmpeg("-re -stream_loop -1 -i", clip, "-c copy -f mpegts -", stdout=subprocess.PIPE) as sender:
        process = start_command("-", "-o", output, stdin=sender.stdout)
        wait_until(lambda: output.exists() and output.read_bytes().count(b"moof") > 1, 100)
        process.send_signal(signal_number)
        assert process.wait(60) == exit_code
    assert max_difference(decode_video(output)[:, :, 40:], NAVY) < 12
    assert find_beeps(output)


def test_messages_omit_credentials(start_command):
    port = find_free_port()
    url = f"rtsp://user:secret@127.0.0.1:{port}/secret?token=secret"
    process = start_command(url, "-o", "out.ts", "--reconnect-timeout", "0.5")
    messages = process.communicate(timeout=100)[1].decode()
    assert process.returncode == 1
    assert f"rtsp://127.0.0.1:{port}: Connection refused. Reconnecting." in messages
    assert "reconnect_timeout=0.5" in messages
    assert "secret" not in messages


def test_documented_python_example(clip, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text(), re.DOTALL)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    (tmp_path / "clip.mp4").symlink_to(clip)
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=create_environment(), check=True)
    assert max_difference(decode_video(tmp_path / "out.ts")[-1, 0, 0], NAVY) < 12
