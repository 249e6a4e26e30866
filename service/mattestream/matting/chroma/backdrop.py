"""Finds the plain backdrop in a thumbnail, and how it is lit from place to place."""

from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from mattestream_kernels.jit import fast_jit, jit

from ...frame import Plane
from ...refinement.grids import Cells, Floats, dilate_mask, erode_mask, get_max_channel, spread
from .key import CLOSE, Key

_LATTICE = 5  # colors are tried from this many rows and columns
_LEAST_SURROUND = 0.66  # of the top and sides, for any color to count as a backdrop
_LEAST_SCREEN = 0.3  # of the picture or of its top and sides, for green or blue
_LEAST_AREA = 0.1  # of the picture, in either case
_SCREEN_BONUS = 3  # how much likelier a backdrop is for being green or blue
_MOST_GRAIN = 8  # levels between neighbours that a plain backdrop may typically show
_LEAST_NAMED = 0.02  # of the picture, for a color that the user has named


class Backdrop(NamedTuple):
    key: Key
    where: Plane  # 1 for the thumbnail's pixels that show nothing else

    @property
    def area(self) -> float:
        return _share(self.where)

    @property
    def surround(self) -> float:
        return _share(_top_and_sides(self.where))


class BackdropFinder:
    def __init__(self, thumbnail: Plane) -> None:
        self._rgb = thumbnail
        self._roughness = get_max_channel(dilate_mask(thumbnail, 1) - erode_mask(thumbnail, 1))

    def find_backdrop(self, named: Key | None) -> Backdrop | None:
        """The likeliest backdrop, or the likeliest that is near the named color."""
        rows, columns = (
            [(side - 1) * step // (_LATTICE - 1) for step in range(_LATTICE)] for side in self._roughness.shape
        )
        tried = np.zeros_like(self._roughness)
        found = []
        for y, x in ((y, x) for y in rows for x in columns):
            key = Key(tuple(self._rgb[y, x].tolist()))
            if tried[y, x] or (named and not named.could_mean(key)):
                continue
            # The first match recentres the key on the typical color, which then reaches further.
            backdrop = self.match_key(self.match_key(key).key)
            tried |= backdrop.where
            if backdrop.area >= _LEAST_NAMED if named else _is_convincing(backdrop):
                found.append(backdrop)
                if _likelihood(backdrop) >= _SCREEN_BONUS * (2 - backdrop.area - backdrop.surround):
                    break  # all that is left of the picture could not beat it
        return max(found, key=_likelihood, default=None)

    def match_key(self, key: Key) -> Backdrop:
        """The smooth regions that are close to the key somewhere, and nowhere far from it."""
        likeness, counts = key.likeness(self._rgb), np.zeros(_MOST_GRAIN + 1, np.intp)
        _count_roughness(likeness.ravel(), self._roughness.ravel(), counts)
        totals = counts.cumsum()
        if not totals[-1]:
            return Backdrop(key, np.zeros_like(likeness))
        grain = int(totals.searchsorted(totals[-1] / 2))  # the median
        likeness *= self._roughness <= int(5 + 1.5 * grain)
        count, regions = cv2.connectedComponents(likeness, connectivity=4)
        where = np.empty_like(likeness)
        # An island of white or gray is more likely a shirt than a gap.
        seeds = (regions, likeness) if key.is_screen else (_top_and_sides(regions), _top_and_sides(likeness))
        _keep_seeded(regions.ravel(), seeds[0].ravel(), seeds[1].ravel(), np.zeros(count, np.uint8), where.ravel())
        return Backdrop(Key(cv2.mean(self._rgb, where)[:3]) if cv2.hasNonZero(where) else key, where)

    def estimate_clean_plate(self, backdrop: Backdrop) -> Plane:
        """The backdrop as it would look with nobody in front of it."""
        if not backdrop.area:
            return np.full_like(self._rgb, np.round(backdrop.key.rgb))
        sums = cv2.copyTo(cv2.cvtColor(self._rgb, cv2.COLOR_RGB2RGBA), backdrop.where)
        plate = np.empty_like(self._rgb)
        _to_means(spread(cast(Floats, cv2.boxFilter(sums, cv2.CV_32F, (3, 3)))).ravel(), plate.ravel())
        return plate


def _share(grid: Plane) -> float:
    return np.count_nonzero(grid) / grid.size


def _top_and_sides(grid: NDArray[Any]) -> NDArray[Any]:
    """People and floors take up the bottom edge."""
    return np.concatenate([grid[0], grid[:, 0], grid[:, -1]])


def _is_convincing(backdrop: Backdrop) -> bool:
    if backdrop.area < _LEAST_AREA:
        return False
    if backdrop.key.is_green_or_blue:
        return max(backdrop.area, backdrop.surround) >= _LEAST_SCREEN
    return backdrop.surround >= _LEAST_SURROUND


def _likelihood(backdrop: Backdrop) -> float:
    return (backdrop.area + backdrop.surround) * (_SCREEN_BONUS if backdrop.key.is_green_or_blue else 1)


@jit
def _count_roughness(likeness: Plane, roughness: Plane, counts: Cells) -> None:
    for pixel in range(0, likeness.size, 3):
        counts[min(roughness[pixel], _MOST_GRAIN)] += likeness[pixel] == CLOSE


@jit
def _keep_seeded(
    regions: NDArray[Any], seed_regions: NDArray[Any], seed_likeness: Plane, is_kept: Plane, where: Plane
) -> None:
    for seed in range(seed_regions.size):
        if seed_likeness[seed] == CLOSE:
            is_kept[np.uint32(seed_regions[seed])] = 1
    for pixel in range(regions.size):
        where[pixel] = is_kept[np.uint32(regions[pixel])]


@fast_jit
def _to_means(sums: Floats, rgb: Plane) -> None:
    """From sums of RGBA, in which the alpha has counted each sample 255 times."""
    for pixel in range(rgb.size // 3):
        scale = np.float32(255) / max(sums[4 * pixel + 3], np.float32(1e-30))
        for channel in range(3):
            rgb[3 * pixel + channel] = np.int32(sums[4 * pixel + channel] * scale + np.float32(0.5))
