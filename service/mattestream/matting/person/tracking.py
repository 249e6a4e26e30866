"""Crops that follow the people through a video, so that they fill the detector's small input."""

from ...backends.base import Model
from ...frame import Frame
from ...imaging.frames import crop_frame
from ...models.predictions import predict_segmentation
from ...refinement.boxes import Box
from ...refinement.grids import Floats
from ...refinement.motion import Motion, find_change_outside
from ...refinement.pyramid import Pyramid
from .crops import fit_in_crops, get_crops, update_crops
from .detections import Detection, list_people
from .search import find_people

_SEARCH_INTERVAL = 15  # frames between searches for people outside the crops
_EMPTY_SEARCH_INTERVAL = 3  # the same while nobody is visible, when there is no other work
_MAX_SKIPPED_SEARCHES = 6  # after these, even an unchanged scene is searched


class PersonTracker:
    """Takes one scene's frames in order."""

    def __init__(self, detector: Model) -> None:
        self._detector = detector
        self._people: list[Box] = []
        self._crops: list[Box] = []
        self._searched_thumbnail: Floats | None = None
        self._frames_since_search = 0
        self._crops_since_search: set[Box] = set()

    def track_people(self, pyramid: Pyramid, motion: Motion, people: list[Box] | None = None) -> list[Detection]:
        """`people` are positions that another network has found. They replace the search."""
        detector, frame = self._detector, pyramid.frame
        self._frames_since_search += 1
        if people is not None:
            self._people = people
        elif self._is_search_due(motion):
            self._people += find_people(detector, pyramid, self._people)
            self._searched_thumbnail, self._frames_since_search, self._crops_since_search = motion.thumbnail, 0, set()
        self._crops = update_crops(self._crops, self._people, frame.size)
        self._crops_since_search.update(self._crops)
        detections = _detect_in_crops(detector, frame, self._crops)

        # A person who has moved out of a crop is cut off or missing, so detect again with wider margins.
        found = list_people(detections)
        if (self._crops and not found) or not fit_in_crops(found, self._crops, frame.size, margin_scale=0.02):
            wider_crops = get_crops(found or people or find_people(detector, pyramid, []), frame.size, margin_scale=2)
            detections = _detect_in_crops(detector, frame, wider_crops) or detections
        self._people = list_people(detections)
        return detections

    def _is_search_due(self, motion: Motion) -> bool:
        if self._searched_thumbnail is None or (self._crops and not self._people):
            return True
        interval = _SEARCH_INTERVAL if self._people else _EMPTY_SEARCH_INTERVAL
        interval_count, remainder = divmod(self._frames_since_search, interval)
        if remainder:
            return False
        change = find_change_outside(motion, self._searched_thumbnail, self._crops_since_search)
        return change is not None or interval_count >= _MAX_SKIPPED_SEARCHES


def _detect_in_crops(detector: Model, frame: Frame, crops: list[Box]) -> list[Detection]:
    predictions = {crop: predict_segmentation(detector, crop_frame(frame, *crop.pixels)) for crop in crops}
    detections = (Detection.from_prediction(*item).remove_uncertain_components() for item in predictions.items())
    return [detection for detection in detections if detection.components]
