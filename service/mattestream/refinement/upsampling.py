"""Turns predictions on crops of a frame into a matte at full resolution, with the subject's own edge colors."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, cast

import cv2
import numpy as np

from ..frame import Frame, Plane
from ..imaging.planes import resize
from .boxes import Box
from .grids import stretch_levels, threshold_mask
from .local_colors import LocalColors, measure_colors
from .motion import Motion
from .smoothing import TemporalSmoother
from .soft_band import EdgeRefinementConfig, copy_color_planes, refine_edges, remove_fringe

PROBABILITY_RANGE = 0.25, 0.85  # of a segmenter's output, which becomes the edge
PROBABILITY_REFINEMENT = EdgeRefinementConfig(radius=2.0, variance_scale=2.0, black=0.07, white=0.92)
ALPHA_REFINEMENT = EdgeRefinementConfig(radius=0, variance_scale=0.5, black=0.04, white=0.96)
_COLOR_CELL_COUNT = 64  # along the side of a square prediction
_MIN_CERTAIN_LEVEL = 235


class Prediction(NamedTuple):
    """At the network's size, on the host."""

    rgb: Plane
    alpha: Plane
    refinement: EdgeRefinementConfig


class MatteUpsampler:
    """Serves one session."""

    def __init__(self) -> None:
        self._smoother = TemporalSmoother()

    async def upsample_predictions(
        self,
        frame: Frame,
        predictions: Mapping[Box, Prediction],
        motion: Motion | None,
        in_order: AbstractAsyncContextManager[None],
    ) -> tuple[Plane, Frame]:
        """The alpha and the subject. The crops are disjoint. Without `motion`, there is no temporal smoothing."""
        subject, alpha = copy_color_planes(frame), np.zeros(frame.size[::-1], np.uint8)
        colors = [_upsample_prediction(subject, alpha, *item) for item in predictions.items()]
        if motion:
            async with in_order:
                self._smoother.smooth_matte(alpha, motion)
        for crop_colors in colors:
            remove_fringe(subject, alpha, crop_colors)
        return alpha, subject


def _upsample_prediction(frame: Frame, alpha: Plane, crop: Box, prediction: Prediction) -> LocalColors:
    """Enlarge a prediction into its crop of `alpha`, guided by the frame."""
    coarse, refinement = prediction.alpha, prediction.refinement
    if refinement.radius:
        # Intermediate segmentation values are probabilities, not alpha. An even band replaces them.
        coarse = cast(Plane, cv2.GaussianBlur(stretch_levels(coarse, *PROBABILITY_RANGE), (0, 0), refinement.radius))
    subject, background = (threshold_mask(side, _MIN_CERTAIN_LEVEL) for side in (coarse, ~coarse))
    cell_size = max(1, round(coarse.size**0.5 / _COLOR_CELL_COUNT))
    colors = measure_colors(prediction.rgb, subject, background, crop, frame.space, cell_size)

    x, y, width, height = crop.pixels
    alpha[y : y + height, x : x + width] = resize(stretch_levels(coarse, 0.01, 0.99), (width, height))
    refine_edges(frame, alpha, colors, refinement)
    return colors
