"""The contract of `Backend`: each operation against an independent formula, or against the host's result."""

import asyncio
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import mattestream
from mattestream.backends.base import Layer, MatteRefinement
from mattestream.frame import GRAY, JPEG, RGB, ColorSpace, Frame
from mattestream.imaging.frames import convert_frame, crop_frame, get_plane_mattes, to_rgb_array
from mattestream.media.codecs.base import DecoderConfig
from mattestream.media.limits import DecodeLimits
from tests import needs
from tests.images import (
    GREEN,
    RED,
    blend,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    decode,
    encode,
    max_difference,
    psnr,
)

BT709 = ColorSpace("bt709", full_range=False)
SPACES = [RGB, JPEG, BT709]
SIZES = [(1, 1), (2, 5), (37, 22)]


def create_frame(size, space=RGB, has_alpha=False, seed=0):
    pixels = create_noise(size, 4, seed).reshape(size[1], size[0], 4)
    frame = Frame((pixels[..., 0].copy(),), GRAY) if space == GRAY else Frame((pixels[..., :3].copy(),))
    alpha = np.clip(pixels[..., 3].astype(int) * 2 - 128, 0, 255).astype(np.uint8)
    return replace(convert_frame(frame, space), alpha=alpha if has_alpha else None)


def list_planes(frame):
    return [*frame.planes, *([] if frame.alpha is None else [frame.alpha])]


def run_operation(backend, name, *arguments):
    """Also checks that the inputs are unchanged."""
    frames = []

    def upload(argument):
        if isinstance(argument, Layer):
            return argument._replace(frame=upload(argument.frame))
        if isinstance(argument, Frame):
            frames.append((backend.upload_frame(argument), [plane.copy() for plane in list_planes(argument)]))
            return frames[-1][0]
        return list(map(upload, argument)) if isinstance(argument, list) else argument

    result = backend.download_frame(getattr(backend, name)(*map(upload, arguments)))
    for frame, original in frames:
        assert all(map(np.array_equal, list_planes(backend.download_frame(frame)), original))
    return result


def assert_close(actual, expected, tolerance):
    assert actual.space == expected.space
    for plane, expected_plane in zip(list_planes(actual), list_planes(expected), strict=True):
        assert plane.shape == expected_plane.shape
        assert max_difference(plane, expected_plane) <= tolerance


def test_self_test_passes(backend):
    assert [check for check in backend.run_self_test() if check.failure] == []


@pytest.mark.parametrize("space", [*SPACES, GRAY])
def test_transfer_round_trip(backend, space):
    frame = replace(crop_frame(create_frame((40, 30), space, True), 2, 4, 21, 13), dpi=(72, 72), timestamp=1.5)
    result = backend.download_frame(backend.upload_frame(backend.upload_frame(frame)))
    assert_close(result, frame, 0)
    assert (result.dpi, result.timestamp) == ((72, 72), 1.5)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("source", [*SPACES, GRAY])
@pytest.mark.parametrize("target", SPACES)
def test_convert_frame(backend, size, source, target):
    frame = create_frame(size, source, True)
    assert_close(run_operation(backend, "convert_frame", frame, target), convert_frame(frame, target), 2)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("size", [(16, 12), (24, 20), (80, 48)])
def test_resize_for_a_model(backend, space, size):
    frame = convert_frame(Frame((cv2.GaussianBlur(create_noise(), (0, 0), 1),)), space)
    assert_close(run_operation(backend, "convert_frame", frame, RGB, size), Frame((to_rgb_array(frame, size),)), 3)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("space", SPACES)
def test_blend(backend, size, space):
    background, subject = create_frame(size, space, seed=1), create_frame(size, space, True)
    result = run_operation(backend, "composite_layers", Layer(background), [Layer(subject)])
    planes = zip(background.planes, subject.planes, get_plane_mattes(subject, subject.alpha), strict=True)
    expected = [
        blend(np.atleast_3d(back), np.atleast_3d(front), alpha).reshape(back.shape) for back, front, alpha in planes
    ]
    assert_close(result, Frame(tuple(expected), space), backend.name.startswith("ascend"))  # which blends in float16


