"""`matte=object`, the order of `matte=auto`, and `no_subject`."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from benchmarks.quality.scores import compute_iou
from mattestream import Engine
from mattestream.errors import InvalidOptionError, NoSubjectError
from mattestream.matting.object import convert_to_alpha
from mattestream.models.registry import OBJECT_MODEL_NAMES, REGISTRY
from tests.clips import ffmpeg
from tests.images import create_solid, decode, encode
from tests.matting.sources import get_engine
from tests.matting.synthetic_images import (
    EDGE_CASE_SIZES,
    SPACES,
    compute_mattes,
    create_disc,
    create_frame,
    create_runner,
)
from tests.matting.test_models import create_tiny_network
from tests.needs import require_data, require_model

GRAY_WALL = create_solid((150, 150, 150))


@pytest.fixture
def engine():
    require_model("selfie"), require_model("modnet"), require_model("rvm"), require_model("u2netp")
    return get_engine()


@pytest.fixture
def lemur():
    return [
        np.asarray(Image.open(require_data(f"stills/{name}.png")).convert("RGB")) for name in ("lemur", "lemur_mask")
    ]


def test_auto_falls_back_to_object_for_an_animal(engine, lemur):
    matte = engine.composite_image(lemur[0], result="matte")
    assert compute_iou(matte, lemur[1][..., 0]) > 0.85
    assert np.array_equal(matte, engine.composite_image(lemur[0], matte="object", result="matte"))
    with pytest.raises(NoSubjectError, match="matte=object"):
        engine.composite_image(lemur[0], matte="person")


def test_mask_is_a_garbage_matte_for_object(engine, lemur):
    mask = np.zeros(lemur[0].shape[:2], np.uint8)
    mask[:, :340] = 255
    matte = engine.composite_image(lemur[0], mask=mask, matte="object", result="matte")
    assert (matte[250, 300], matte[250, 10], matte[:, 340:].max()) == (255, 0, 0)


@pytest.mark.parametrize("matte", ["auto", "person", "chroma"])
def test_image_with_no_subject_is_rejected(engine, server, matte):
    response = server.post("composite", image=encode(GRAY_WALL), matte=matte)
    assert (response.status_code, response.json()["code"]) == (422, "no_subject")


def test_video_with_no_subject_is_rejected_and_writes_nothing(engine, server, tmp_path):
    ffmpeg("-f lavfi -i color=gray:64x48:d=0.1 -pix_fmt yuv420p", clip := tmp_path / "empty.mp4")
    response = server.post("videos", video=clip.read_bytes(), color="navy")
    assert (response.status_code, response.json()["code"]) == (422, "no_subject")
    with pytest.raises(NoSubjectError):
        engine.composite_video(clip, tmp_path / "out.mp4", color="navy")
    assert list(tmp_path.iterdir()) == [clip]


def test_video_whose_subject_appears_late_is_accepted(engine, tmp_path):
    box = "drawbox=20:10:24:28:red:fill:enable=gte(n\\,3)"
    ffmpeg("-f lavfi -i color=lime:64x48:d=0.2 -vf", box, "-pix_fmt yuv420p", clip := tmp_path / "late.mp4")
    assert engine.composite_video(clip, tmp_path / "out.mp4", matte="chroma", color="navy").exists()


def test_empty_stream_frame_is_the_background(engine):
    with engine.open_session(color="navy") as session:
        assert (session.process_frame(GRAY_WALL) == (0, 0, 128)).all()


def test_empty_mask_is_not_an_error(engine):
    assert not decode(engine.composite_image(encode(GRAY_WALL), mask=encode(GRAY_WALL * 0), result="matte")).any()


def test_object_model_is_not_a_person_model(engine):
    with pytest.raises(InvalidOptionError, match="matte=object"):
        engine.composite_image(GRAY_WALL, matte="person", model="u2netp")


@pytest.mark.parametrize("name", OBJECT_MODEL_NAMES)
def test_object_model_gets_its_size_and_normalization(tmp_path, monkeypatch, name):
    """The network's output is the mean of its input, so white is the subject for every normalization."""
    spec = REGISTRY[name]
    monkeypatch.setitem(REGISTRY, name, replace(spec, std=np.divide(spec.std, 4)))
    (tmp_path / f"{name}.onnx").write_bytes(create_tiny_network(spec.input_name, (1, 3, *spec.input_size)))
    with Engine(device="cpu", model_directory=tmp_path, object_model=name) as engine:
        assert (
            compute_iou(engine.composite_image(create_disc(softness=2), matte="object", result="matte"), create_disc())
            > 0.95
        )
        frames = [create_frame(np.full((height, width, 3), 90), SPACES[1]) for width, height in EDGE_CASE_SIZES]
        assert [
            matte.alpha.shape[::-1] for matte in compute_mattes(create_runner("object", engine), frames)
        ] == EDGE_CASE_SIZES


def test_soft_edges_are_kept_only_from_a_confident_large_network():
    small, large = create_disc(), create_disc((1024, 1024), (512, 512), radius=300)
    assert np.array_equal(convert_to_alpha(large), large)
    assert convert_to_alpha(large // 2)[512, 512] > 250
    assert (convert_to_alpha(small)[small > 128] == 255).all()
