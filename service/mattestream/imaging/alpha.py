"""Analyzes an alpha plane: whether it cuts out a subject, and where that subject is."""

from typing import cast

import cv2
import numpy as np

from ..frame import Box, Plane

_GRID_SIZE = 128
_MIN_PADDED_COVERAGE = 0.55  # a smaller rectangle is taken for an object, such as a book
_MIN_RECTANGLE_FILL = 0.93  # of its bounding box, which allows rounded corners
_MIN_ELLIPSE_OVERLAP = 0.98
_MAX_INVISIBLE_LEVEL = 3


def cuts_out_subject(alpha: Plane) -> bool:
    """False for stray pixels, uniform translucency, rounded corners, a circular crop, padding and window shadows.

    Using any of those as the matte would keep the photo's real background.
    """
    grid = cast(Plane, cv2.resize(alpha, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_NEAREST_EXACT))
    visible = (grid > grid.max() // 2).view(np.uint8)
    area, (x, y, width, height) = np.count_nonzero(visible), cv2.boundingRect(visible)
    if area < _MIN_PADDED_COVERAGE * visible.size:
        return True
    if area >= _MIN_RECTANGLE_FILL * width * height:
        return False
    rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    inside = visible[y : y + height, x : x + width][np.hypot(rows, columns) < 0.97]
    return bool(
        min(width, height) < 0.95 * _GRID_SIZE or inside.mean() < _MIN_ELLIPSE_OVERLAP or not _is_symmetric(visible)
    )


def find_subject_box(alpha: Plane) -> Box | None:
    """Bounds the pixels above half the maximum, and the soft edge next to them. Faint noise elsewhere is excluded."""
    spans = []
    for maxima in (alpha.max(axis=0), alpha.max(axis=1)):
        solid = np.flatnonzero(maxima > max(int(maxima.max()) // 2, _MAX_INVISIBLE_LEVEL))
        if not solid.size:
            return None
        gaps = np.flatnonzero(maxima <= _MAX_INVISIBLE_LEVEL)
        start = int(gaps[gaps < solid[0]].max(initial=-1)) + 1
        spans.append((start, int(gaps[gaps > solid[-1]].min(initial=len(maxima))) - start))
    (x, width), (y, height) = spans
    return Box(x, y, width, height)


def _is_symmetric(visible: Plane) -> bool:
    return bool((visible == visible[::-1, ::-1]).mean() >= _MIN_ELLIPSE_OVERLAP - 0.01)