@pytest.mark.parametrize("space", SPACES)
def test_transparent_pixels_are_black(backend, space):
    subject = create_frame((36, 22), space, True)
    subject.alpha[:, :20], subject.alpha[:, 20:] = 0, subject.alpha[:, 20:] | 8
    result = run_operation(backend, "composite_layers", None, [Layer(subject)])
    assert np.array_equal(result.alpha, subject.alpha)
    assert to_rgb_array(result)[:, :18].max() <= 1
    assert_close(crop_frame(result, 20, 0, 16, 22), crop_frame(subject, 20, 0, 16, 22), 0)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("is_transparent", [False, True])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_positioned_layer(backend, space, is_transparent, has_alpha):
    background = None if is_transparent else Layer(create_frame((37, 22), space, seed=1))
    layers = [Layer(create_frame((37, 22), space, True)), Layer(create_frame((11, 8), space, has_alpha, 2), (4, 6))]
    result = run_operation(backend, "composite_layers", background, layers)
    assert_close(result, backend.host.composite_layers(background, layers), 2)
    if not has_alpha:
        assert np.array_equal(result.planes[0][6:14, 4:15], layers[1].frame.planes[0])


def test_solid_frame(backend):
    frame = backend.download_frame(backend.get_solid_frame((10, 120, 240), (9, 7), BT709))
    assert frame.size == (9, 7)
    assert max_difference(to_rgb_array(frame), (10, 120, 240)) <= 2


@pytest.mark.parametrize(
    ("refinement", "formula"),
    [
        (MatteRefinement(invert=True), lambda alpha: 255 - alpha),
        (MatteRefinement(threshold=100), lambda alpha: (alpha >= 100) * 255),
        (MatteRefinement(invert=True, threshold=255), lambda alpha: (alpha == 0) * 255),
        (MatteRefinement(floor=30), lambda alpha: alpha * (alpha > 30)),
        (
            MatteRefinement(dilate=1),
            lambda alpha: cv2.dilate(alpha, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))),
        ),
    ],
)
def test_refine_matte(backend, refinement, formula):
    matte = create_frame((37, 22), GRAY)
    assert np.array_equal(run_operation(backend, "refine_matte", matte, refinement).planes[0], formula(matte.planes[0]))


@pytest.mark.parametrize("sigma", [0.8, 3, 9])
def test_feather(backend, sigma):
    alpha = cv2.circle(np.zeros((80, 96), np.uint8), (48, 40), 20, 255, -1)
    result = run_operation(backend, "refine_matte", Frame((alpha,), GRAY), MatteRefinement(feather=sigma))
    assert (
        max_difference(result.planes[0], cv2.GaussianBlur(alpha, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)) <= 8
    )


def test_multiply_mattes(backend):
    first, second = create_frame((37, 22), GRAY), create_frame((37, 22), GRAY, seed=1)
    result = run_operation(backend, "multiply_mattes", first, second)
    assert np.array_equal(result.planes[0], np.rint(first.planes[0] / 255 * second.planes[0]))


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("radius", [2, 14])
def test_blur_excludes_the_subject(backend, space, radius):
    original_background = cv2.GaussianBlur(create_quadrants((128, 96)), (0, 0), 5)
    alpha = cv2.circle(np.zeros((96, 128), np.uint8), (30, 24), 6, 255, -1)
    frame = convert_frame(
        Frame((np.where(cv2.erode(alpha, None)[..., None], 255, original_background),), alpha=alpha), space
    )
    result = to_rgb_array(run_operation(backend, "blur_frame", frame, radius))
    assert psnr(result, cv2.GaussianBlur(original_background, (0, 0), radius)) > 34
    assert result[24, 30, 2] < 60


@pytest.mark.parametrize("codec", ["jpeg", "png"])
def test_codec_round_trip(backend, codec):
    pixels = cv2.GaussianBlur(create_quadrants((1280, 720)), (0, 0), 3)
    decoder = backend.create_decoder(codec, DecoderConfig(DecodeLimits("frame", 10**7), None))
    frame = backend.upload_frame(decoder.decode(encode(pixels, codec, quality=95), "rgb", False).frame)
    assert psnr(decode(backend.create_encoder(codec).encode(frame, 95, True).data), pixels) > 40


def load_model(engine, backend, name):
    needs.require_model(name)
    entry = engine.models.get_entry(name)
    asyncio.run(entry.get_spec())
    model = entry.get_model(backend)
    assert "matte" in backend.device_stages or backend is backend.host, f"{name} fell back to the CPU"
    return model


