"""The full-resolution work on edges. It changes only the pixels whose alpha is neither 0 nor 255.

Everything here works in place, on dense arrays that the caller owns; see `copy_color_planes`.
"""

from typing import NamedTuple, cast

import cv2
import numpy as np

from mattestream_kernels.jit import RUN_LENGTH, fast_jit, runs

from ..frame import Frame, Plane
from ..imaging.frames import get_plane_mattes
from ..imaging.planes import double_plane
from .grids import Cells, Floats
from .local_colors import LocalColors

# How far the local estimate of the background is off, relative to that of the subject, as a ratio of variances.
_BACKGROUND_VARIANCE_RATIO = np.float32(0.3)
_DETAIL_SIGMA = 1.5
_LUMA_VARIANCE = np.float32(50**2)  # a contrast much below its root is texture, not an edge
_ONE, _LEVEL = np.float32(1), np.float32(1 / 255)

_CellPair = tuple[np.uint64, np.uint64, np.float32]  # two adjacent cells, and the share of the second


class EdgeRefinementConfig(NamedTuple):
    """How far the frame may overrule a rough matte."""

    radius: float  # how far the outline may move, in the rough matte's pixels
    variance_scale: float  # the rough matte's variance, as a multiple of alpha * (1 - alpha)
    black: float  # results up to here are background
    white: float  # results from here on are subject


def copy_color_planes(frame: Frame) -> Frame:
    return Frame(tuple(plane.copy() for plane in frame.planes), frame.space)


def refine_edges(frame: Frame, alpha: Plane, colors: LocalColors, refinement: EdgeRefinementConfig) -> None:
    """Weigh each soft pixel's rough alpha against the alpha that its color implies."""
    main, *chroma = frame.planes
    channels = (main, *(double_plane(plane, frame.size) for plane in chroma)) if chroma else cv2.split(main)
    first, second, third = (np.ascontiguousarray(channel, np.uint8) for channel in channels)
    terms, box = np.array(refinement[1:], np.float32), colors.box.pixels
    _refine_runs(first, second, third, alpha, terms, *_allocate_scratch(box, colors.classifier))


def restore_luma_detail(frame: Frame, alpha: Plane, colors: LocalColors) -> None:
    """Subsampled chroma blurs an alpha that is keyed on hue. This adds the fine detail that only luma has."""
    luma = np.ascontiguousarray(frame.planes[0])
    blurred_luma, blurred_alpha = (
        cast(Plane, cv2.GaussianBlur(plane, (7, 7), _DETAIL_SIGMA)) for plane in (luma, alpha)
    )
    contrast = colors.means[..., :1] - colors.means[..., 3:4]
    _add_detail(luma, blurred_luma, alpha, blurred_alpha, *_allocate_scratch(colors.box.pixels, contrast))


def remove_fringe(frame: Frame, alpha: Plane, colors: LocalColors) -> None:
    """Give each soft pixel the subject's own color in place of its mix with the old background."""
    x, y, width, height = colors.box.pixels
    half_box = x // 2, y // 2, (width + 1) // 2, (height + 1) // 2
    for index, (plane, plane_alpha) in enumerate(zip(frame.planes, get_plane_mattes(frame, alpha), strict=True)):
        means = np.ascontiguousarray(colors.means[..., index::3]) if frame.space.is_yuv else colors.means
        box = half_box if index else colors.box.pixels
        _unmix_runs(plane.reshape(len(plane), -1), plane_alpha, *_allocate_scratch(box, means))


