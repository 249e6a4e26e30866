import cv2
import numpy as np
import pytest

from benchmarks.quality import scenes
from benchmarks.quality.plain_networks import open_rvm
from benchmarks.quality.scores import compute_iou
from mattestream.imaging.frames import to_rgb_array
from mattestream.matting.person.recurrent_tracking import RecurrentTracker
from mattestream.models.predictions import predict_segmentation
from mattestream.refinement.boxes import Box
from mattestream.refinement.motion import MotionMeter
from mattestream.refinement.pyramid import Pyramid
from tests.matting.sources import SourceRunner, get_engine
from tests.matting.synthetic_images import (
    EDGE_CASE_SIZES,
    SPACES,
    are_mattes_equal,
    composite_over,
    compute_flicker,
    compute_mad,
    compute_mattes,
    compute_mattes_concurrently,
    create_frame,
    create_runner,
)
from tests.needs import ROOT, require_data, require_model

SIZE = (640, 360)


@pytest.fixture(scope="module")
def models():
    require_model("selfie"), require_model("modnet"), require_model("rvm"), require_model("u2netp")
    return get_engine()


@pytest.fixture(scope="module")
def rvm():
    return get_engine(fast_model=str(require_model("rvm")))


@pytest.fixture(scope="module")
def dancer():
    """Full-length up to frame 90, then from the waist up."""
    return scenes.read_clip(require_data("clips/dancer_rgba_360p.mkv"), "rgba")


def stage(rgba, background="park", space=SPACES[2], **noise):
    behind = scenes.load_background(background, rgba.shape[1::-1])
    return create_frame(composite_over(rgba[..., :3], rgba[..., 3], behind), space, **noise)


def shifted(rgba, pixels):
    return cv2.warpAffine(rgba, np.array([[1.0, 0, pixels], [0, 1, 0]]), SIZE)


def find(models, frame, model="fast"):
    return compute_mattes(create_runner("person", models, model, is_image=True), [frame])[0]


@pytest.mark.parametrize("space", SPACES)
def test_fast_beats_the_plain_network_on_a_close_up(models, dancer, space):
    frame, truth = stage(dancer[100], space=space), dancer[100][..., 3]
    plain = cv2.resize(predict_segmentation(models.models.get_entry("fast").get_model(models.cpu), frame).alpha, SIZE)
    matte = find(models, frame)
    assert compute_mad(matte.alpha, truth) < 0.7 * compute_mad(plain, truth)
    assert matte.subject.space == space


@pytest.mark.parametrize("name", ["fast", "best"])
def test_finds_a_full_length_person(models, dancer, name):
    assert compute_iou(find(models, stage(dancer[10], "room"), name).alpha, dancer[10][..., 3]) > 0.85


@pytest.mark.parametrize("name", ["fast", "best"])
def test_the_old_background_leaves_no_fringe(models, dancer, name):
    frame, color, truth = stage(dancer[100], "gallery"), dancer[100][..., :3], dancer[100][..., 3]
    matte = find(models, frame, name)
    edge = (truth > 60) & (truth < 200) & (matte.alpha > 0)
    ours, mixed = (np.abs(to_rgb_array(each)[edge] - color[edge].astype(int)).mean() for each in (matte.subject, frame))
    assert ours < 0.6 * mixed


@pytest.mark.parametrize("name", ["fast", "best"])
@pytest.mark.parametrize("background", ["room", "park", "waterfall", "gallery"])
def test_empty_stream_gives_empty_mattes(models, dancer, background, name):
    mattes = compute_mattes(create_runner("person", models, name), [stage(dancer[0] * 0, background)] * 2)
    assert not any(matte.alpha.any() for matte in mattes)


def test_best_works_without_the_fast_model(dancer):
    alone = get_engine(fast_model=str(require_model("modnet")))
    assert compute_iou(find(alone, stage(dancer[100]), "best").alpha, dancer[100][..., 3]) > 0.95


@pytest.mark.parametrize("name", ["fast", "best"])
@pytest.mark.parametrize("background", ["room", "park", "waterfall", "gallery"])
def test_a_frame_with_no_person_gives_an_empty_matte(models, dancer, background, name):
    assert not find(models, stage(dancer[0] * 0, background), name).alpha.any()


def test_two_people_far_apart_are_both_found(models, dancer):
    pair = np.hstack([dancer[10][:, 200:], np.zeros_like(dancer[10]), dancer[40][:, :460]])
    assert compute_iou(find(models, stage(pair, "waterfall")).alpha, pair[..., 3]) > 0.85


