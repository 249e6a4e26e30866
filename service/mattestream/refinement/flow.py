"""Dense optical flow between small gray frames."""

from functools import lru_cache
from typing import cast

import cv2
import numpy as np

from ..frame import Plane, Size
from ..imaging.planes import get_size
from .grids import Floats, fit_pixel_count

_PIXEL_COUNT = 320 * 180
_MIN_SIDE = 48  # OpenCV's pyramid rejects smaller frames


class FlowEstimator:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._estimator.setFinestScale(1)

    @staticmethod
    def get_size(frame_size: Size) -> Size:
        width, height = fit_pixel_count(frame_size, _PIXEL_COUNT)
        return max(width, _MIN_SIDE), max(height, _MIN_SIDE)

    def compute_flow(self, current: Plane, earlier: Plane) -> Floats:
        """(H,W,2): for each pixel of `current`, the offset to its position in `earlier`."""
        return cast(Floats, self._estimator.calc(current, earlier, cast(Floats, None)))


def warp_plane(earlier: Plane, flow: Floats) -> Plane:
    """`earlier` may be larger than `flow`."""
    size = get_size(earlier)
    if size != flow.shape[1::-1]:
        flow = cast(Floats, cv2.resize(cv2.transform(flow, np.diag(np.divide(size, flow.shape[1::-1]))), size))
    positions = flow + _get_pixel_positions(size)
    return cast(
        Plane, cv2.remap(earlier, positions, cast(Floats, None), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    )


@lru_cache(8)
def _get_pixel_positions(size: Size) -> Floats:
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
