import weakref

import numpy as np
import pytest

from mattestream_kernels.ascend import backgrounds, limits
from tests.kernels.ascend.support import blend, blend_over, counted, noise, run_and_check


def uploaded_backgrounds(acl, chip, arrays):
    """For jobs of one form, whose other inputs take one upload."""
    return counted(acl, chip, [blend_over(array) for array in arrays])["uploads"] - 1


def test_a_constant_background_is_uploaded_once(open_chips):
    acl, chip = open_chips()
    first, second = noise(48, 85, 3), noise(31, 17, 3)
    batches = [[first] * 3, [first], [second, first], [first, second, second]]
    assert [uploaded_backgrounds(acl, chip, batch) for batch in batches] == [1, 0, 1, 0]


def test_a_background_is_placed_again_only_after_other_work_overwrote_it(open_chips):
    acl, chip = open_chips()
    planes = [noise(48, 86), noise(24, 43), noise(24, 43)]

    def copies_on_card():
        return counted(acl, chip, [blend_over(plane) for plane in planes * 2])["card_copies"]

    assert (copies_on_card(), copies_on_card()) == (6, 0)
    run_and_check(chip, [blend(100, 100, 3)])
    assert copies_on_card() == 6


def test_constant_and_changing_backgrounds_share_launches(open_chips):
    acl, chip = open_chips()
    jobs = [blend(20, 30, 3), blend_over(noise(9, 9)), blend(7, 8), blend_over(noise(11, 13, 3))]
    run_and_check(chip, jobs)
    counts = counted(acl, chip, jobs)
    assert (counts["uploads"], counts["card_copies"], counts["launches"]) == (2, 0, 2)


def test_a_new_array_with_a_dead_ones_id_and_address_is_not_mistaken_for_it(open_chips, monkeypatch):
    acl, chip = open_chips()
    monkeypatch.setattr(backgrounds, "id", lambda array: 1, raising=False)
    memory = noise(20, 30, 3)
    for _ in range(2):
        np.invert(memory, out=memory)
        assert uploaded_backgrounds(acl, chip, [memory.view()]) == 1


def test_a_background_is_not_kept_alive_on_the_host(open_chips):
    _, chip = open_chips()
    background = noise(20, 30, 3)
    reference = weakref.ref(background)
    chip.run([blend_over(background)])
    chip.run([blend(1, 1)])
    del background
    assert reference() is None


@pytest.mark.parametrize(("limit", "value"), [("BACKGROUND_BYTES", 25_000), ("BACKGROUND_COUNT", 2)])
def test_the_oldest_background_makes_room(open_chips, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    acl, chip = open_chips()
    a, b, c = (noise(100, 100) for _ in range(3))
    assert [uploaded_backgrounds(acl, chip, [array]) for array in (a, b, a, c, b, a)] == [1, 1, 0, 1, 0, 1]


def test_batches_with_more_backgrounds_than_fit_are_right(open_chips, monkeypatch):
    monkeypatch.setattr(limits, "BACKGROUND_BYTES", 20_000)
    _, chip = open_chips()
    random = np.random.default_rng(0)
    arrays = [noise(*random.integers(1, 100, 2)) for _ in range(12)]
    for _ in range(40):
        run_and_check(chip, [blend_over(arrays[index]) for index in random.integers(0, 12, 8)])


def test_a_very_large_background_travels_with_its_frame(open_chips, monkeypatch):
    monkeypatch.setattr(limits, "LARGEST_BACKGROUND_BYTES", 1000)
    acl, chip = open_chips()
    counts = counted(acl, chip, [blend_over(noise(40, 40))])
    assert (counts["uploads"], counts["card_copies"]) == (1, 0)
