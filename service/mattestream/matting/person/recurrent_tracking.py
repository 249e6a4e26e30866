"""Chooses the crops of a recurrent network from its own earlier mattes, so that no time is spent on the empty room."""

from ...backends.base import Model
from ...refinement.boxes import Box
from ...refinement.motion import Motion, find_change_outside
from ...refinement.pyramid import Pyramid
from .crops import fit_in_crops, get_crop, get_crops, update_crops
from .detections import Detection, list_people
from .recurrent import RecurrentDetection, predict_in_crops

# Frames between searches of the whole frame: if it has changed outside the crops, and if not.
_MIN_SEARCH_INTERVAL, _MAX_SEARCH_INTERVAL = 10, 60
_SEARCH_PIXEL_SHARE, _FIRST_PIXEL_SHARE = 0.7, 1.5
_MIN_SEARCH_CONFIDENCE = 0.5
_MIN_MARGIN_SCALE, _MAX_MARGIN_SCALE, _MARGIN_DECAY = 1.2, 2.8, 0.98
_MAX_ENTRANCE_AREA = 0.25  # of the frame; a larger change is camera motion
_ENTRANCE_MARGIN = 0.15  # of the frame's shorter side
_MAX_ENTRANCE_COUNT = 12  # consecutive frames; a change that lasts longer is a curtain or a screen
_COARSE_PIXEL_SHARE, _MIN_COARSE_CONFIDENCE = 0.25, 0.75
_FALLBACK_FRAME_COUNT = 8  # consecutive certain frames, after which cropping resumes


class RecurrentTracker:
    """Takes one scene's frames in order. It may be given only some of them.

    The crops share `pixel_count`. Less resolution or context loses what the network is uncertain of, and the next crop
    then excludes it. So with `fallback_pixel_count`, an uncertain or empty frame is predicted whole, at that size.
    """

    def __init__(
        self, model: Model, pixel_count: float, pyramid: Pyramid, motion: Motion, fallback_pixel_count: float = 0
    ) -> None:
        self._model, self._pixel_count, self._fallback_pixel_count = model, pixel_count, fallback_pixel_count
        first_pixel_count = fallback_pixel_count or _FIRST_PIXEL_SHARE * pixel_count
        self._previous = predict_in_crops(model, pyramid, [Box.whole(pyramid.size)], first_pixel_count, [])
        self._previous_motion = self._searched_motion = motion
        self._crops_since_search: set[Box] = set()
        self._margin_scale, self._entrance_count = _MIN_MARGIN_SCALE, 0
        self._fallback_frames_left = int(self._needs_fallback(self._previous))

    def track_people(self, pyramid: Pyramid, motion: Motion, people: list[Box] | None = None) -> list[Detection]:
        """`people` is a later estimate of their positions than the previous call's."""
        results = [] if self._fallback_frames_left else self._predict_in_crops(pyramid, motion, people)
        if not results or self._needs_fallback(results):
            has_failed, results = bool(results), [self._predict_whole_frame(pyramid)]
            has_failed |= self._needs_fallback(results)
            self._fallback_frames_left = _FALLBACK_FRAME_COUNT if has_failed else self._fallback_frames_left - 1
            self._searched_motion, self._crops_since_search = motion, set()
        self._previous, self._previous_motion = results, motion
        return [each.detection for each in results]

    def _needs_fallback(self, results: list[RecurrentDetection]) -> bool:
        is_empty = not any(each.detection.components for each in results)
        return bool(self._fallback_pixel_count) and (is_empty or any(each.is_uncertain for each in results))

    def _predict_whole_frame(self, pyramid: Pyramid) -> RecurrentDetection:
        crops = [Box.whole(pyramid.size)]
        (result,) = predict_in_crops(self._model, pyramid, crops, self._fallback_pixel_count, self._previous)
        if result.detection.has_confident_subject or not result.is_uncertain:
            return result
        # A large subject with little texture is recognized only at a smaller scale.
        (coarse,) = predict_in_crops(self._model, pyramid, crops, _COARSE_PIXEL_SHARE * self._fallback_pixel_count, [])
        is_person = any(each.confidence >= _MIN_COARSE_CONFIDENCE for each in coarse.detection.components)
        return coarse if is_person else result

    def _predict_in_crops(self, pyramid: Pyramid, motion: Motion, people: list[Box] | None) -> list[RecurrentDetection]:
        size, whole = pyramid.size, Box.whole(pyramid.size)
        crops = [each.detection.crop for each in self._previous]
        previous_people = list_people(each.detection for each in self._previous)
        people = people or previous_people
        if people:
            occupied = [get_crop(person, size, self._margin_scale) for person in (*people, *previous_people)]
            searched = [] if crops == [whole] else self._search_frame(pyramid, motion)
            people = [*people, *self._find_entrance(motion, occupied), *searched]
        self._margin_scale = max(self._margin_scale * _MARGIN_DECAY, _MIN_MARGIN_SCALE)
        crops = update_crops(crops, people, size, self._margin_scale) or [whole]
        results = predict_in_crops(self._model, pyramid, crops, self._pixel_count, self._previous)

        # A person who has moved out of a crop is cut off or missing, so predict again with wider margins.
        people = list_people(each.detection for each in results)
        if crops != [whole] and not (people and fit_in_crops(people, crops, size, margin_scale=0.02)):
            self._margin_scale = _MAX_MARGIN_SCALE
            crops = get_crops(people, size, self._margin_scale) or [whole]
            results = predict_in_crops(self._model, pyramid, crops, self._pixel_count, self._previous)
        self._crops_since_search.update(crops)
        return results

    def _find_entrance(self, motion: Motion, occupied: list[Box]) -> list[Box]:
        """Local motion that is not near anybody may be a person who enters, so it gets a crop at once."""
        change = find_change_outside(motion, self._previous_motion.thumbnail, occupied)
        self._entrance_count = self._entrance_count + 1 if change else max(self._entrance_count - 1, 0)
        self._entrance_count = min(self._entrance_count, 2 * _MAX_ENTRANCE_COUNT)
        is_local = change and change.area < _MAX_ENTRANCE_AREA * Box.whole(motion.size).area
        if not (change and is_local) or self._entrance_count > _MAX_ENTRANCE_COUNT:
            return []
        # The network does not recognize a sliver of a person without its surroundings.
        return [
            change.add_margin(_ENTRANCE_MARGIN * min(motion.size), _ENTRANCE_MARGIN * min(motion.size), motion.size)
        ]

    def _search_frame(self, pyramid: Pyramid, motion: Motion) -> list[Box]:
        """Empty if no search is due."""
        frame_count = motion.frames_since_cut - self._searched_motion.frames_since_cut
        if frame_count < _MIN_SEARCH_INTERVAL:
            return []
        change = find_change_outside(motion, self._searched_motion.thumbnail, self._crops_since_search)
        if frame_count < _MAX_SEARCH_INTERVAL and not change:
            return []
        self._searched_motion, self._crops_since_search = motion, set()
        crops, pixel_count = [Box.whole(pyramid.size)], _SEARCH_PIXEL_SHARE * self._pixel_count
        (result,) = predict_in_crops(self._model, pyramid, crops, pixel_count, self._previous)
        return [each.box for each in result.detection.components if each.confidence >= _MIN_SEARCH_CONFIDENCE]
