"""Runs a recurrent network on the CPU, on crops around the people, and carries its state from one crop to the next."""

from functools import reduce
from operator import add
from typing import NamedTuple, cast

import cv2
import numpy as np

from ...backends.base import Model
from ...frame import Frame, Plane, Size
from ...imaging.frames import to_rgb_array
from ...imaging.planes import get_size
from ...refinement.boxes import Box
from ...refinement.exposure import normalize_exposure
from ...refinement.grids import Floats
from ...refinement.pyramid import Pyramid
from ...refinement.uncertainty import resolve_uncertain_areas
from ...refinement.upsampling import ALPHA_REFINEMENT, Prediction
from .detections import Detection

WHOLE_FRAME_PIXEL_COUNT = 512 * 288
_MAX_ENLARGEMENT = 2  # in area
_MAX_UNCERTAIN_SHARE = 0.02
_STATE_STRIDES = (2, 4, 8, 16)
# As if the previous frame had changed completely. This disables the graph's scene cut test: the caller has its own.
_NO_SCENE_CUT = [np.zeros((1, 1, 1, 1), np.float32), np.ones((1, 1, 1, 1), np.float32)]


class RecurrentDetection(NamedTuple):
    detection: Detection
    state: list[Floats]
    is_uncertain: bool


def predict_in_crops(
    model: Model, pyramid: Pyramid, crops: list[Box], pixel_count: float, previous: list[RecurrentDetection]
) -> list[RecurrentDetection]:
    """The crops share `pixel_count`, so a smaller subject is seen at a larger scale."""
    scale = min(pixel_count / sum(crop.area for crop in crops), _MAX_ENLARGEMENT)
    return [
        _predict_in_crop(model, pyramid, crop, model.spec.get_input_size(crop.pixels[2:], scale * crop.area), previous)
        for crop in crops
    ]


def _compute_alpha(rgb: Plane, coefficients: Floats) -> Plane:
    """The guided filter at the network's own size. Local colors enlarge that with less fringe than it does."""
    mean = cv2.transform(rgb.astype(np.float32), np.full((1, 3), 1 / 3))
    return cast(Plane, cv2.addWeighted(mean * coefficients[3], 1, coefficients[7], 255, 0, dtype=cv2.CV_8U))


def _predict_in_crop(
    model: Model, pyramid: Pyramid, crop: Box, size: Size, previous: list[RecurrentDetection]
) -> RecurrentDetection:
    rgb = to_rgb_array(pyramid.get_view(crop, size), size)
    brightened = normalize_exposure(rgb)
    state = [*_warp_state(previous, crop, size), *_NO_SCENE_CUT] if previous else None
    (coefficients,), (state,) = model.predict_mattes([Frame((brightened,))], [state])
    alpha = _compute_alpha(brightened, coefficients)
    detection = Detection.from_prediction(crop, Prediction(rgb, alpha, ALPHA_REFINEMENT))
    resolved, uncertain_share = resolve_uncertain_areas(alpha)
    is_uncertain = uncertain_share > _MAX_UNCERTAIN_SHARE
    if detection.has_confident_subject:  # otherwise the uncertain areas are what a person who left has uncovered
        detection = detection._replace(prediction=detection.prediction._replace(alpha=resolved))
    # Beside a person in an uncertain matte, a low confidence does not tell a second person from furniture.
    if not (is_uncertain and detection.has_confident_subject):
        detection = detection.remove_uncertain_components()
    return RecurrentDetection(detection, state[: len(_STATE_STRIDES)], is_uncertain)


def _warp_state(previous: list[RecurrentDetection], crop: Box, size: Size) -> list[Floats]:
    """Resamples the state of the earlier crops onto `crop`. Where there was none it is zero, the initial state."""
    for each in previous:
        if each.detection.crop == crop and get_size(each.detection.prediction.alpha) == size:
            return each.state
    state = []
    for index, stride in enumerate(_STATE_STRIDES):
        grid = size[0] // stride, size[1] // stride
        state.append(
            reduce(add, (_warp_tensor(each.state[index], each.detection.crop, crop, grid) for each in previous))
        )
    return state


def _warp_tensor(tensor: Floats, source: Box, target: Box, size: Size) -> Floats:
    transform = source.get_transform(tensor.shape[:1:-1], target, size)
    return np.array([[cv2.warpAffine(channel, transform, size) for channel in tensor[0]]])
