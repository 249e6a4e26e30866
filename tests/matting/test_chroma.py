import numpy as np
import pytest

from benchmarks.quality import scenes
from mattestream.errors import InvalidInputError
from mattestream.imaging.frames import to_rgb_array
from tests.matting.sources import SourceRunner
from tests.matting.synthetic_images import (
    EDGE_CASE_SIZES,
    SPACES,
    are_mattes_equal,
    composite_over,
    compute_flicker,
    compute_mad,
    compute_mattes,
    compute_mattes_concurrently,
    create_disc,
    create_frame,
    create_runner,
)
from tests.needs import require_data

GREEN, BLUE, WHITE, GRAY, SKIN, RED = (
    (60, 160, 80),
    (40, 70, 190),
    (245, 245, 245),
    (128, 128, 128),
    (205, 150, 120),
    (170, 40, 50),
)


def key(image, space=SPACES[0], key_color=None):
    return compute_mattes(create_runner("chroma", key_color=key_color, is_image=True), [create_frame(image, space)])[0]


def plain(color, size=(320, 240)):
    return np.full((size[1], size[0], 3), color, float)


def clutter():
    return np.random.default_rng(0).integers(0, 256, (12, 16, 3)).repeat(20, axis=0).repeat(20, axis=1)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(
    "backdrop", [GREEN, (0, 255, 0), BLUE, WHITE, GRAY, (10, 10, 10), (220, 40, 200), (200, 200, 20)]
)
def test_finds_any_plain_backdrop(backdrop, space):
    truth = create_disc(softness=3)
    matte = key(composite_over(SKIN, truth, backdrop), space)
    assert compute_mad(matte.alpha, truth) < 0.003
    assert matte.subject.space == space
    assert np.abs(to_rgb_array(matte.subject)[130, 160] - np.array(SKIN)).max() <= 2


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("softness", [4, 30])
def test_a_soft_gray_disc_keyed_onto_white_has_a_neutral_rim(softness, space):
    truth = create_disc(softness=softness)
    matte = key(composite_over(GRAY, truth, (0, 255, 0)), space)
    result = composite_over(to_rgb_array(matte.subject), matte.alpha, (255, 255, 255))
    assert np.ptp(result, axis=2).max() <= 5
    rim = (truth > 0) & (truth < 255)
    assert compute_mad(matte.alpha[rim], truth[rim]) < 0.06


@pytest.mark.parametrize("backdrop", [GREEN, BLUE, WHITE])
def test_soft_edges_take_the_subjects_own_color(backdrop):
    truth = create_disc(softness=5)
    matte = key(composite_over(RED, truth, backdrop))
    half_covered = (truth > 80) & (truth < 180)
    assert np.abs(to_rgb_array(matte.subject)[half_covered] - np.array(RED)).mean() < 10


def test_a_single_hair_survives_and_stays_soft():
    truth = create_disc((1280, 720), (640, 600), 200, 2)
    truth[200:400, 641] = 128
    alpha = key(composite_over((70, 50, 40), truth, GREEN)).alpha
    assert 90 < alpha[220:380, 641].mean() < 170
    assert alpha[220:380, 645:].max() == 0


@pytest.mark.parametrize("space", SPACES)
def test_spill_is_removed(space):
    matte = key(composite_over((150, 165, 153), create_disc(), GREEN), space)
    assert np.ptp(to_rgb_array(matte.subject)[130, 160]) <= 4
    assert matte.alpha[130, 160] == 255


def test_a_glint_in_the_subject_is_no_hole_but_a_gap_is():
    image = composite_over(RED, create_disc(softness=2), WHITE)
    image[100:104, 130:138] = image[130:170, 150:190] = WHITE
    alpha = key(image).alpha
    assert alpha[100:104, 130:138].min() == 255
    assert alpha[135:165, 155:185].max() == 0


@pytest.mark.parametrize("typed", [(0, 128, 0), (0, 255, 0)])
def test_a_typed_green_keys_a_duller_uneven_screen(typed):
    truth = create_disc(softness=3)
    screen = scenes.create_uneven_screen((70, 140, 95), (320, 240))
    assert compute_mad(key(composite_over(SKIN, truth, screen), key_color=typed).alpha, truth) < 0.004


def test_a_typed_color_chooses_between_two_backdrops():
    image = plain(GREEN)
    image[:, 220:] = BLUE
    alpha = key(image, key_color=(0, 0, 255)).alpha
    assert alpha[:, :210].min() == 255
    assert alpha[:, 230:].max() == 0


def test_a_picture_with_no_backdrop_is_refused():
    with pytest.raises(InvalidInputError, match=r"key_color: no plain backdrop.*matte=person"):
        key(clutter())


@pytest.mark.parametrize("name", ["background_room_1080p.jpg", "background_park_1080p.jpg", "portrait_1080p.jpg"])
def test_a_real_scene_with_no_backdrop_is_refused(name):
    with pytest.raises(InvalidInputError):
        key(scenes.read_image(require_data(f"stills/{name}")))


