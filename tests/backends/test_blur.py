from dataclasses import replace

import cv2
import numpy as np
import pytest

from mattestream.backends.cpu.blur import blur_background
from mattestream.imaging.frames import to_rgb_array
from tests.matting.synthetic_images import EDGE_CASE_SIZES, SPACES, composite_over, create_disc, create_frame

RADII = [1e-300, 0.5, 3, 6, 11.5, 25, 1000]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("radius", RADII)
def test_a_white_square_on_black_leaves_no_halo(radius, space):
    matte = np.zeros((241, 321), np.uint8)
    matte[61:180, 101:220] = 255
    blurred = blur(create_frame(np.dstack([matte] * 3), space), matte, radius)
    assert to_rgb_array(blurred)[matte == 0].max() == 0


@pytest.mark.parametrize("radius", [2, 10, 40])
def test_soft_subject_does_not_bleed_into_background(radius):
    matte = create_disc(softness=6)
    blurred = blur(create_frame(composite_over((255, 0, 0), matte, (0, 0, 200))), matte, radius)
    assert np.abs(to_rgb_array(blurred)[matte == 0] - np.array((0, 0, 200))).max() <= 3


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("radius", RADII[1:-1])
def test_the_radius_is_a_gaussians_sigma(radius, space):
    tiles = np.random.default_rng(0).integers(40, 216, (6, 8, 3)).repeat(50, axis=0).repeat(50, axis=1)
    frame = create_frame(tiles, space)
    expected = cv2.GaussianBlur(to_rgb_array(frame), (0, 0), radius, borderType=cv2.BORDER_REFLECT)
    blurred = blur(frame, np.zeros((300, 400), np.uint8), radius)
    assert cv2.absdiff(to_rgb_array(blurred), expected).mean() < 1.2


@pytest.mark.parametrize("alpha", [0, 128, 254])
@pytest.mark.parametrize("size", EDGE_CASE_SIZES)
def test_solid_frame_of_any_size_is_unchanged(size, alpha):
    for space in SPACES:
        frame = create_frame(np.full((size[1], size[0], 3), (200, 90, 30)), space)
        for radius in RADII:
            blurred = blur(frame, np.full(size[::-1], alpha, np.uint8), radius)
            assert blurred.space == space
            assert all(np.array_equal(*planes) for planes in zip(blurred.planes, frame.planes, strict=True))


def test_a_frame_that_is_all_subject_has_a_background_of_the_right_size():
    frame = create_frame(np.full((49, 65, 3), 200))
    assert blur(frame, np.full((49, 65), 255, np.uint8), 10).size == (65, 49)


def blur(frame, matte, radius):
    return blur_background(replace(frame, alpha=matte), radius)