def test_a_newcomer_outside_the_crop_is_found(models, dancer):
    first, second = shifted(dancer[10], -180), shifted(dancer[10], 180)
    mattes = compute_mattes(
        create_runner("person", models), [stage(first)] * 3 + [stage(np.maximum(first, second))] * 21
    )
    assert all(compute_iou(matte.alpha, np.maximum(first, second)[..., 3]) > 0.85 for matte in mattes[-8:])


@pytest.mark.parametrize("name", ["fast", "rvm"])
def test_the_matte_empties_when_a_real_person_leaves(models, name):
    mattes = compute_mattes(
        create_runner("person", models, name),
        map(create_frame, scenes.read_clip(require_data("clips/full_length_432p.mp4"))[35:]),
    )
    assert all(0.08 < matte.alpha.mean() / 255 < 0.12 for matte in mattes[:10])
    assert not any(matte.alpha.any() for matte in mattes[-15:])


def test_sensor_noise_is_smoothed_away(models, dancer):
    frames = [stage(dancer[100], noise=4, seed=seed) for seed in range(24)]
    steady, raw = (
        compute_mattes(create_runner("person", models, is_image=still), frames)[4:] for still in (False, True)
    )
    assert compute_flicker(steady) < compute_flicker(raw) / 3


def test_a_fast_subject_leaves_no_trail_and_keeps_its_leading_edge(models, dancer):
    cutouts = [shifted(dancer[100], x) for x in [-160] * 6 + list(range(-140, 160, 20))]
    frames = [stage(rgba, "gallery", noise=2, seed=seed) for seed, rgba in enumerate(cutouts)]
    steady, raw = (
        compute_mattes(create_runner("person", models, "selfie", is_image=still), frames) for still in (False, True)
    )
    for index in range(6, len(frames)):
        was, now = (cutouts[each][..., 3] > 127 for each in (index - 1, index))
        trail, leading_edge = was & ~now, now & ~was
        assert steady[index].alpha[trail].mean() < raw[index].alpha[trail].mean() + 2 < 0.15 * 255
        assert steady[index].alpha[leading_edge].mean() > raw[index].alpha[leading_edge].mean() - 2 > 0.6 * 255


@pytest.mark.parametrize("store", ["models", "rvm"])
def test_nothing_carries_over_a_cut(store, dancer, request):
    store = request.getfixturevalue(store)
    after = [stage(rgba, "gallery") for rgba in dancer[:3]]
    mattes = compute_mattes(create_runner("person", store), [stage(dancer[100])] * 3 + after)
    assert are_mattes_equal(mattes[3:], compute_mattes(create_runner("person", store), after))


@pytest.mark.parametrize(("store", "count"), [("models", 20), ("rvm", 4)])
def test_frames_side_by_side_give_the_same_mattes(store, count, dancer, request):
    store = request.getfixturevalue(store)
    frames = [stage(rgba) for rgba in dancer[80 : 80 + count]]
    assert are_mattes_equal(
        compute_mattes(create_runner("person", store), frames),
        compute_mattes_concurrently(create_runner("person", store), frames),
    )


def test_rvm_keeps_its_state_for_each_stream(rvm, dancer):
    frames = [stage(rgba) for rgba in dancer[100:103]]
    # With no smoothing, only the network's own state links the frames.
    alone = compute_mattes(create_runner("person", rvm, is_image=True), frames)
    assert compute_iou(alone[-1].alpha, dancer[102][..., 3]) > 0.95
    assert not are_mattes_equal(alone[-1:], [find(rvm, frames[-1])])

    ours, theirs = create_runner("person", rvm, is_image=True), create_runner("person", rvm)
    interleaved = []
    for frame in frames:
        compute_mattes(theirs, [stage(dancer[10], "room")])
        interleaved += compute_mattes(ours, [frame])
    assert are_mattes_equal(alone, interleaved)


@pytest.mark.parametrize("store", ["models", "rvm"])
def test_a_stream_may_change_size_and_space(store, dancer, request):
    odd = dancer[100][:359, 201:480]
    frames = [
        create_frame(np.full((height, width, 3), 90), space)
        for width, height in EDGE_CASE_SIZES
        for space in SPACES[:2]
    ]
    frames = [stage(dancer[100]), *frames, stage(odd)]
    mattes = compute_mattes(create_runner("person", request.getfixturevalue(store)), frames)
    assert [matte.alpha.shape[::-1] for matte in mattes] == [frame.size for frame in frames]
    assert compute_iou(mattes[-1].alpha, odd[..., 3]) > 0.9


