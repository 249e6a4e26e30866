"""An input's own alpha: when it is the matte, and that what it hides stays hidden. Each runs on every interface."""

import cv2
import numpy as np
import pytest

from mattestream.imaging.alpha import cuts_out_subject
from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import (
    GREEN,
    NAVY,
    RED,
    create_left_mask,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)

SIZE = (320, 180)


def create_alpha(shape):
    alpha = create_solid(255, SIZE)
    if shape == "stray pixel":
        alpha[5, 5] = 254
    elif shape == "translucent":
        alpha[...] = 200
    elif shape == "rounded corners":
        alpha = cv2.dilate(np.pad(alpha[30:-30, 30:-30], 30), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (61, 61)))
    elif shape == "circular crop":
        alpha = cv2.ellipse(alpha * 0, (160, 90), (160, 90), 0, 0, 360, 255, -1)
    elif shape == "window shadow":
        alpha = np.maximum(inner := np.pad(alpha[15:-15, 15:-15], 15), cv2.blur(inner, (25, 25)) // 2)
    return alpha


PHOTO_SHAPES = ["stray pixel", "translucent", "rounded corners", "circular crop", "window shadow"]


@pytest.fixture(scope="module")
def portrait():
    needs.require_model("selfie")
    return cv2.resize(
        decode(needs.require_data("stills/portrait_1080p.jpg").read_bytes()), SIZE, interpolation=cv2.INTER_AREA
    )


@pytest.mark.parametrize("shape", PHOTO_SHAPES)
def test_alpha_that_only_shapes_a_photo_is_not_the_matte(pixels, portrait, shape):
    alpha = create_alpha(shape)
    matte = pixels("L", image=encode(np.dstack([portrait, alpha])), result="matte", model="fast")
    assert 0.1 < matte.mean() / 255 < 0.45
    assert (matte <= alpha).all()


def test_video_with_rounded_corners_gets_a_person_matte(video, portrait, tmp_path):
    clip = write_clip(tmp_path / "in.mov", [np.dstack([portrait, create_alpha("rounded corners")])] * 2, "-c:v png")
    assert 0.1 < decode_video(video(clip, result="matte", model="fast", format="mp4")).mean() / 255 < 0.45


def test_real_cutouts_are_recognized():
    names = ("portrait_1080p_mask.png", "desk_1080p_mask.png", "lemur_mask.png")
    mattes = [decode(needs.require_data(f"stills/{name}").read_bytes(), "L") for name in names]
    tight_crops = [
        matte[y : y + height, x : x + width]
        for matte in mattes
        for x, y, width, height in [cv2.boundingRect(matte >> 7)]
    ]
    assert all(map(cuts_out_subject, mattes + tight_crops))


@pytest.mark.parametrize("shape", PHOTO_SHAPES)
def test_black_mask_with_incidental_alpha_is_empty(pixels, shape):
    mask = np.dstack([create_solid((0, 0, 0), SIZE), create_alpha(shape)])
    assert max_difference(pixels(image=encode(create_solid(RED, SIZE)), mask=encode(mask), color="navy"), NAVY) == 0


@pytest.mark.parametrize(
    "mask", [{}, {"mask": encode(create_solid(255))}, {"mask": encode(create_solid(0))}], ids=["own", "white", "black"]
)
@pytest.mark.parametrize(
    "options",
    [{"blur": 3}, {"blur": 20}, {"color": "navy", "roi": "0,0,10,10"}, {"color": "navy", "invert": True},
     {"color": "navy", "feather": 8}, {"feather": 8}, {"invert": True}],
    ids=str,
)  # fmt: skip
def test_hidden_colors_stay_hidden(pixels, mask, options):
    image = np.where(create_left_mask()[..., None], (*GREEN, 255), (255, 0, 0, 0)).astype(np.uint8)
    assert pixels(image=encode(image), **mask, **options)[..., 0].max() <= GREEN[0] + 1


def test_key_color_selects_chroma_and_a_mask_is_a_garbage_matte(pixels):
    image = create_solid(GREEN)
    image[30:, 8:24] = image[30:, 40:56] = RED
    keyed = pixels(image=encode(image), key_color="green", color="navy")
    assert max_difference(get_quadrant_colors(keyed), [NAVY, NAVY, RED, RED]) <= 2
    limited = pixels(image=encode(image), matte="chroma", mask=encode(create_left_mask()), color="navy")
    assert max_difference(get_quadrant_colors(limited), [NAVY, NAVY, RED, NAVY]) <= 2
