import numpy as np
import pytest

from mattestream.frame import Frame
from mattestream.media.video.gif import quantize_frame
from tests import needs
from tests.images import create_quadrants, decode, psnr


def render_quantized(frame):
    indexes, palette = quantize_frame(frame).to_ndarray()
    return np.roll(palette[indexes], -1, axis=2)  # RGBA


@pytest.mark.parametrize("size", [(2, 2), (67, 45), (1500, 900)])
def test_a_few_flat_colors_are_kept_exactly(size):
    image = create_quadrants(size)
    assert np.array_equal(render_quantized(Frame((image,)))[..., :3], image)


def test_photo_psnr():
    photo = decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes())
    assert psnr(render_quantized(Frame((photo,)))[..., :3], photo) > 37


@pytest.mark.parametrize("right", [0, 128])
def test_less_than_half_opaque_is_transparent_and_holds_no_color(right):
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    alpha = np.tile(np.array([127, right], np.uint8).repeat(30), (40, 1))
    result = render_quantized(Frame((image,), alpha=alpha))
    assert np.array_equal(result[..., 3], (alpha >= 128) * 255)
    assert not result[alpha < 128].any()
