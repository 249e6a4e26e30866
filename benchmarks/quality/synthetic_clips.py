"""720p clips with exact alpha: the portraits, cut out and moved in front of empty rooms."""

import math
from functools import partial
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np

from .datasets import Sample, Sequence, read_rgb, read_sample

WIDTH, HEIGHT, FRAME_COUNT = 1280, 720, 30


class Pose(NamedTuple):
    x: float  # of the center, in frame widths
    height: float  # in frame heights
    drop: float = 0.04  # how far the lower edge is below the frame's, in frame heights
    degrees: float = 0


# Each maps the time, from 0 to 1, to the poses of one or two people.
SCENARIOS = {
    "swaying": lambda t: [Pose(0.5 + 0.04 * math.sin(6 * t), 0.9, 0.06, 4 * math.sin(6 * t))],
    "dim": lambda t: [Pose(0.45 + 0.02 * math.sin(6 * t), 0.88)],
    "jumping": lambda t: [Pose(0.5 + 0.2 * math.sin(9 * t), 0.9, 0.3 - 0.28 * abs(math.sin(8 * t)))],
    "entering": lambda t: [Pose(0.3 + 0.01 * math.sin(6 * t), 0.8), Pose(max(1.25 - t, 0.75), 0.8)],
    "apart": lambda t: [Pose(0.14 + 0.02 * t, 0.55), Pose(0.86 - 0.01 * math.sin(6 * t), 0.5)],
    "zooming": lambda t: [Pose(0.5, 0.35 + 0.65 * t)],
}


def list_synthetic_clips(root, split, repeat_count):
    candidates = map(_read_cutout, sorted((root / "portraits" / split).glob("*.jpg")))
    cutouts = cycle(cutout for cutout in candidates if cutout is not None)
    rooms = cycle(sorted((root / "rooms" / split).glob("*.jpg")))
    clips = []
    for index in range(repeat_count):
        for scenario, get_poses in SCENARIOS.items():
            people = [next(cutouts) for _ in get_poses(0)]
            clips.append(Sequence(f"{scenario}-{index}", partial(_render_clip, scenario, people, next(rooms))))
    return clips


def _read_cutout(path):
    """RGBA, or None unless the photo cuts the person off at its lower edge and nowhere else."""
    rgb, alpha, _ = read_sample(path)
    x, y, width, height = cv2.boundingRect(alpha)
    if min(x, y, alpha.shape[1] - x - width) < 3 or y + height < len(alpha) - 3:
        return None
    return np.dstack([rgb, cv2.GaussianBlur(alpha, (0, 0), 0.8)])[y - 3 : y + height - 3, x - 3 : x + width + 3]


def _render_clip(scenario, people, room_path):
    room = read_rgb(room_path)
    room = cv2.resize(room, (WIDTH, max(len(room) * WIDTH // room.shape[1], HEIGHT)), interpolation=cv2.INTER_CUBIC)
    room = room[(len(room) - HEIGHT) // 2 :][:HEIGHT]
    gain, deviation = (0.25, 4) if scenario == "dim" else (1, 2)
    rng = np.random.default_rng(0)
    noise = (rng.standard_normal((HEIGHT + 256, WIDTH, 3), np.float32) * deviation).round().astype(np.int8)
    for index in range(FRAME_COUNT):
        rgb, alpha = room, np.zeros((HEIGHT, WIDTH), np.uint8)
        for cutout, pose in zip(people, SCENARIOS[scenario](index / FRAME_COUNT), strict=True):
            layer = cv2.warpAffine(cutout, _get_transform(cutout, pose), (WIDTH, HEIGHT))
            layer_alpha = cv2.extractChannel(layer, 3)
            weight = layer_alpha / np.float32(255)
            rgb = cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), rgb, weight, 1 - weight)
            alpha = ~cv2.multiply(~alpha, ~layer_alpha, scale=1 / 255)
        yield Sample(cv2.addWeighted(rgb, gain, noise[rng.integers(256) :][:HEIGHT], 1, 0, dtype=cv2.CV_8U), alpha)


def _get_transform(cutout, pose):
    anchor = cutout.shape[1] / 2, len(cutout)
    transform = cv2.getRotationMatrix2D(anchor, pose.degrees, pose.height * HEIGHT / len(cutout))
    transform[:, 2] += pose.x * WIDTH - anchor[0], (1 + pose.drop) * HEIGHT - anchor[1]
    return transform
