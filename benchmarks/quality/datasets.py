"""Reads the ground-truth sets. docs/mattes.md gives their layout and sources."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np


class Sample(NamedTuple):
    rgb: np.ndarray
    alpha: np.ndarray
    is_labelled: np.ndarray | None = None  # None if every pixel is


class Sequence(NamedTuple):
    """A clip, or an image as a clip of one frame."""

    name: str
    read_samples: Callable[[], Iterable[Sample]]


def read_rgb(path: Path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def read_sample(path: Path):
    """A mask whose only intermediate level is 128 is a trimap, and that level is not scored."""
    alpha = cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)
    is_trimap = set(np.flatnonzero(np.bincount(alpha.ravel()))) == {0, 128, 255}
    return Sample(read_rgb(path), alpha, alpha != 128 if is_trimap else None)


def list_images(directory: Path):
    return [Sequence(path.stem, lambda path=path: [read_sample(path)]) for path in sorted(directory.glob("*.jpg"))]


def list_clips(directory: Path):
    return [
        Sequence(clip.name, lambda clip=clip: map(read_sample, sorted(clip.glob("*.jpg"))))
        for clip in sorted(directory.iterdir())
    ]