def get_model_size(engine, backend, name, size):
    """A back end with static shapes has its own sizes."""
    return load_model(engine, backend, name).spec.get_input_size(size, size[0] * size[1])


def read_portrait(size, shift=0):
    path = needs.DATA / "stills/portrait_1080p.jpg"
    pixels = decode((path if path.exists() else needs.ROOT / "samples/photo.jpg").read_bytes())
    return Frame((np.roll(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), shift, axis=1),))


def test_single_frame_model(engine, backend):
    frame = read_portrait(get_model_size(engine, backend, "modnet", (512, 288)))
    (matte,), _ = load_model(engine, backend, "modnet").predict_mattes([backend.upload_frame(frame)], [None])
    (expected,), _ = load_model(engine, backend.host, "modnet").predict_mattes([frame], [None])
    assert 0.1 < expected.mean() / 255 < 0.6
    assert cv2.absdiff(backend.download_matte(matte), expected).mean() / 255 < 0.005


def test_recurrent_model_batches_sequences_independently(engine, backend):
    def run_sequences(backend, shifts):
        model, states = load_model(engine, backend, "rvm"), [None] * len(shifts)
        for step in range(3):
            frames = [backend.upload_frame(read_portrait(size, shift + step)) for shift in shifts]
            predictions, states = model.predict_mattes(frames, states)
        return [
            backend.download_frame(backend.upsample_matte(*pair)).alpha
            for pair in zip(frames, predictions, strict=True)
        ]

    shifts, size = [0, 30, -20], get_model_size(engine, backend, "rvm", (256, 144))
    for alpha, shift in zip(run_sequences(backend, shifts), shifts, strict=True):
        (expected,) = run_sequences(backend.host, [shift])
        assert 0.1 < expected.mean() / 255 < 0.6
        assert cv2.absdiff(alpha, expected).mean() / 255 < 0.005


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"color": "navy", "invert": True},
        {"blur": 8, "threshold": 0.5},
        {"background": create_noise(seed=3), "feather": 2, "roi": "5,3,40,30"},
        {"overlay": create_noise((20, 10), 4), "overlay_at": "-3,7"},
        {"result": "matte"},
    ],
    ids="-".join,
)
def test_pipeline_matches_the_cpu(engine, options):
    image, mask = (
        cv2.GaussianBlur(create_noise(), (0, 0), 2),
        cv2.circle(np.zeros((48, 64), np.uint8), (30, 24), 14, 255, -1),
    )
    with mattestream.Engine(device="cpu") as cpu_engine:  # the default engine would open the device under test
        expected = cpu_engine.composite_image(image, mask=mask, **options)
    assert max_difference(engine.composite_image(image, mask=mask, **options), expected) <= 3


@pytest.mark.parametrize("space", [*SPACES, GRAY])
@pytest.mark.parametrize("size", [(16, 12), (41, 29), (150, 101)])
def test_resize_frame(backend, space, size):
    pixels = cv2.GaussianBlur(create_noise(), (0, 0), 3)
    frame = Frame((pixels[..., 0].copy(),), GRAY) if space == GRAY else convert_frame(Frame((pixels,)), space)
    result = run_operation(backend, "resize_frame", frame, size)
    assert (result.size, result.space, result.alpha) == (size, space, None)
    for plane, source in zip(result.planes, frame.planes, strict=True):
        assert psnr(plane, Image.fromarray(source).resize(plane.shape[1::-1], Image.Resampling.BICUBIC)) > 40


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("size", [(1, 1), (23, 17), (150, 101)])
def test_resize_frame_excludes_transparent_colors(backend, space, size):
    alpha = create_left_mask()
    pixels = np.where(alpha[..., None], RED, GREEN).astype(np.uint8)
    result = run_operation(backend, "resize_frame", convert_frame(Frame((pixels,), alpha=alpha), space), size)
    assert result.alpha.mean() == pytest.approx(127.5, abs=2)
    expected = convert_frame(Frame((create_solid(RED, size),)), space)
    for plane, matte, solid in zip(result.planes, get_plane_mattes(result, result.alpha), expected.planes, strict=True):
        assert max_difference(plane[matte > 48], solid[matte > 48]) <= 5
