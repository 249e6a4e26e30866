"""`matte=chroma`: the subject is whatever differs from a plain backdrop."""

import numpy as np

from ...frame import Size
from ...imaging.frames import to_color_frame, to_rgb_array
from ...imaging.planes import get_size, resize
from ...models.store import ModelStore
from ...options import Options
from ...refinement.boxes import Box
from ...refinement.grids import fit_pixel_count
from ...refinement.local_colors import measure_colors
from ...refinement.motion import Motion, get_thumbnail_size, measure_motion
from ...refinement.smoothing import TemporalSmoother
from ...refinement.soft_band import (
    EdgeRefinementConfig,
    copy_color_planes,
    refine_edges,
    remove_fringe,
    restore_luma_detail,
)
from ..base import InputKind, Matte, MatteInput, MatteSource
from .backdrop import BackdropFinder
from .key import Key
from .key_tracking import KeyTracker
from .spill import remove_spill
from .trimap import create_trimap

_REFINEMENT = EdgeRefinementConfig(radius=0, variance_scale=2.0, black=0.03, white=0.94)
_COLOR_CELL_SIZE = 3


class Source(MatteSource):
    option_names = ("key_color", "key_tolerance", "spill_strength")

    def __init__(self, options: Options, models: ModelStore, kind: InputKind) -> None:
        super().__init__(options, models, kind)
        self._tracker = KeyTracker(Key(options.key_color) if options.key_color else None, kind)
        self._smoother = TemporalSmoother()
        self._motion: Motion | None = None

    async def compute_matte(self, request: MatteInput) -> Matte:
        frame = to_color_frame(request.get_host_frame())
        small = to_rgb_array(frame, _get_trimap_size(frame.size))
        thumbnail = resize(small, get_thumbnail_size(frame.size))
        finder, motion = BackdropFinder(thumbnail), None
        async with request.run_in_order("track"):
            previous_motion, self._motion = self._motion, None  # smoothing restarts after a frame with no backdrop
            backdrop = self._tracker.track_backdrop(finder)
            if backdrop and self.kind != "image":
                motion = self._motion = measure_motion(previous_motion, frame.size, thumbnail)
        if backdrop is None:  # with nothing to key, all of the real room would count as subject
            return Matte(np.zeros(frame.size[::-1], np.uint8), frame)

        trimap = create_trimap(
            small, resize(finder.estimate_clean_plate(backdrop), get_size(small)), backdrop, self.options.key_tolerance
        )
        whole, subject = Box.whole(frame.size), copy_color_planes(frame)
        colors = measure_colors(small, trimap.subject, trimap.backdrop, whole, frame.space, _COLOR_CELL_SIZE)
        alpha = np.ascontiguousarray(resize(trimap.rough, frame.size))
        refine_edges(subject, alpha, colors, _REFINEMENT)
        if frame.space.is_yuv:
            restore_luma_detail(subject, alpha, colors)
        if motion:
            async with request.run_in_order("smooth"):
                self._smoother.smooth_matte(alpha, motion)
        remove_fringe(subject, alpha, colors)
        if backdrop.key.is_screen:
            strength = self.options.spill_strength
            remove_spill(subject, backdrop.key, 1 if strength is None else strength)
        return Matte(alpha, subject)


def _get_trimap_size(size: Size) -> Size:
    """Cells of 4x4 pixels, in which a single hair still shows. Smaller for a small frame, larger for a huge one."""
    return fit_pixel_count(size, min(max(size[0] * size[1] / 16, 160 * 90), 1_000_000))
