"""Combines MODNet's fine edges with the detector's segmentation.

The detector does not resolve hair. On a sharp, cluttered background or a full-length person, MODNet leaves holes in
the body and includes furniture.
"""

from typing import cast

import cv2

from ...backends.base import Backend, Model
from ...frame import Frame, Plane, Size
from ...imaging.frames import crop_frame
from ...imaging.planes import get_size, resize
from ...models.predictions import predict_matte
from ...refinement.boxes import Box
from ...refinement.grids import compute_iou, dilate_mask, erode_mask, threshold_mask
from ...refinement.upsampling import Prediction
from .detections import Component, Detection

_FRAME_PIXEL_COUNT, _CROP_PIXEL_COUNT, _MIN_PIXEL_COUNT = 896 * 512, 448 * 512, 320 * 352
_MIN_CONFIDENCE = 0.84  # either network gives intermediate values when it is wrong
_MIN_CONFIDENCE_IF_REPEATED = 0.5
_MIN_AGREEMENT = 0.8


async def predict_with_detection(backend: Backend, model: Model, frame: Frame, detected: Detection) -> Prediction:
    # The network mistakes a much enlarged crop for the blurred background of a portrait.
    pixel_count = min(max(int(detected.crop.area), _MIN_PIXEL_COUNT), _CROP_PIXEL_COUNT)
    prediction = await predict_matte(backend, model, crop_frame(frame, *detected.crop.pixels), pixel_count)
    refined = Detection.from_prediction(detected.crop, prediction)
    if _is_confident(refined) and not _is_confident(detected):
        return refined.remove_uncertain_components().prediction

    size, coarse = get_size(prediction.alpha), detected.prediction.alpha
    lower_bound, upper_bound = erode_mask(threshold_mask(coarse, 250), 6), dilate_mask(threshold_mask(coarse, 20), 5)
    alpha = prediction.alpha.clip(_feather_region(lower_bound, size), _feather_region(upper_bound, size))
    is_consistent = compute_iou(alpha, resize(coarse, size)) >= _MIN_AGREEMENT
    return prediction._replace(alpha=alpha) if is_consistent else detected.prediction


async def predict_without_detector(backend: Backend, model: Model, frame: Frame) -> Prediction:
    """On the whole frame. A component is kept if it is confident, or is also predicted at a second scale."""
    fine, coarse = [
        Detection.from_prediction(Box.whole(frame.size), await predict_matte(backend, model, frame, pixel_count))
        for pixel_count in (_FRAME_PIXEL_COUNT, _MIN_PIXEL_COUNT)
    ]

    def is_person(component: Component) -> bool:
        is_repeated = any(compute_iou(component.mask, other.mask) > 0.5 for other in coarse.components)
        return component.confidence >= (_MIN_CONFIDENCE_IF_REPEATED if is_repeated else _MIN_CONFIDENCE)

    return fine.keep_components(list(filter(is_person, fine.components))).prediction


def _is_confident(detection: Detection) -> bool:
    """Components of a twentieth of the largest's area or less are ignored."""
    areas = [component.box.area for component in detection.components]
    large = [component for component in detection.components if component.box.area > max(areas) / 20]
    return min((component.confidence for component in large), default=0) >= _MIN_CONFIDENCE


def _feather_region(region: Plane, size: Size) -> Plane:
    return resize(cast(Plane, cv2.blur(region, (5, 5))), size)