def _allocate_scratch(box: tuple[int, int, int, int], grid: Floats) -> tuple[Cells, Floats, Floats, Cells, Cells]:
    """The box and its grid, then scratch arrays: each run's upsampled grid, its source row, and a list of runs."""
    count = -(-box[2] // RUN_LENGTH)
    upsampled_rows, soft = np.full((2, count), -1, np.intp)
    return np.array(box), grid, np.empty((count, 2, grid.shape[2], RUN_LENGTH), np.float32), upsampled_rows, soft


@fast_jit
def _refine_runs(
    first: Plane,
    second: Plane,
    third: Plane,
    alpha: Plane,
    terms: Floats,
    box: Cells,
    grid: Floats,
    upsampled: Floats,
    upsampled_rows: Cells,
    soft: Cells,
) -> None:
    left, top, width, height = box
    variance_scale, black, white = terms
    stretch = np.float32(255) / (white - black)
    for y in range(top, top + height):
        rows = _locate_cells(y - top, np.float32(len(grid) / height), len(grid))
        for run in soft[: _list_soft_runs(alpha[y, left : left + width], soft)]:
            start = left + run * RUN_LENGTH
            levels = alpha[y, start : min(start + RUN_LENGTH, left + width)]
            _upsample_run(grid, rows, width, run, upsampled, upsampled_rows)
            a, b, c, near, row_weight = first[y, start:], second[y, start:], third[y, start:], upsampled[run], rows[2]
            for x in range(len(levels)):
                implied = (
                    _interpolate_rows(near, row_weight, 0, x) * np.float32(a[x])
                    + _interpolate_rows(near, row_weight, 1, x) * np.float32(b[x])
                    + _interpolate_rows(near, row_weight, 2, x) * np.float32(c[x])
                    + _interpolate_rows(near, row_weight, 3, x)
                )
                rough = np.float32(levels[x]) * _LEVEL
                precision_ratio = variance_scale * rough * (_ONE - rough) * _interpolate_rows(near, row_weight, 4, x)
                refined = _to_level(((rough + precision_ratio * implied) / (_ONE + precision_ratio) - black) * stretch)
                levels[x] = refined if _is_soft(levels[x]) else levels[x]


@fast_jit
def _add_detail(
    luma: Plane,
    blurred_luma: Plane,
    alpha: Plane,
    blurred_alpha: Plane,
    box: Cells,
    contrasts: Floats,
    upsampled: Floats,
    upsampled_rows: Cells,
    soft: Cells,
) -> None:
    left, top, width, height = box
    for y in range(top, top + height):
        rows = _locate_cells(y - top, np.float32(len(contrasts) / height), len(contrasts))
        for run in soft[: _list_soft_runs(alpha[y, left : left + width], soft)]:
            start = left + run * RUN_LENGTH
            levels = alpha[y, start : min(start + RUN_LENGTH, left + width)]
            _upsample_run(contrasts, rows, width, run, upsampled, upsampled_rows)
            samples, means, mean_levels, near = (
                luma[y, start:],
                blurred_luma[y, start:],
                blurred_alpha[y, start:],
                upsampled[run],
            )
            for x in range(len(levels)):
                contrast, level = _interpolate_rows(near, rows[2], 0, x), np.float32(levels[x])
                explained = contrast * (level - np.float32(mean_levels[x])) * _LEVEL
                residual = np.float32(samples[x]) - np.float32(means[x]) - explained
                softness = np.float32(2) * np.sqrt(level * (np.float32(255) - level))  # 0 leaves 0 and 255 as they are
                levels[x] = _to_level(level + softness * residual * contrast / (contrast * contrast + _LUMA_VARIANCE))


@fast_jit
def _unmix_runs(
    plane: Plane, alpha: Plane, box: Cells, means: Floats, upsampled: Floats, upsampled_rows: Cells, soft: Cells
) -> None:
    """`plane` has its channels side by side, and `means` has the subject's for each, then the background's."""
    left, top, width, height = box
    channels = means.shape[2] // 2
    for y in range(top, top + height):
        rows = _locate_cells(y - top, np.float32(len(means) / height), len(means))
        for run in soft[: _list_soft_runs(alpha[y, left : left + width], soft)]:
            start = left + run * RUN_LENGTH
            levels = alpha[y, start : min(start + RUN_LENGTH, left + width)]
            _upsample_run(means, rows, width, run, upsampled, upsampled_rows)
            samples, near, row_weight = plane[y, start * channels :], upsampled[run], rows[2]
            if channels == 1:
                for x in range(len(levels)):
                    samples[x] = _unmix_sample(
                        samples[x],
                        levels[x],
                        _interpolate_rows(near, row_weight, 0, x),
                        _interpolate_rows(near, row_weight, 1, x),
                    )
                continue
            for x in range(len(levels)):
                for channel in range(3):
                    foreground, background = (
                        _interpolate_rows(near, row_weight, channel, x),
                        _interpolate_rows(near, row_weight, channel + 3, x),
                    )
                    samples[3 * x + channel] = _unmix_sample(
                        samples[3 * x + channel], levels[x], foreground, background
                    )


@fast_jit
def _unmix_sample(sample: np.uint8, alpha: np.uint8, foreground: np.float32, background: np.float32) -> np.uint8:
    share = np.float32(alpha) * _LEVEL
    rest = _ONE - share
    # What the two local colors leave unexplained goes to the subject as far as it is likely to be its own.
    gain = share / (share * share + _BACKGROUND_VARIANCE_RATIO * rest * rest)
    unmixed = np.uint8(_to_level(foreground + gain * (np.float32(sample) - share * foreground - rest * background)))
    return unmixed if _is_soft(alpha) else sample


@fast_jit
def _list_soft_runs(row: Plane, found: Cells) -> int:
    count, whole_runs = 0, len(row) // RUN_LENGTH
    for run in range(whole_runs):
        if not (runs.holds_only(row, run * RUN_LENGTH, 0) | runs.holds_only(row, run * RUN_LENGTH, 255)):
            found[count], count = run, count + 1
    if whole_runs < len(found):
        found[count], count = whole_runs, count + 1
    return count


@fast_jit
def _is_soft(level: np.uint8) -> bool:
    return bool(np.uint8(level + 1) > 1)  # adding 1 wraps 255 and 0 to 0 and 1


@fast_jit
def _upsample_run(
    grid: Floats, rows: _CellPair, width: int, run: int, upsampled: Floats, upsampled_rows: Cells
) -> None:
    """Two rows of the grid, at each pixel of a run. They serve all the pixels' rows that lie between them."""
    above, below, _ = rows
    if upsampled_rows[run] == above:
        return
    upsampled_rows[run], across = above, np.float32(grid.shape[1] / width)
    for x in range(min(RUN_LENGTH, width - run * RUN_LENGTH)):
        before, after, share = _locate_cells(run * RUN_LENGTH + x, across, grid.shape[1])
        for channel in range(grid.shape[2]):
            upsampled[run, 0, channel, x] = _interpolate(
                grid[above, before, channel], grid[above, after, channel], share
            )
            upsampled[run, 1, channel, x] = _interpolate(
                grid[below, before, channel], grid[below, after, channel], share
            )


@fast_jit
def _interpolate_rows(upsampled: Floats, row_weight: np.float32, channel: int, x: int) -> np.float32:
    return _interpolate(upsampled[0, channel, x], upsampled[1, channel, x], row_weight)


@fast_jit
def _locate_cells(pixel: int, cells_per_pixel: np.float32, cells: int) -> _CellPair:
    """The cells are unsigned, so that Numba adds no test for negative indexes."""
    position = max((np.float32(pixel) + np.float32(0.5)) * cells_per_pixel - np.float32(0.5), np.float32(0))
    cell = int(position)
    return np.uint64(cell), np.uint64(min(cell + 1, cells - 1)), position - np.float32(cell)


@fast_jit
def _interpolate(first: np.float32, second: np.float32, share: np.float32) -> np.float32:
    return first + (second - first) * share


@fast_jit
def _to_level(value: np.float32) -> np.int32:
    return np.int32(min(max(value + np.float32(0.5), np.float32(0)), np.float32(255)))
