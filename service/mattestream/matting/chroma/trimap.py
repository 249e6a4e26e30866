"""Classifies a small copy of a frame as backdrop, subject, or the soft band that is refined at full resolution."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from mattestream_kernels.jit import fast_jit

from ...frame import Plane
from ...imaging.planes import get_size, resize
from ...refinement.grids import Floats, dilate_mask, erode_mask, stretch_levels, threshold_mask
from .backdrop import Backdrop

_MIN_CORE_LEVEL = 215  # the rough alpha from which a cell is a sample of the subject
_MIN_OPAQUE_LEVEL = 225  # on a screen, the rough alpha from which a cell is not refined
_MAX_TOLERATED_DISTANCE = 150  # in RGB levels
_MAX_SHADING = 0.15  # how much darker or lighter than the plate a crease in a screen may be


class Trimap(NamedTuple):
    rough: Plane  # alpha; 0 and 255 only where that is certain
    subject: Plane  # how good a sample of the subject's color each cell is
    backdrop: Plane  # 255 where there is nothing else


def create_trimap(rgb: Plane, plate: Plane, backdrop: Backdrop, tolerance: float | None) -> Trimap:
    """Without `tolerance`, the backdrop's own noise sets the distance from `plate` at which the subject begins."""
    key = backdrop.key
    axes = key.excess_axes() if key.is_screen else np.zeros((2, 3), np.float32)
    distance, opacity = np.empty((2, *rgb.shape[:2]), np.uint8)
    _compare_with_plate(
        rgb.ravel(), plate.ravel(), axes, _MAX_SHADING if key.is_screen else 0.02, distance.ravel(), opacity.ravel()
    )

    noise = cv2.mean(resize(distance, get_size(backdrop.where)), backdrop.where)[0]
    min_distance = 4 + 3 * noise if backdrop.area else 12
    if tolerance is not None:
        min_distance = 1 + tolerance * _MAX_TOLERATED_DISTANCE
    is_subject = dilate_mask(threshold_mask(distance, min_distance), 2 if key.is_screen else 1)
    if key.is_screen:
        solid = erode_mask(threshold_mask(opacity, _MIN_OPAQUE_LEVEL) & is_subject, 1)
        core = erode_mask(threshold_mask(opacity, _MIN_CORE_LEVEL) & is_subject, 2)
    else:
        # Distance cannot tell a pale subject from a trace of a dark one, so the band reaches further in.
        opacity = stretch_levels(distance, min_distance / 255, (1.5 * min_distance + 8) / 255)
        solid = core = erode_mask(
            _fill_false_holes(threshold_mask(opacity, _MIN_CORE_LEVEL), distance, min_distance), 2
        )
    rough = (np.clip(opacity, 16, 239) & is_subject) | solid
    # Strands too thin to have a solid core are still weak samples of the subject's color.
    thin = (stretch_levels(opacity, 0.3 if key.is_screen else 0.6, 1) >> 7) & is_subject
    return Trimap(rough, cast(Plane, cv2.max(core, thin)), ~is_subject)


def _fill_false_holes(differs: Plane, distance: Plane, min_distance: float) -> Plane:
    """Fill the holes where eyes, teeth or cloth come near the backdrop's color. A true gap is an even patch of it."""
    count, labels = cv2.connectedComponents(~differs, connectivity=4)
    holes = np.asarray(labels, np.intp)
    fill = np.full(count, 255, np.uint8)
    fill[holes[dilate_mask(distance, 1) < min_distance / 2]] = 0
    return cast(Plane, differs | fill[holes])


@fast_jit
def _compare_with_plate(rgb: Plane, plate: Plane, axes: Floats, shade: float, distance: Plane, opacity: Plane) -> None:
    """Each cell's distance from the plate, and how much of the plate's excess of the key it lacks."""
    one, darkest, lightest = np.float32(1), np.float32(1 - shade), np.float32(1 + shade)
    along, across = (axes[0, 0], axes[0, 1], axes[0, 2]), (axes[1, 0], axes[1, 1], axes[1, 2])
    for cell in range(distance.size):
        seen, clean = _get_color(rgb, cell), _get_color(plate, cell)
        light = min(max(_dot(seen, clean) / (_dot(clean, clean) + one), darkest), lightest)
        gap = seen[0] - light * clean[0], seen[1] - light * clean[1], seen[2] - light * clean[2]
        distance[cell] = np.int32(min(np.sqrt(_dot(gap, gap)), np.float32(255)))
        excess = _dot(along, seen) - abs(_dot(across, seen))
        share = excess / max(_dot(along, clean) - abs(_dot(across, clean)), np.float32(0.05))
        opacity[cell] = np.int32(np.float32(255) * min(max(one - share, np.float32(0)), one))


_Color = tuple[np.float32, np.float32, np.float32]


@fast_jit
def _get_color(rgb: Plane, cell: int) -> _Color:
    return np.float32(rgb[3 * cell]), np.float32(rgb[3 * cell + 1]), np.float32(rgb[3 * cell + 2])


@fast_jit
def _dot(p: _Color, q: _Color) -> np.float32:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]
