"""The CPU's RVM against the authors' graph, and its state across crops."""

import cv2
import numpy as np
import pytest

from benchmarks.quality import scenes
from benchmarks.quality.plain_networks import open_rvm
from mattestream.frame import Frame
from mattestream.matting.person.recurrent import _warp_state, predict_in_crops
from mattestream.refinement.boxes import Box
from mattestream.refinement.pyramid import Pyramid
from tests.matting.sources import get_engine
from tests.needs import require_data, require_model


@pytest.fixture
def rvm():
    require_model("rvm")
    return get_engine().models.get_entry("rvm").get_model(get_engine().cpu)


@pytest.fixture
def portrait():
    return cv2.resize(
        scenes.read_image(require_data("stills/portrait_1080p.jpg")), (960, 544), interpolation=cv2.INTER_AREA
    )


def test_optimized_graph_matches_the_original(rvm, portrait):
    small, state = Frame((cv2.resize(portrait, (480, 272)),)), None
    with open_rvm() as predict_matte:
        for _ in range(2):
            (coefficients,), (state,) = rvm.predict_mattes([small], [state])
            alpha = get_engine().cpu.upsample_matte(Frame((portrait,)), coefficients).alpha
            assert cv2.absdiff(alpha, predict_matte(portrait)).mean() < 0.3


def test_state_follows_a_moved_crop(rvm, portrait):
    previous = predict_in_crops(rvm, Pyramid(Frame((portrait,))), [Box(0, 0, 512, 512)], 128 * 128, [])
    moved = _warp_state(previous, Box(64, 0, 576, 512), (128, 128))
    for old, new, shift in zip(previous[0].state, moved, (8, 4, 2, 1), strict=True):
        assert np.allclose(new[..., :-shift], old[..., shift:], atol=1e-5)
        assert not new[..., -shift:].any()
