"""The subject's and the background's colors near each point, and how best to tell them apart there."""

from typing import NamedTuple, cast

import cv2
import numpy as np

from mattestream_kernels.jit import fast_jit

from ..frame import JPEG, RGB, ColorSpace, Plane
from ..imaging import color
from .boxes import Box
from .grids import Floats, spread

# In levels of Y, U and V: the noise and fine texture that a small copy averages away.
_UNSEEN_DEVIATION = np.array([5.0, 3.0, 3.0])
_MOMENTS = 10  # a weight, three sums and six products


class LocalColors(NamedTuple):
    """Coarse grids that cover `box`, in the frame's own space."""

    box: Box
    means: Floats  # (H,W,6): the subject's color, then the background's
    # (H,W,5): three weights and an offset that turn a color into alpha, then the precision of that alpha
    classifier: Floats


def measure_colors(
    rgb: Plane, subject: Plane, background: Plane, box: Box, space: ColorSpace, cell: int
) -> LocalColors:
    """`rgb` is a small copy of `box`, and `subject` and `background` weigh its pixels as samples of each."""
    samples = cast(Plane, cv2.transform(rgb, color.get_affine_transform(RGB, space)))
    height, width = (max(1, side // cell) for side in subject.shape)
    moments = np.empty((height, width, 2 * _MOMENTS), np.float32)
    for start, weights in ((0, subject), (_MOMENTS, background)):
        _measure(samples, weights, moments, start)
    moments = spread(cast(Floats, cv2.blur(moments, (3, 3))))

    to_space = color.get_affine_transform(JPEG, space)[:, :3] * _UNSEEN_DEVIATION
    colors = LocalColors(box, *(np.empty((height, width, depth), np.float32) for depth in (6, 5)))
    _discriminate(moments, to_space @ to_space.T, colors.means, colors.classifier)
    return colors


@fast_jit
def _measure(samples: Plane, weights: Plane, moments: Floats, start: int) -> None:
    rows, columns = moments.shape[:2]
    down, across = weights.shape[0] / rows, weights.shape[1] / columns
    for row in range(rows):
        top, bottom = int(row * down + 0.5), int((row + 1) * down + 0.5)
        for column in range(columns):
            left, right = int(column * across + 0.5), int((column + 1) * across + 0.5)
            found = _moments_in(samples, weights, left, top, right, bottom)
            for index in range(_MOMENTS):
                moments[row, column, start + index] = found[index]


@fast_jit
def _moments_in(samples: Plane, weights: Plane, left: int, top: int, right: int, bottom: int) -> tuple[int, ...]:
    total = sum_a = sum_b = sum_c = aa = ab = ac = bb = bc = cc = 0
    for y in range(np.uint64(top), np.uint64(bottom)):
        for x in range(np.uint64(left), np.uint64(right)):
            weight = weights[y, x]
            if weight:
                a, b, c = samples[y, x, 0], samples[y, x, 1], samples[y, x, 2]
                wa, wb, wc = np.int64(weight) * a, np.int64(weight) * b, np.int64(weight) * c
                total, sum_a, sum_b, sum_c = total + weight, sum_a + wa, sum_b + wb, sum_c + wc
                aa, ab, ac, bb, bc, cc = aa + wa * a, ab + wa * b, ac + wa * c, bb + wb * b, bc + wb * c, cc + wc * c
    return total, sum_a, sum_b, sum_c, aa, ab, ac, bb, bc, cc


@fast_jit
def _discriminate(moments: Floats, unseen: Floats, means: Floats, classifier: Floats) -> None:
    """Fisher's linear discriminant: it discounts whatever varies within the subject or within the background."""
    for y in range(moments.shape[0]):
        for x in range(moments.shape[1]):
            aa, ab, ac, bb, bc, cc = unseen[0, 0], unseen[0, 1], unseen[0, 2], unseen[1, 1], unseen[1, 2], unseen[2, 2]
            has_both = True
            for side in range(2):
                at = side * _MOMENTS
                has_both &= moments[y, x, at] > 0
                share = 1 / max(moments[y, x, at], 1e-30)
                a, b, c = moments[y, x, at + 1] * share, moments[y, x, at + 2] * share, moments[y, x, at + 3] * share
                aa += moments[y, x, at + 4] * share - a * a
                ab += moments[y, x, at + 5] * share - a * b
                ac += moments[y, x, at + 6] * share - a * c
                bb += moments[y, x, at + 7] * share - b * b
                bc += moments[y, x, at + 8] * share - b * c
                cc += moments[y, x, at + 9] * share - c * c
                means[y, x, 3 * side], means[y, x, 3 * side + 1], means[y, x, 3 * side + 2] = a, b, c

            gap = (means[y, x, 0] - a, means[y, x, 1] - b, means[y, x, 2] - c)
            weights = _solve((aa, ab, ac), (ab, bb, bc), (ac, bc, cc), gap)
            precision = _dot(weights, gap) if has_both else 0.0
            scale = 1 / precision if precision > 1e-3 else 0.0
            for channel in range(3):
                classifier[y, x, channel] = weights[channel] * scale
            classifier[y, x, 3] = -_dot(weights, (a, b, c)) * scale
            classifier[y, x, 4] = precision


_Vector = tuple[float, float, float]


@fast_jit
def _solve(first: _Vector, second: _Vector, third: _Vector, target: _Vector) -> _Vector:
    """Cramer's rule, for a matrix with these columns."""
    normal = _cross(second, third)
    scale = 1 / _dot(first, normal)
    return (
        _dot(target, normal) * scale,
        _dot(target, _cross(third, first)) * scale,
        _dot(target, _cross(first, second)) * scale,
    )


@fast_jit
def _cross(p: _Vector, q: _Vector) -> _Vector:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


@fast_jit
def _dot(p: _Vector, q: _Vector) -> float:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]
