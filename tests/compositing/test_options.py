"""What each option does to the image."""

import numpy as np
import pytest

from tests.images import (
    BLACK,
    BLUE,
    GREEN,
    NAVY,
    RED,
    create_left_mask,
    create_solid,
    encode,
    get_quadrant_colors,
    max_difference,
)

pytestmark = pytest.mark.parametrize("format", ["png", "jpeg"])
NOBODY = encode(create_solid(0))


@pytest.fixture
def red(pixels, format):
    """A red photo, which is blended in RGB for PNG and in YUV for JPEG."""
    return lambda **parts: pixels(
        image=encode(create_solid(RED), format, quality=98), format=format, quality=98, **parts
    )


def test_invert_swaps_subject_and_background(red):
    assert (
        max_difference(
            get_quadrant_colors(red(mask=encode(create_left_mask()), color="navy", invert=True))[:2], [NAVY, RED]
        )
        <= 3
    )


@pytest.mark.parametrize(("threshold", "expected"), [(0.5, [NAVY, RED]), (0.2, [RED, RED]), (1, [NAVY, NAVY])])
def test_threshold_makes_a_hard_cut(red, threshold, expected):
    mask = np.where(create_left_mask(), 127, 128).astype(np.uint8)
    assert (
        max_difference(get_quadrant_colors(red(mask=encode(mask), color="navy", threshold=threshold))[:2], expected)
        <= 3
    )


@pytest.mark.parametrize("radius", [1.5, 6])
def test_feather_is_a_gaussian_of_that_radius(red, radius):
    edge = red(mode="L", mask=encode(create_left_mask()), result="matte", feather=radius)[24]
    kernel = np.exp(-0.5 * (np.arange(-40, 41) / radius) ** 2)
    assert (
        max_difference(edge, np.convolve(np.pad(create_left_mask()[0], 40, "edge"), kernel / kernel.sum(), "valid"))
        <= 5
    )


def test_only_the_roi_changes(red):
    assert (
        max_difference(get_quadrant_colors(red(mask=NOBODY, color="navy", roi="32, 0, 500, 24")), [RED, NAVY, RED, RED])
        <= 3
    )


@pytest.mark.parametrize(
    ("fit", "top", "left"), [("cover", GREEN, GREEN), ("contain", BLACK, BLUE), ("stretch", GREEN, BLUE)]
)
def test_fit_places_a_wide_background(red, fit, top, left):
    wide = create_solid(GREEN, (400, 100))
    wide[:, :100] = BLUE
    result = red(mask=NOBODY, background=encode(wide), fit=fit)
    assert max_difference([result[3, 32], result[24, 5], result[24, 32]], [top, left, GREEN]) <= 5


@pytest.mark.parametrize(("x", "y"), [(16, 8), (17, 9), (-7, -5), (45, 31), (500, 0)])
def test_an_overlay_is_blended_at_its_position(red, x, y):
    result = red(
        mask=NOBODY, color="black", overlay=encode(create_solid((255, 255, 255, 128), (24, 20))), overlay_at=f"{x},{y}"
    )
    expected = create_solid(BLACK)
    expected[max(y, 0) : y + 20, max(x, 0) : x + 24] = 128
    assert max_difference(result, expected) <= 4


def test_an_overlay_keeps_its_color_on_a_transparent_result(pixels, format):
    overlay = encode(create_solid((*GREEN, 128), (64, 24)))
    result = pixels(
        "RGBA", image=encode(create_solid(RED), format, quality=98), mask=encode(create_left_mask()), overlay=overlay
    )
    assert (
        max_difference(get_quadrant_colors(result), [(125, 115, 35, 255), (*GREEN, 128), (*RED, 255), (0, 0, 0, 0)])
        <= 2
    )


def test_blur_leaves_no_halo(pixels, format):
    square = create_solid(0)
    square[16:32, 16:48] = 255
    result = pixels(
        "L", image=encode(square, format, quality=100), mask=encode(square), blur=8, format=format, quality=100
    )
    assert max_difference(result, square) <= 2