@pytest.mark.parametrize(("name", "max_delay"), [("fast", 3), ("rvm", 1)])
def test_person_who_enters_is_found_within_frames(models, dancer, name, max_delay):
    first = shifted(dancer[10], -180)
    cutouts = [first] * 3 + [np.maximum(first, shifted(dancer[10], 200 - 4 * step)) for step in range(max_delay)]
    assert (
        compute_iou(
            compute_mattes(create_runner("person", models, name), map(stage, cutouts))[-1].alpha, cutouts[-1][..., 3]
        )
        > 0.85
    )


@pytest.mark.parametrize("name", ["fast", "rvm"])
def test_person_who_jumps_out_of_the_crop_is_kept(models, dancer, name):
    cutouts = [shifted(dancer[10], x) for x in (-160, -160, -90, -20, 50, 120)]
    mattes = compute_mattes(create_runner("person", models, name), map(stage, cutouts))
    assert min(compute_iou(matte.alpha, rgba[..., 3]) for matte, rgba in zip(mattes, cutouts, strict=True)) > 0.8


@pytest.mark.parametrize("name", ["selfie", "fast", "best"])
def test_dim_light(models, dancer, name):
    dim = create_frame(to_rgb_array(stage(dancer[100], "gallery")) * 0.2, noise=1)
    assert (
        compute_iou(compute_mattes(create_runner("person", models, name), [dim] * 2)[-1].alpha, dancer[100][..., 3])
        > 0.9
    )


@pytest.mark.parametrize(("kind", "name"), [("image", "best"), ("video", "rvm"), ("stream", "fast")])
def test_default_model_on_a_cpu(models, dancer, kind, name):
    frame = stage(dancer[100])
    default, named = (SourceRunner("person", models, kind, model=each).compute_matte(frame) for each in (None, name))
    assert are_mattes_equal([default], [named])


def create_group(dancer, index):
    """Five people across the frame, of whom one is upside down."""
    group = np.zeros_like(dancer[0])
    for rank, x in enumerate(range(-250, 251, 125)):
        person = shifted(dancer[10 + 9 * rank + index], x)[:: -1 if rank == 2 else 1]
        group = np.where(person[..., 3:] > group[..., 3:], person, group)
    return group


@pytest.mark.parametrize("background", ["waterfall", "room"])
def test_video_default_finds_as_much_of_a_group_as_plain_rvm(models, dancer, background):
    runner, recalls = SourceRunner("person", models, "video"), []
    with open_rvm() as predict_plain_matte:
        for group in (create_group(dancer, index) for index in range(5)):
            frame = stage(group, background)
            mattes = runner.compute_matte(frame).alpha, predict_plain_matte(to_rgb_array(frame))
            recalls.append([(alpha[group[..., 3] > 127] > 127).mean() for alpha in mattes])
    default_recall, plain_recall = np.mean(recalls, axis=0)
    assert default_recall >= plain_recall


def test_cropping_resumes_after_an_uncertain_scene(models, dancer):
    frames = [stage(create_group(dancer, 0))] + [stage(dancer[10])] * 16
    pyramids, meter = [Pyramid(frame) for frame in frames], MotionMeter()
    motions = [meter.measure_motion(SIZE, pyramid.get_thumbnail()) for pyramid in pyramids]
    model = models.models.get_entry("rvm").get_model(models.cpu)
    tracker = RecurrentTracker(model, 70_000, pyramids[0], motions[0], fallback_pixel_count=512 * 288)
    (first,), *_, (last,) = map(tracker.track_people, pyramids, motions)
    assert (first.crop, first.prediction.alpha.shape) == (Box.whole(SIZE), (288, 512))
    assert last.crop.width < SIZE[0] / 2


def test_video_default_keeps_a_large_subject_with_little_texture(models):
    frame = create_frame(cv2.imread(str(ROOT / "samples/photo.jpg"), cv2.IMREAD_COLOR_RGB))
    expected = cv2.imread(str(ROOT / "samples/mask.png"), cv2.IMREAD_GRAYSCALE)
    mattes = compute_mattes(SourceRunner("person", models, "video"), [frame] * 12)
    assert min(compute_iou(matte.alpha, expected) for matte in mattes) > 0.8
