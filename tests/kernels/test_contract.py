"""The four kernels against plain NumPy, on every device."""

import itertools

import numpy as np
import pytest

from mattestream_kernels import background_replace, blend_images, matrix_diag, select
from mattestream_kernels.selftest import run_checks

BIT_TYPES = ["bool", "int8", "uint16", "float16", "float32", "int32", "float64", "complex64", "V2", "datetime64[s]"]


class Region:
    """An array inside a larger one, whose margin must not change."""

    def __init__(self, random, values):
        before, after = random.integers(0, 4, (2, values.ndim))
        if values.ndim > 2 and random.random() < 0.7:
            before[-1] = after[-1] = 0
        self.whole = random_bits(random, tuple(before + values.shape + after), values.dtype)
        self.index = (*(slice(start, start + n) for start, n in zip(before, values.shape, strict=True)), ...)
        self.view = self.whole[self.index]
        self.view[...] = values
        self.original = self.whole.copy()

    def margin_is_untouched(self):
        self.original[self.index] = self.view
        return self.original.tobytes() == self.whole.tobytes()


def random_bits(random, shape, dtype):
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    return random.integers(0, 2 if dtype.kind == "b" else 256, count, np.uint8).view(dtype).reshape(shape)


def levels(random, shape, dtype, top=255):
    """Noise, with flat runs as a real matte has."""
    values = random.uniform(0, top, shape)
    values.reshape(-1)[: values.size // 2] = np.repeat(random.choice([0, top], values.size // 150 + 1), 150)[
        : values.size // 2
    ]
    return values.astype(dtype)


def blended(background, foreground, weight):
    background, foreground = background.astype(float), foreground.astype(float)
    weight = (
        weight.reshape(background.shape)
        if weight.size == background.size
        else weight.reshape(*background.shape[:-1], 1)
    )
    return background + (foreground - background) * weight


def assert_close(result, expected, device, exact_on_cpu=False):
    if result.dtype == np.uint8:
        expected, tolerance = np.floor(expected + 0.5), 0 if exact_on_cpu and device.kind == "cpu" else 1
    elif result.dtype == np.float16:
        tolerance = 0.07 if device.kind == "cpu" else 0.45
    else:
        tolerance = 1e-4
    assert np.abs(result - expected).max() <= tolerance


@pytest.mark.parametrize(
    ("image_type", "mask_type"),
    list(itertools.product(["uint8", "float16", "float32"], ["uint8", "float16", "float32", "float64"])),
)
def test_background_replace_matches_numpy_on_random_regions(device, image_type, mask_type):
    if device.kind == "ascend" and image_type == "float32":
        image = np.zeros((8, 8), image_type)
        with pytest.raises(TypeError, match="float32"):
            background_replace(image, image, np.zeros((8, 8), mask_type), device=device)
        return
    random = np.random.default_rng(1)
    for _ in range(40):
        height, width, channels = random.integers(1, 9), random.integers(1, 200), random.choice([1, 3, 4])
        shape = [(height, width), (height, width, channels), (2, height, width, channels)][random.integers(3)]
        pixels = shape if len(shape) == 2 else shape[:-1]
        normalize = bool(random.integers(2))
        top = 255 if normalize or mask_type == "uint8" else 1
        mask = Region(random, levels(random, [pixels, (*pixels, 1), shape][random.integers(3)], mask_type, top))
        back, front, spare = (Region(random, levels(random, shape, image_type)) for _ in range(3))
        expected = blended(back.view, front.view, mask.view.astype(float) / top)
        out = [back, front, spare][random.integers(3)]
        result = background_replace(back.view, front.view, mask.view, normalize=normalize, out=out.view, device=device)
        assert result is out.view
        assert_close(result, expected, device, exact_on_cpu=mask_type == "uint8")
        assert out.margin_is_untouched()


@pytest.mark.parametrize("shape", [(480, 854, 3), (1, 1, 3), (3, 5, 4), (2, 5000, 3), (5000, 2), (1080, 1920, 3)])
def test_blend_images_matches_numpy_in_place(device, shape):
    random = np.random.default_rng(2)
    rgb, frame, alpha = (levels(random, size, "uint8") for size in (shape, shape, shape[:2]))
    expected = blended(frame, rgb, alpha / 255)
    assert_close(blend_images(rgb, alpha, frame, out=frame, device=device), expected, device, exact_on_cpu=True)


def test_out_may_overlap_an_input_at_another_position(device):
    random = np.random.default_rng(3)
    canvas, front, mask = (levels(random, shape, "uint8") for shape in [(41, 100, 3), (40, 100, 3), (40, 100)])
    expected = blended(canvas[:-1], front, mask / 255)
    assert_close(background_replace(canvas[:-1], front, mask, out=canvas[1:], device=device), expected, device)


def test_flipped_and_interleaved_views_work(device):
    rgba = levels(np.random.default_rng(4), (30, 70, 4), "uint8")
    back, front, mask = rgba[::-1, :, :3], rgba[:, ::-1, 2::-1], rgba[..., 3]
    assert_close(background_replace(back, front, mask, device=device), blended(back, front, mask / 255), device)


@pytest.mark.parametrize("dtype", BIT_TYPES)
def test_select_copies_bits_with_broadcasting(device, dtype):
    random = np.random.default_rng(5)
    for _ in range(40):
        shape = random.choice([1, 2, 3, 4, 70], random.integers(0, 5), p=[0.1, 0.2, 0.3, 0.2, 0.2])[:4]
        shape[:-2] = np.minimum(shape[:-2], 4)
        shapes = [tuple(np.where(random.random(len(shape)) < 0.25, 1, shape)[random.integers(2) :]) for _ in range(3)]
        condition, x, y = (
            Region(random, random_bits(random, size, kind)).view
            for size, kind in zip(shapes, ["bool", dtype, dtype], strict=True)
        )
        expected = np.where(condition, x, y)
        out = Region(random, np.zeros_like(expected))
        assert select(condition, x, y, out=out.view, device=device).tobytes() == expected.tobytes()
        assert out.margin_is_untouched()


def test_select_takes_a_plain_number(device):
    assert select(np.array([True, False]), np.array([7, 7], np.uint8), 0, device=device).tolist() == [7, 0]


@pytest.mark.parametrize("dtype", BIT_TYPES)
@pytest.mark.parametrize("shape", [(1,), (70,), (5, 3), (2, 3, 9)])
def test_matrix_diag_copies_bits_and_zeroes_the_rest(device, dtype, shape):
    random = np.random.default_rng(6)
    x = Region(random, random_bits(random, shape, dtype)).view
    expected = np.zeros((*shape, shape[-1]), dtype)
    expected[..., range(shape[-1]), range(shape[-1])] = x
    out = Region(random, random_bits(random, expected.shape, dtype))
    assert matrix_diag(x, out=out.view, device=device).tobytes() == expected.tobytes()
    assert out.margin_is_untouched()


def test_empty_arrays_give_empty_results(device):
    empty = np.zeros((0, 5), np.uint8)
    assert background_replace(empty, empty, empty, device=device).shape == (0, 5)
    assert select(empty > 0, empty, empty, device=device).shape == (0, 5)
    assert matrix_diag(empty, device=device).shape == (0, 5, 5)


def test_the_self_test_passes(device):
    checks = list(run_checks(device))
    assert len(checks) == 8
    assert [check for check in checks if check.failure] == []
