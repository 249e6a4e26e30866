"""A prediction for one crop of a frame, split into connected components."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import cv2
import numpy as np

from ...frame import Plane, Size
from ...imaging.planes import get_size
from ...refinement.boxes import Box
from ...refinement.grids import dilate_mask, threshold_mask
from ...refinement.upsampling import Prediction

_GRID_SIZE = (96, 96)
_MIN_CERTAIN_LEVEL = 190
_LOW_CONFIDENCE, _MIN_CONFIDENCE = 0.7, 0.25
_MIN_COMPONENT_AREA = 0.002  # of the crop


class Component(NamedTuple):
    box: Box  # in the frame
    mask: Plane  # 255 within the component, on a grid that covers the crop
    confidence: float  # the share of its pixels that are saturated; low for furniture and scenery


class Detection(NamedTuple):
    crop: Box
    prediction: Prediction
    components: list[Component]  # the largest first

    @classmethod
    def from_prediction(cls, crop: Box, prediction: Prediction) -> "Detection":
        return cls(crop, prediction, list(_find_components(crop, prediction.alpha)))

    @property
    def has_confident_subject(self) -> bool:
        return bool(self.components) and self.components[0].confidence >= _MIN_CONFIDENCE

    def remove_uncertain_components(self) -> "Detection":
        # Removing the largest empties the matte, so that needs a lower confidence.
        return self.keep_components(
            [
                each
                for rank, each in enumerate(self.components)
                if each.confidence >= _MIN_CONFIDENCE / (1 if rank else 3)
            ]
        )

    def keep_components(self, components: list[Component]) -> "Detection":
        """All others are removed from the matte."""
        kept = np.zeros(_GRID_SIZE, np.uint8)
        for component in components:
            kept |= component.mask
        alpha = cv2.min(self.prediction.alpha, cv2.resize(dilate_mask(kept, 4), get_size(self.prediction.alpha)))
        return Detection(self.crop, self.prediction._replace(alpha=cast(Plane, alpha)), components)


def list_people(detections: Iterable[Detection]) -> list[Box]:
    return [component.box for detection in detections for component in detection.components]


def paste_detections(detections: Iterable[Detection], box: Box, size: Size) -> Plane:
    """One matte of `size` that covers `box`. The detections' crops are disjoint."""
    alpha = np.zeros(size[::-1], np.uint8)
    for crop, prediction, _ in detections:
        left, top, right, bottom = map(round, crop.to_cells(box, size) & Box.whole(size))
        if left < right and top < bottom:
            transform = crop.get_transform(get_size(prediction.alpha), box, size) - [[0, 0, left], [0, 0, top]]
            region_size = right - left, bottom - top
            alpha[top:bottom, left:right] = cv2.warpAffine(
                prediction.alpha, transform, region_size, borderMode=cv2.BORDER_REPLICATE
            )
    return alpha


def _find_components(crop: Box, alpha: Plane) -> Iterator[Component]:
    grid = cast(Plane, cv2.resize(alpha, _GRID_SIZE))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(threshold_mask(grid, 128))
    for label in sorted(range(1, count), key=lambda label: -stats[label, cv2.CC_STAT_AREA]):
        if stats[label, cv2.CC_STAT_AREA] < _MIN_COMPONENT_AREA * grid.size:
            return
        mask = (labels == label) * np.uint8(255)
        # Bounding only the certain pixels keeps a crop from drifting along uncertain ones onto furniture.
        x, y, width, height = cv2.boundingRect(mask & threshold_mask(grid, _MIN_CERTAIN_LEVEL))
        if not width:
            continue
        neighborhood = grid & dilate_mask(mask, 3)
        confidence = np.count_nonzero(neighborhood > 242) / np.count_nonzero(neighborhood > 25)
        # An uncertain head must still be inside the next crop.
        top = min(y, stats[label, cv2.CC_STAT_TOP].item()) - (height / 4 if confidence < _LOW_CONFIDENCE else 0)
        yield Component(
            Box(x, max(0, top), x + width, y + height).from_cells(_GRID_SIZE, crop), mask, float(confidence)
        )
