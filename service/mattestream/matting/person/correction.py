"""A segmenter on every frame, corrected by a recurrent network on key frames.

Between key frames, optical flow carries the accurate matte forward. The segmenter takes over where the flow has failed,
and where there is motion and the two networks agreed on the key frame.
"""

from typing import NamedTuple, cast

import cv2
import numpy as np

from ...backends.base import Model
from ...frame import Plane, Size
from ...imaging.frames import to_rgb_array
from ...imaging.planes import get_size, resize
from ...refinement.boxes import Box
from ...refinement.exposure import normalize_exposure
from ...refinement.flow import FlowEstimator, warp_plane
from ...refinement.grids import Floats, fit_pixel_count, stretch_levels
from ...refinement.motion import Motion, find_change_outside
from ...refinement.pyramid import Pyramid
from ...refinement.soft_band import EdgeRefinementConfig
from ...refinement.upsampling import PROBABILITY_RANGE, Prediction
from .crops import get_crops
from .detections import Detection, list_people, paste_detections
from .recurrent_tracking import RecurrentTracker
from .tracking import PersonTracker

_CORRECTOR_PIXEL_COUNT = 45_000
_MATTE_PIXEL_COUNT = 640 * 360
_MIN_KEY_INTERVAL, _MAX_KEY_INTERVAL = 3, 12
_MAX_DISPUTED_SHARE = 0.015  # of the subject, that has moved and on which the networks disagree
_MOVING_LEVELS, _FAILED_LEVELS = (2, 6), (10, 20)  # the flow's residual, over which each weight rises from 0 to 1
_DISAGREEMENT_LEVEL = 80
_REFINEMENT = EdgeRefinementConfig(radius=0, variance_scale=1.0, black=0.07, white=0.92)


class _KeyFrame(NamedTuple):
    motion: Motion
    gray: Plane
    alpha: Plane
    disagreement: Plane  # between the networks, at the size of `gray`


class CorrectedTracker:
    """Takes one scene's frames in order."""

    def __init__(self, detector: Model, corrector: Model, pyramid: Pyramid, motion: Motion) -> None:
        self._detector_tracker = PersonTracker(detector)
        self._corrector_tracker = RecurrentTracker(corrector, _CORRECTOR_PIXEL_COUNT, pyramid, motion)
        self._flow = FlowEstimator()
        self._key: _KeyFrame | None = None
        self._people: list[Box] = []

    def track_people(self, pyramid: Pyramid, motion: Motion) -> list[Detection]:
        whole, size = Box.whole(pyramid.size), fit_pixel_count(pyramid.size, _MATTE_PIXEL_COUNT)
        rgb = to_rgb_array(pyramid.get_view(whole, size), size)
        gray = normalize_exposure(cast(Plane, cv2.cvtColor(resize(rgb, self._flow.get_size(size)), cv2.COLOR_RGB2GRAY)))
        alpha = segmented = None
        if self._key:
            segmented = self._segment_people(pyramid, motion, size)
            alpha = self._propagate_matte(self._key, motion, gray, segmented)
        if alpha is None:
            people = self._people
            detections = self._corrector_tracker.track_people(pyramid, motion, people)
            alpha, self._people = paste_detections(detections, whole, size), list_people(detections)
            if segmented is None or not people:
                segmented = self._segment_people(pyramid, motion, size)
            disagreement = cv2.blur(resize(cast(Plane, cv2.absdiff(alpha, segmented)), get_size(gray)), (7, 7))
            self._key = _KeyFrame(motion, gray, alpha, cast(Plane, disagreement))
            return [Detection(whole, Prediction(rgb, alpha, _REFINEMENT), [])]
        detection = Detection.from_prediction(whole, Prediction(rgb, alpha, _REFINEMENT))
        self._people = list_people([detection]) or self._people
        return [detection]

    def _segment_people(self, pyramid: Pyramid, motion: Motion, size: Size) -> Plane:
        detections = self._detector_tracker.track_people(pyramid, motion, self._people)
        return stretch_levels(paste_detections(detections, Box.whole(pyramid.size), size), *PROBABILITY_RANGE)

    def _propagate_matte(self, key: _KeyFrame, motion: Motion, gray: Plane, segmented: Plane) -> Plane | None:
        """None if a key frame is due."""
        age = motion.frames_since_cut - key.motion.frames_since_cut
        can_be_key = age >= _MIN_KEY_INTERVAL
        if age >= _MAX_KEY_INTERVAL:
            return None
        if can_be_key and find_change_outside(motion, key.motion.thumbnail, get_crops(self._people, motion.size)):
            return None
        flow = self._flow.compute_flow(gray, key.gray)
        residual = cv2.blur(cv2.absdiff(gray, warp_plane(key.gray, flow)), (5, 5))
        is_moving, has_failed = _ramp_levels(residual, *_MOVING_LEVELS), _ramp_levels(residual, *_FAILED_LEVELS)
        warped = warp_plane(key.alpha, flow)
        if can_be_key:
            difference = resize(cast(Plane, cv2.absdiff(warped, segmented)), get_size(gray))
            if (difference * is_moving).mean() > _MAX_DISPUTED_SHARE * cv2.mean(warped)[0]:
                return None
        has_agreed = _ramp_levels(warp_plane(key.disagreement, flow), _DISAGREEMENT_LEVEL, 0)
        weight = cv2.resize(np.maximum(is_moving * has_agreed, has_failed), get_size(warped))
        return cast(Plane, cv2.blendLinear(segmented, warped, weight, 1 - weight))


def _ramp_levels(plane: cv2.typing.MatLike, start: float, end: float) -> Floats:
    """0 at the level `start`, and 1 at `end`."""
    return cast(Floats, cv2.LUT(plane, ((np.arange(256, dtype=np.float32) - start) / (end - start)).clip(0, 1)))
