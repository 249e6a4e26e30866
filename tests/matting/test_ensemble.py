"""The vote on an image, with fixed mattes in place of the networks."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.quality.scores import compute_iou
from mattestream.frame import Frame
from mattestream.matting.person import ensemble
from mattestream.matting.person.detections import Detection
from mattestream.models.registry import REGISTRY
from mattestream.refinement.boxes import Box
from mattestream.refinement.pyramid import Pyramid
from mattestream.refinement.upsampling import ALPHA_REFINEMENT, Prediction
from tests.matting.synthetic_images import create_disc

PERSON, TOO_SMALL, TOO_LARGE = (create_disc(radius=radius, softness=2) for radius in (70, 40, 100))


@pytest.mark.parametrize(
    ("modnet", "rvm", "selfie", "expected_arbiter_count"),
    [(PERSON, PERSON, TOO_SMALL, 0), (TOO_SMALL, PERSON, PERSON, 0), (TOO_SMALL, PERSON, TOO_LARGE, 1)],
    ids=["selfie differs", "modnet differs", "all differ"],
)
def test_arbiter_runs_only_if_no_two_networks_agree(monkeypatch, modnet, rvm, selfie, expected_arbiter_count):
    rgb, whole, requested_names = np.zeros((240, 320, 3), np.uint8), Box(0, 0, 320, 240), []
    mattes = {"modnet": modnet, "rvm": rvm, "selfie": selfie, "u2netp": PERSON}
    models = {name: SimpleNamespace(spec=REGISTRY[name]) for name in mattes}

    def predict_segmentation(model, *_):
        requested_names.append(model.spec.name)
        return Prediction(rgb, mattes[model.spec.name], ALPHA_REFINEMENT)

    async def predict_matte(_, model, *__):
        return predict_segmentation(model)

    async def get_arbiter():
        return models["u2netp"]

    monkeypatch.setattr(ensemble, "predict_segmentation", predict_segmentation)
    monkeypatch.setattr(ensemble, "predict_matte", predict_matte)
    voters = ensemble.Ensemble(None, models["selfie"], models["modnet"], models["rvm"], get_arbiter)
    recurrent = Detection.from_prediction(whole, predict_segmentation(models["rvm"]))
    prediction = asyncio.run(voters._predict_in_crop(Pyramid(Frame((rgb,))), whole, recurrent))
    assert requested_names.count("u2netp") == expected_arbiter_count
    assert compute_iou(prediction.alpha, PERSON) > 0.95
