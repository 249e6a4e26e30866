"""Synthetic images with known alpha, and helpers that run a matte source on them."""

import numpy as np

from mattestream.frame import JPEG, RGB, ColorSpace, Frame
from mattestream.imaging.frames import convert_frame, map_planes
from tests.matting.sources import SourceRunner

SPACES = [RGB, JPEG, ColorSpace("bt709", full_range=False)]
EDGE_CASE_SIZES = [(1, 1), (2, 1), (3, 3), (65, 49), (10000, 2), (2, 3000)]


def create_disc(size=(320, 240), center=(160, 130), radius=70, softness=12):
    y, x = np.ogrid[: size[1], : size[0]]
    coverage = (radius - np.hypot(x - center[0], y - center[1])) / softness + 0.5
    return (np.clip(coverage, 0, 1) * 255).round().astype(np.uint8)


def composite_over(color, alpha, background):
    weight = alpha[..., None] / 255
    return weight * color + (1 - weight) * np.asarray(background)


def create_frame(image, space=RGB, noise=0, seed=0):
    """Read-only and with padded rows, like a decoder's output."""
    noise_values = np.random.default_rng(seed).standard_normal(image.shape, np.float32) * noise if noise else 0
    return map_planes(
        convert_frame(Frame((np.clip(image + noise_values, 0, 255).round().astype(np.uint8),)), space), _to_strided_view
    )


def _to_strided_view(plane, _):
    view = np.concatenate([plane, plane[:, :1]], axis=1)[:, :-1]
    view.flags.writeable = False
    return view


def compute_mad(alpha, expected):
    return np.abs(alpha.astype(np.int16) - expected).mean() / 255


def compute_flicker(mattes):
    return np.abs(np.diff(np.array([matte.alpha for matte in mattes], np.int16), axis=0)).mean()


def create_runner(name, engine=None, model="fast", key_color=None, is_image=False):
    return SourceRunner(name, engine, "image" if is_image else "stream", model=model, key_color=key_color)


def compute_mattes(runner, frames):
    return list(map(runner.compute_matte, frames))


def compute_mattes_concurrently(runner, frames):
    return [future.result() for future in [runner.submit_frame(frame) for frame in frames]]


def are_mattes_equal(first, second):
    return all(np.array_equal(left.alpha, right.alpha) for left, right in zip(first, second, strict=True))
