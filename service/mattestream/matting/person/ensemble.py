"""The matte of an image, by a vote of several networks, since they seldom fail in the same place.

RVM decides whether there is a person, because only it ignores animals and furniture. MODNet has the finest hair. The
segmenter is best on clothing. Where no two agree, a saliency network joins the vote. It costs as much as all three.
"""

from collections.abc import Awaitable, Callable
from functools import reduce
from operator import or_
from typing import NamedTuple, cast

import cv2
import numpy as np

from ...backends.base import Backend, Model
from ...frame import Frame, Plane
from ...imaging.frames import crop_frame
from ...imaging.planes import get_size, resize
from ...models.predictions import predict_matte, predict_segmentation
from ...refinement.boxes import Box
from ...refinement.grids import Floats, compute_iou
from ...refinement.pyramid import Pyramid
from ...refinement.upsampling import Prediction
from .crops import fit_in_crops, get_crop
from .detections import Detection, list_people, paste_detections
from .recurrent import WHOLE_FRAME_PIXEL_COUNT
from .search import find_people

_RECURRENT_PIXEL_COUNT = 100_000
_MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT = 320 * 352, 448 * 512
_MIN_CONFIDENCE, _MIN_SMALL_CONFIDENCE = 0.45, 0.55  # for a person; a small shape is more often a false positive
_MAX_ZOOMED_AREA = 0.3  # of the frame; RVM gains nothing from a second pass on a larger crop
_MIN_AGREEMENT = 0.7
_VOTE_RANGE = 0.3, 0.5
_DETAIL_WEIGHTS = 20.0, 2.0  # of MODNet and RVM, where they agree with the vote
_DETAIL_FALLOFF, _DETAIL_SIGMA, _VOTE_WEIGHT = 40, 8, 0.05


class Ensemble(NamedTuple):
    backend: Backend
    detector: Model
    matting_model: Model
    recurrent_model: Model
    get_arbiter: Callable[[], Awaitable[Model | None]]

    async def predict_people(self, pyramid: Pyramid) -> dict[Box, Prediction]:
        """Empty if there is no person."""
        frame, whole = pyramid.frame, Box.whole(pyramid.size)
        candidates = find_people(self.detector, pyramid, [])
        recurrent = await self._detect_people(frame, whole)
        if not (people := list_people([recurrent])) and not candidates:
            return {}
        crop = get_crop(reduce(or_, people + candidates), frame.size, margin_scale=1.5)
        is_small = crop.area < _MAX_ZOOMED_AREA * whole.area
        # An accelerator may need a compilation for each input size.
        if is_small and "matte" not in self.backend.device_stages:
            zoomed = await self._detect_people(frame, crop)
            recurrent = zoomed if zoomed.components else recurrent
        min_confidence = _MIN_SMALL_CONFIDENCE if is_small else _MIN_CONFIDENCE
        if all(component.confidence < min_confidence for component in recurrent.components):
            return {}
        prediction = await self._predict_in_crop(pyramid, crop, recurrent)
        # The vote may include more of a person than the crop was made for.
        if not fit_in_crops(list_people([Detection.from_prediction(crop, prediction)]), [crop], frame.size, 0.02):
            return {whole: await self._predict_in_crop(pyramid, whole, recurrent)}
        return {crop: prediction}

    async def _predict_in_crop(self, pyramid: Pyramid, crop: Box, recurrent: Detection) -> Prediction:
        # MODNet mistakes a much enlarged crop for the blurred background of a portrait.
        pixel_count = min(max(int(crop.area), _MIN_PIXEL_COUNT), _MAX_PIXEL_COUNT)
        view = pyramid.get_view(crop, self.matting_model.spec.get_input_size(crop.pixels[2:], pixel_count))
        prediction = await predict_matte(self.backend, self.matting_model, view, pixel_count)
        size = get_size(prediction.alpha)
        first, second = (predict_segmentation(self.detector, view, mirrored).alpha for mirrored in (False, True))
        segmented = resize(cast(Plane, cv2.addWeighted(first, 0.5, second, 0.5, 0)), size)
        mattes = [prediction.alpha, paste_detections([recurrent], crop, size), segmented]
        if max(_measure_agreement(mattes)) < _MIN_AGREEMENT and (arbiter := await self.get_arbiter()):
            salient = await predict_matte(self.backend, arbiter, pyramid.frame, _MIN_PIXEL_COUNT)
            mattes.append(paste_detections([Detection(Box.whole(pyramid.size), salient, [])], crop, size))
        return prediction._replace(alpha=combine_mattes(mattes))

    async def _detect_people(self, frame: Frame, crop: Box) -> Detection:
        is_on_device = "matte" in self.backend.device_stages
        pixel_count = min(crop.area, WHOLE_FRAME_PIXEL_COUNT) if is_on_device else _RECURRENT_PIXEL_COUNT
        prediction = await predict_matte(
            self.backend, self.recurrent_model, crop_frame(frame, *crop.pixels), pixel_count
        )
        return Detection.from_prediction(crop, prediction)


def combine_mattes(mattes: list[Plane]) -> Plane:
    """The first two have true soft edges, which are kept wherever they agree with the vote."""
    # A network that no other one confirms has little say.
    weights = [agreement**2 + 1e-4 for agreement in _measure_agreement(mattes)]
    alphas = np.array(mattes, np.float32) / 255
    low, high = _VOTE_RANGE
    vote: Floats = ((np.average(alphas, 0, np.array(weights, np.float32)) - low) / (high - low)).clip(0, 1)
    total, total_weight = _VOTE_WEIGHT * vote, np.full_like(vote, _VOTE_WEIGHT)
    for alpha, prior in zip(alphas, _DETAIL_WEIGHTS, strict=False):
        weight = prior * np.exp(-_DETAIL_FALLOFF * cv2.GaussianBlur(np.abs(alpha - vote), (0, 0), _DETAIL_SIGMA))
        total, total_weight = total + weight * alpha, total_weight + weight
    return cast(Plane, cv2.convertScaleAbs(total / total_weight, alpha=255))


def _measure_agreement(mattes: list[Plane]) -> list[float]:
    """Each matte's highest IoU with another."""
    return [max(compute_iou(matte, other) for other in mattes if other is not matte) for matte in mattes]
