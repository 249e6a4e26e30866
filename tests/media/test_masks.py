"""Which sample value of a mask means "subject"."""

import cv2
import numpy as np
import pytest
from PIL import Image

from mattestream.media.images import MaskReader, decode_mask
from mattestream.media.limits import DecodeLimits
from tests.images import BLACK, NAVY, RED, WHITE, create_left_mask, create_solid, decode, encode, max_difference
from tests.sockets import open_stream

LIMITS = DecodeLimits("mask", 10**7)
IMAGE, LABELS = encode(create_solid(RED)), create_left_mask() // 255


def create_speckle(density, size=(64, 48)):
    return (np.random.default_rng(0).random(size[::-1]) < density).astype(np.uint8)


@pytest.mark.parametrize(
    "mask",
    [
        encode(create_solid(1)),
        encode(create_solid((1, 1, 1))),
        encode(create_solid(1).astype(np.uint16)),
        encode(create_solid(1).astype(np.int32), "tiff"),
        encode(create_solid(1), "webp", lossless=True),
        encode(create_speckle(0.5)),
    ],
    ids=["ones", "rgb", "16-bit", "32-bit", "webp", "speckle"],
)
def test_ambiguous_mask_is_empty(pixels, mask):
    assert max_difference(pixels(image=IMAGE, mask=mask, color="navy"), NAVY) == 0


@pytest.mark.parametrize("density", [0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])
@pytest.mark.parametrize("scale", [1, 5])
def test_speckle_is_empty_at_any_density_and_scale(density, scale):
    speckle = create_speckle(density, (256, 144)).repeat(scale, 0).repeat(scale, 1)
    assert decode_mask(encode(speckle), LIMITS).plane.max() == 0


@pytest.mark.parametrize(("radius", "count", "noise_density"), [(8, 1, 0), (300, 1, 0), (25, 20, 0), (150, 1, 0.01)])
def test_coherent_regions_are_labels(radius, count, noise_density):
    labels = create_speckle(noise_density, (1280, 360))
    for index in range(count):
        cv2.circle(labels, (1280 * (index + 1) // (count + 1), 180), radius, 1, cv2.FILLED)
    assert np.array_equal(decode_mask(encode(labels), LIMITS).plane, labels * 255)


def test_label_palette_is_never_ambiguous():
    (image := Image.fromarray(create_solid(1))).putpalette([0, 0, 0, 128, 0, 0])
    assert decode_mask(encode(image), LIMITS).plane.min() == 255


def test_dark_16_bit_pgm_is_not_stretched():
    assert decode_mask(encode(create_solid(250).astype(np.uint16), "ppm"), LIMITS).plane.max() == 1


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        (create_solid(BLACK), create_solid(0)),
        (create_solid(WHITE), create_solid(255)),
        (create_left_mask(), create_left_mask()),
    ],
)
def test_alpha_without_a_cutout_multiplies_the_luma(pixels, color, expected):
    alpha = create_solid(255)
    alpha[0, 0], alpha[-2:, :2] = 254, 0
    matte = pixels("L", image=IMAGE, mask=encode(np.dstack([color, alpha])), result="matte")
    assert np.array_equal(matte, np.minimum(expected, alpha))


@pytest.mark.parametrize(
    ("masks", "expected_maxima"),
    [
        ([create_left_mask(), LABELS, create_solid(1)], [255, 1, 1]),
        ([create_solid(0), create_solid(1), LABELS, create_solid(1), create_solid(0)], [0, 0, 255, 255, 0]),
        ([LABELS, create_left_mask(), LABELS], [255, 255, 1]),
    ],
)
def test_stream_keeps_its_scale(server, masks, expected_maxima):
    with open_stream(server, output_codec="png", options={"result": "matte"}) as socket:
        assert [decode(socket.round_trip(IMAGE, encode(mask))["data"]).max() for mask in masks] == expected_maxima


@pytest.mark.parametrize(("dtype", "full_scale", "noise_level"), [(np.float32, 255, 1.0), (np.int32, 65535, 255)])
def test_reader_keeps_the_inferred_scale(dtype, full_scale, noise_level):
    reader = MaskReader(LIMITS)
    files = [encode(LABELS.astype(dtype) * level, "tiff") for level in (full_scale, noise_level)]
    decoded = [reader.decode_file(file) for file in files[::-1]][::-1]  # decoding order does not matter
    assert [reader.resolve_scale(mask).plane.max() for mask in decoded] == [255, 1]
