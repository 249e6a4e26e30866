import threading
import tracemalloc

import numpy as np
import pytest

from mattestream_kernels import background_replace, select
from mattestream_kernels.cpu import CpuDevice
from mattestream_kernels.cpu.cores import Cores


def test_the_uint8_blend_is_exactly_rounded_for_every_input():
    back, front, mask = (axis.reshape(4096, 4096) for axis in np.indices((256, 256, 256), np.uint8))
    total = front.astype(np.int32) * mask + back.astype(np.int32) * (255 - mask)
    assert np.array_equal(background_replace(back, front, mask), (2 * total + 255) // 510)


def test_a_float_mask_outside_its_range_saturates():
    back, front = np.full((1, 3), 100, np.uint8), np.full((1, 3), 200, np.uint8)
    assert background_replace(back, front, np.array([[-9, 0.5, 9]], "f4")).tolist() == [[0, 150, 255]]


def test_regions_are_not_copied():
    canvas, mask = np.zeros((1000, 2100, 3), np.uint8), np.zeros((1000, 2000), np.uint8)
    arguments = canvas[:, :1000], canvas[:, 1050:2050], mask[:, 5:1005]
    background_replace(*arguments)
    tracemalloc.start()
    background_replace(*arguments, out=arguments[0])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000


def test_a_call_split_among_many_cores_gives_the_same_result():
    random = np.random.default_rng(0)
    x, y = random.integers(0, 256, (2, 15_000_001), np.uint8)
    assert np.array_equal(select(x > y, x, y, device=CpuDevice(7)), np.maximum(x, y))


def test_call_is_not_split_while_cores_are_busy():
    cores, started, release, parts_seen = Cores(4), threading.Event(), threading.Event(), []

    def hold(index, parts):
        parts_seen.append(parts)
        started.set()
        release.wait()

    first = threading.Thread(target=cores.spread, args=(hold, 4))
    first.start()
    started.wait()
    cores.spread(lambda index, parts: parts_seen.append(parts), 4)
    release.set()
    first.join()
    assert sorted(parts_seen) == [1, 4, 4, 4, 4]


@pytest.mark.parametrize("image_type", ["f2", "f4"])
@pytest.mark.parametrize(("mask_type", "white"), [("u1", 255), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_a_float_image_is_copied_exactly_where_the_mask_is_black_or_white(image_type, mask_type, white):
    """Both in a flat stretch and beside soft pixels."""
    shares = np.concatenate([np.zeros(64), np.ones(64), np.tile([0, 1, 0.5], 25)])[None]
    back, front = np.random.default_rng(0).random((2, *shares.shape, 3)).astype(image_type)
    back[shares == 1], front[shares == 0] = np.nan, np.inf
    result = background_replace(back, front, (shares * white).astype(mask_type))
    assert np.array_equal(result[shares == 0], back[shares == 0])
    assert np.array_equal(result[shares == 1], front[shares == 1])
