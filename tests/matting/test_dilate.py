import cv2
import numpy as np
import pytest

from mattestream.refinement.morphology import dilate_matte
from tests.images import RED, create_left_mask, create_solid, encode
from tests.matting.synthetic_images import create_disc


@pytest.mark.parametrize("radius", [1, 4, 5, 13, 90])
def test_point_grows_to_a_disc(radius):
    point = np.zeros((201, 201), np.uint8)
    point[100, 100] = 200
    distance = np.hypot(*np.ogrid[-100:101, -100:101])
    grown = dilate_matte(point, radius)
    assert (grown[distance <= max(0.96 * radius - 1, 1)] == 200).all()
    assert not grown[distance > radius + 2].any()


@pytest.mark.parametrize("radius", [-20, -3, 3, 20])
def test_soft_edge_moves_and_keeps_its_width(radius):
    assert cv2.absdiff(dilate_matte(create_disc(), radius), create_disc(radius=70 + radius)).mean() < 2.5


def test_radius_larger_than_the_frame():
    assert dilate_matte(create_disc(), 1000).all()
    assert not dilate_matte(create_disc(), -1000).any()


@pytest.mark.parametrize("radius", [-5, 5])
def test_option_moves_the_edge_but_not_the_border(pixels, radius):
    matte = pixels("L", image=encode(create_solid(RED)), mask=encode(create_left_mask()), dilate=radius, result="matte")
    assert ((matte > 127) == (np.arange(64) < 32 + radius)).all()
