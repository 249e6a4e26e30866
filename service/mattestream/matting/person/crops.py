"""The regions of a frame that the networks receive."""

from functools import reduce
from itertools import combinations
from operator import or_

from ...frame import Size
from ...refinement.boxes import Box

_MAX_AREA_RATIO = 1.35  # of a crop to the smallest that would do
_MAX_CROP_COUNT = 3


def get_crop(person: Box, size: Size, margin_scale: float = 1) -> Box:
    """The networks are most accurate on a person who nearly fills their input."""
    horizontal, vertical = max(0.15 * person.width, 0.12 * person.height), 0.07 * person.height
    return person.add_margin(margin_scale * horizontal, margin_scale * vertical, size)


def get_crops(people: list[Box], size: Size, margin_scale: float = 1) -> list[Box]:
    """Disjoint crops. People share one unless they are so far apart that they would be small in it."""
    crops = [get_crop(person, size, margin_scale) for person in people]
    while pair := next((pair for pair in combinations(crops, 2) if _can_merge(*pair)), None):
        crops = [*(crop for crop in crops if crop not in pair), pair[0] | pair[1]]
    return crops if len(crops) <= _MAX_CROP_COUNT else [reduce(or_, crops)]


def update_crops(crops: list[Box], people: list[Box], size: Size, margin_scale: float = 1) -> list[Box]:
    """A crop that moves makes the matte flicker, so `crops` are kept for as long as they fit."""
    ideal = get_crops(people, size, margin_scale)
    is_tight = sum(crop.area for crop in crops) <= _MAX_AREA_RATIO * sum(crop.area for crop in ideal)
    if not (crops and is_tight):
        return ideal
    if fit_in_crops(people, crops, size, margin_scale / 2):
        return crops
    return get_crops(people, size, 1.3 * margin_scale)  # a person who has moved will probably keep moving


def fit_in_crops(people: list[Box], crops: list[Box], size: Size, margin_scale: float) -> bool:
    return all(any(crop.contains(get_crop(person, size, margin_scale)) for crop in crops) for person in people)


def _can_merge(first: Box, second: Box) -> bool:
    return (first & second).area > 0 or (first | second).area <= _MAX_AREA_RATIO * (first.area + second.area)