@pytest.mark.parametrize("backdrop", [GREEN, WHITE])
@pytest.mark.parametrize("close_up", [clutter() * (1, 0, 0), plain(RED)])
def test_frame_without_the_backdrop_is_all_background(close_up, backdrop):
    usual = composite_over(RED, create_disc(softness=3), backdrop)
    _, filled, after = compute_mattes(create_runner("chroma"), map(create_frame, [usual, close_up, usual]))
    assert filled.alpha.max() == 0
    assert compute_mad(after.alpha, create_disc(softness=3)) < 0.003


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (plain(0), GREEN),
        (plain(0), WHITE),
        (composite_over(RED, create_disc(), BLUE), GREEN),
        (composite_over(RED, create_disc(), GRAY), WHITE),
    ],
    ids=["black to green", "black to white", "another screen", "another exposure"],
)
def test_follows_a_change_of_backdrop(before, after):
    truth = create_disc(softness=3)
    mattes = compute_mattes(create_runner("chroma"), map(create_frame, [before, composite_over(RED, truth, after)]))
    assert compute_mad(mattes[1].alpha, truth) < 0.003


def test_sensor_noise_is_smoothed_away():
    frames = [
        create_frame(composite_over(SKIN, create_disc(softness=20), GREEN), SPACES[2], 4, seed) for seed in range(24)
    ]
    steady, raw = (compute_mattes(create_runner("chroma", is_image=still), frames)[8:] for still in (False, True))
    assert compute_flicker(steady) < compute_flicker(raw) / 3


def test_a_fast_subject_leaves_no_trail_and_keeps_its_leading_edge():
    truths = [create_disc(center=(x, 130), radius=50, softness=2) for x in [60] * 6 + list(range(80, 260, 20))]
    frames = [create_frame(composite_over(SKIN, truth, GREEN), noise=2, seed=seed) for seed, truth in enumerate(truths)]
    for matte, truth in zip(compute_mattes(create_runner("chroma"), frames), truths, strict=True):
        assert matte.alpha[truth == 0].max() < 50
        assert matte.alpha[truth == 255].min() > 205


def test_frames_side_by_side_give_the_same_mattes():
    frames = [
        create_frame(composite_over(SKIN, create_disc(center=(100 + x, 130)), GREEN), noise=3, seed=x)
        for x in range(12)
    ]
    assert are_mattes_equal(
        compute_mattes(create_runner("chroma"), frames), compute_mattes_concurrently(create_runner("chroma"), frames)
    )


def test_a_stream_may_change_size_and_space():
    frames = [create_frame(plain(GREEN, size), space) for size in EDGE_CASE_SIZES for space in SPACES]
    for frame, matte in zip(frames, compute_mattes(create_runner("chroma"), frames), strict=True):
        assert matte.alpha.shape[::-1] == matte.subject.size == frame.size
        assert not matte.alpha.any()


def test_fur_on_an_uneven_screen_after_h264():
    require_data("stills/lemur.png")
    clip = scenes.create_chroma_clip(GREEN, frame_count=4)
    for matte, truth in zip(compute_mattes(create_runner("chroma"), clip.frames), clip.alphas, strict=True):
        assert compute_mad(matte.alpha, truth) < 0.007


@pytest.mark.parametrize("typed", [None, (0, 128, 0)])
def test_a_real_yellow_green_wall(typed):
    pictures = scenes.read_clip(require_data("clips/greenscreen_audio_192p.mp4"))[::20]
    for matte in compute_mattes(create_runner("chroma", key_color=typed), map(create_frame, pictures)):
        assert matte.alpha[:100, :60].max() == matte.alpha[:100, -60:].max() == 0
        assert matte.alpha[50:, 150:170].min() > 240


def test_key_tolerance_removes_a_stain_near_the_key():
    image = composite_over(SKIN, create_disc(), GREEN)
    image[20:50, 20:50] = (85, 150, 95)
    mattes = [SourceRunner("chroma", key_tolerance=value).compute_matte(create_frame(image)) for value in (0, 0.4)]
    assert [matte.alpha[25:45, 25:45].any() for matte in mattes] == [True, False]
    assert all(matte.alpha[130, 160] == 255 for matte in mattes)


@pytest.mark.parametrize("space", SPACES)
def test_spill_strength_scales_the_correction(space):
    frame, excesses = create_frame(composite_over((150, 160, 150), create_disc(), GREEN), space), []
    for strength in (0, 0.5, 1):
        matte = SourceRunner("chroma", spill_strength=strength).compute_matte(frame)
        red, green, _ = to_rgb_array(matte.subject)[130, 160].tolist()
        excesses.append(green - red)
    assert excesses == pytest.approx([10, 5, 0], abs=3)
