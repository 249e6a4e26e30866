"""Brightens a network's input. The networks were trained on well-lit people, and lose them in the dark."""

from typing import cast

import cv2
import numpy as np

from ..frame import Plane

_MIN_PEAK_LEVEL = 170
_MAX_GAIN = 4.0


def normalize_exposure(rgb: Plane) -> Plane:
    """The gain is continuous in the input, so it adds no flicker."""
    samples = rgb[::8, ::8].ravel()
    rank = len(samples) * 199 // 200
    gain = min(_MIN_PEAK_LEVEL / max(int(np.partition(samples, rank)[rank]), 1), _MAX_GAIN)
    return cast(Plane, cv2.convertScaleAbs(rgb, alpha=gain)) if gain > 1 else rgb
