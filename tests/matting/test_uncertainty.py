import numpy as np
import pytest

from mattestream.refinement.uncertainty import resolve_uncertain_areas
from tests.matting.synthetic_images import create_disc


@pytest.mark.parametrize("alpha", [create_disc(softness=4), np.zeros((32, 32), np.uint8)], ids=["soft edge", "empty"])
def test_certain_matte_is_unchanged(alpha):
    resolved, uncertain_share = resolve_uncertain_areas(alpha)
    assert np.array_equal(resolved, alpha)
    assert uncertain_share == 0


def test_uncertain_area_becomes_opaque_and_edges_stay_soft():
    alpha = create_disc(softness=4)
    alpha[110:150, 140:180] = 120
    resolved, uncertain_share = resolve_uncertain_areas(alpha)
    assert (resolved[110:150, 140:180] > 200).all()
    assert np.array_equal(resolved[:100], alpha[:100])
    assert uncertain_share == pytest.approx(36**2 / np.count_nonzero(alpha >= 25))
