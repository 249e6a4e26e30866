"""A clip whose frames show their own index, so that assertions hold whichever frames are dropped."""

import socket
import subprocess
from contextlib import contextmanager

import numpy as np

from tests.clips import decode_video, find_beeps, get_frame_times, write_clip
from tests.images import NAVY, RED, create_left_mask, create_solid, max_difference
from tests.needs import require_program

RATE, FRAME_COUNT, BEEP_TIME, LEVEL_STEP = 10, 20, 1.0, 10
MASKED = {"mask": create_left_mask(), "color": NAVY}
ENCODER = "-c:v libx264 -qp 1 -g 5 -bf 0 -pix_fmt yuv420p -c:a aac"


def write_indexed_clip(path, size=(64, 48), settings=ENCODER):
    """The left half is a gray level that counts frames, and the right half is the red background."""
    frames = np.stack([create_solid(RED, size)] * FRAME_COUNT)
    frames[:, :, : size[0] // 2] = (np.arange(FRAME_COUNT) * LEVEL_STEP)[:, None, None, None]
    beep = rf"aevalsrc=between(t\,{BEEP_TIME}\,{BEEP_TIME + 0.1})*sin(2*PI*440*t):s=48000:d={FRAME_COUNT / RATE}"
    return write_clip(path, frames, settings, RATE, f"-f lavfi -i {beep}")


def get_frame_indices(frames):
    return np.rint(frames[:, 24, 16, 1] / LEVEL_STEP).astype(int)


def assert_replaced_and_in_sync(path):
    """Each frame is as far from a beep as it was in the source."""
    frames, beeps = decode_video(path), np.array(find_beeps(path))
    assert len(frames) > 1
    assert max_difference(frames[:, :, 40:], NAVY) < 12
    expected_beeps = np.array(get_frame_times(path)) - get_frame_indices(frames) / RATE + BEEP_TIME
    errors = np.abs(expected_beeps[1:, None] - beeps).min(axis=1)
    assert errors.max() < 0.04
    return beeps


def find_free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def run_ffmpeg(*arguments, **options):
    words = [word for item in arguments for word in (item.split() if isinstance(item, str) else [str(item)])]
    with subprocess.Popen([require_program("ffmpeg"), "-v", "fatal", "-nostdin", "-y", *words], **options) as process:
        try:
            yield process
        finally:
            process.kill()
