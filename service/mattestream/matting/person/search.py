"""Finds the people in a frame, and rejects the furniture that the detector also reports.

A person keeps the same shape in a tighter or mirrored crop. A false positive seldom does.
"""

import math
from typing import cast

import cv2
import numpy as np

from ...backends.base import Model
from ...frame import Plane, Size
from ...models.predictions import predict_segmentation
from ...refinement.boxes import Box
from ...refinement.grids import compute_iou
from ...refinement.pyramid import Pyramid
from .crops import get_crop, get_crops
from .detections import Component, Detection

_MAX_CANDIDATES_PER_VIEW = 4
_MAX_TILE_COUNT = 5
_MIN_TILE_COVERAGE = 0.8  # of its height; a person who fits in the rest is too small for the detector
_MAX_CONFIRMATION_COUNT = 3
_MIN_CONFIRMING_IOU = 0.8


def find_people(detector: Model, pyramid: Pyramid, known: list[Box]) -> list[Box]:
    """Those who are not already `known`."""
    found: list[Box] = []
    for index, view in enumerate(_list_views(pyramid.size)):
        if index and any(_covers_tile(crop, view) for crop in get_crops(known + found, pyramid.size)):
            continue
        for candidate in _detect_in_crop(detector, pyramid, view).components[:_MAX_CANDIDATES_PER_VIEW]:
            is_new = all(candidate.box.get_overlap_ratio(person) < 0.7 for person in known + found)
            if is_new and (person := _confirm_person(detector, pyramid, view, candidate)):
                found.append(person)
    return found


def _list_views(size: Size) -> list[Box]:
    """The whole frame, then overlapping squares along it, in which a distant person is larger."""
    width, height = size
    side = max(min(size), max(size) / 3)
    count = min(math.ceil(2 * max(size) / side - 1.6), _MAX_TILE_COUNT)
    offsets = np.linspace(0, max(size) - side, count).tolist() if count > 1 else []
    tiles = (
        Box(offset, 0, offset + side, height) if width > height else Box(0, offset, width, offset + side)
        for offset in offsets
    )
    return [Box.whole(size), *(tile.add_margin(0, 0, size) for tile in tiles)]


def _covers_tile(crop: Box, tile: Box) -> bool:
    """Everyone inside a crop is segmented in any case, so that area needs no search."""
    return (crop & tile).width == tile.width and tile.get_overlap_ratio(crop) >= _MIN_TILE_COVERAGE


def _confirm_person(detector: Model, pyramid: Pyramid, view: Box, component: Component) -> Box | None:
    for index in range(_MAX_CONFIRMATION_COUNT):
        crop = get_crop(component.box, pyramid.size, margin_scale=1.3)
        detection = _detect_in_crop(detector, pyramid, crop, mirrored=index % 2 == 0)
        expected = _warp_mask(component.mask, view, crop)
        ious = [compute_iou(expected, each.mask) for each in detection.components]
        if not any(ious):
            return None
        view, component = crop, detection.components[np.argmax(ious)]
        # A wide, low shape is more often a hedge or a sofa than a person, so it needs more confidence.
        min_confidence = 0.85 if component.box.width > 1.8 * component.box.height else 0.68
        if max(ious) >= _MIN_CONFIRMING_IOU and component.confidence >= min_confidence:
            return component.box
    return None


def _detect_in_crop(detector: Model, pyramid: Pyramid, crop: Box, mirrored: bool = False) -> Detection:
    view = pyramid.get_view(crop, detector.spec.get_input_size(crop.pixels[2:], 256 * 256))
    return Detection.from_prediction(crop, predict_segmentation(detector, view, mirrored))


def _warp_mask(mask: Plane, source: Box, target: Box) -> Plane:
    """From a grid that covers `source` to an equal grid that covers `target`."""
    height, width = mask.shape
    x_row = (source.width / target.width, 0, (source.left - target.left) / target.width * width)
    y_row = (0, source.height / target.height, (source.top - target.top) / target.height * height)
    return cast(Plane, cv2.warpAffine(mask, np.array([x_row, y_row]), (width, height)))
