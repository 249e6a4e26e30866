"""Runs a single-frame network on a frame, and pairs the matte with the input that produced it."""

from typing import cast

import cv2

from ..backends.base import Backend, Model
from ..frame import Frame, Plane
from ..imaging.frames import to_rgb_array
from ..refinement.exposure import normalize_exposure
from ..refinement.upsampling import ALPHA_REFINEMENT, PROBABILITY_REFINEMENT, Prediction
from ..scheduler import wait_for_future
from .inference import submit_prediction


def predict_segmentation(model: Model, frame: Frame, mirrored: bool = False) -> Prediction:
    """On the calling thread, because the search branches between inferences. `mirrored` flips input and output."""
    rgb = to_rgb_array(frame, model.spec.get_input_size(frame.size, 256 * 256))
    brightened = normalize_exposure(cast(Plane, cv2.flip(rgb, 1)) if mirrored else rgb)
    (alpha,), _ = model.predict_mattes([Frame((brightened,))], [None])
    return Prediction(rgb, cast(Plane, cv2.flip(alpha, 1)) if mirrored else alpha, PROBABILITY_REFINEMENT)


async def predict_matte(backend: Backend, model: Model, frame: Frame, pixel_count: float) -> Prediction:
    """On the device, at about `pixel_count` pixels."""
    rgb = to_rgb_array(frame, model.spec.get_input_size(frame.size, pixel_count))
    model_input = backend.upload_frame(Frame((normalize_exposure(rgb),)))
    alpha = await wait_for_future(submit_prediction(backend, model, model_input))
    if model.spec.output == "coefficients":
        alpha = backend.upsample_matte(model_input, alpha).alpha
    return Prediction(rgb, backend.download_matte(alpha), ALPHA_REFINEMENT)
