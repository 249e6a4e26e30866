import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mattestream.imaging.planes import apply_gain, double_plane, get_chroma_size, get_size, halve_plane, pad_to_even

VIEWS = {
    "whole": lambda plane: plane,
    "a region": lambda plane: np.pad(plane, 3)[3:-3, 3:-3],
    "upside down": lambda plane: plane[::-1],
    "mirrored": lambda plane: plane[:, ::-1],
    "one channel": lambda plane: np.dstack([plane, ~plane])[..., 0],
    "one row repeated": lambda plane: np.broadcast_to(plane[0], plane.shape),
}


@st.composite
def generate_planes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    plane = rng.integers(0, 256, (draw(st.integers(1, 9)), draw(st.integers(1, 300))), np.uint8)
    return VIEWS[draw(st.sampled_from(list(VIEWS)))](plane)


def resize_as_float(plane, size, interpolation):
    return cv2.resize(plane.astype(np.float32), size, interpolation=interpolation)


@given(generate_planes())
def test_halving_gives_the_mean_of_each_block(plane):
    expected = resize_as_float(pad_to_even(plane), get_chroma_size(get_size(plane)), cv2.INTER_AREA)
    assert np.array_equal(halve_plane(plane), np.floor(expected + 0.5))


@given(generate_planes(), st.integers(0, 1), st.integers(0, 1))
def test_doubling_is_bilinear(plane, odd_width, odd_height):
    width, height = (2 * side for side in get_size(plane))
    expected = resize_as_float(plane, (width, height), cv2.INTER_LINEAR)[: height - odd_height, : width - odd_width]
    assert np.array_equal(double_plane(plane, get_size(expected)), np.floor(expected + 0.5))


@given(generate_planes(), st.floats(-4, 4), st.floats(-500, 500))
def test_apply_gain_rounds_and_clips(plane, gain, offset):
    assert np.abs(apply_gain(plane, gain, offset) - np.clip(plane * float(gain) + offset, 0, 255)).max() <= 0.501
