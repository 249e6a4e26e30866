"""Decodes mask files, and decides which sample value means "subject"."""

import threading
from typing import NamedTuple, cast

import cv2
import numpy as np

from ...frame import Plane
from ...imaging.alpha import cuts_out_subject
from ...imaging.frames import get_luma
from ...imaging.planes import apply_gain
from ..limits import DecodeLimits
from ..mask import Mask
from .decoded import DecodedImage
from .formats import read_image

_MIN_BACKGROUND_FRACTION = 0.02
_MAX_PERIMETER_PER_AREA = 0.5  # a square of 8x8 pixels
_MAX_SQUARED_PERIMETER_PER_AREA = 2000  # about 100 discs, at any resolution


class DecodedMask(NamedTuple):
    mask: Mask  # scaled so that `full_scale` is 255
    full_scale: int = 255
    is_inferred: bool = False  # `full_scale` comes from the values, not from the file format
    is_ambiguous: bool = False  # the values could be class labels, or the noise of an empty 8-bit mask


class MaskReader:
    """Reads one stream's masks on one scale.

    When the subject leaves, an 8-bit mask may hold only 0 and 1, and must not be read as labels. So the scale never
    decreases: it is the largest that any mask so far has required.
    """

    def __init__(self, limits: DecodeLimits) -> None:
        self._limits = limits
        self._full_scale = 0  # unknown
        self._lock = threading.Lock()

    def decode_file(self, data: bytes) -> DecodedMask:
        """The expensive step. It has no state, so calls may overlap in any order."""
        return self.convert_image(read_image(data, self._limits, "gray"))

    def convert_image(self, image: DecodedImage) -> DecodedMask:
        frame = image.to_upright_frame()
        is_rotated = image.orientation != 1
        if frame.alpha is not None and cuts_out_subject(frame.alpha):
            return DecodedMask(Mask(frame.alpha, is_rotated))
        plane, full_scale, is_ambiguous = get_luma(frame), image.inferred_scale, False
        if image.is_exact and _is_binary(frame.planes[0]):
            full_scale, is_ambiguous = 1, not _has_coherent_regions(plane)
            plane = plane * np.uint8(255)
        if frame.alpha is not None:
            plane = cast(Plane, cv2.multiply(plane, frame.alpha, scale=1 / 255))
        return DecodedMask(Mask(plane, is_rotated), full_scale or 255, full_scale is not None, is_ambiguous)

    def resolve_scale(self, decoded: DecodedMask) -> Mask:
        """The cheap step. Call it in frame order."""
        with self._lock:
            if not decoded.is_ambiguous:
                self._full_scale = max(self._full_scale, decoded.full_scale)
            full_scale = self._full_scale
        if not decoded.is_inferred or decoded.full_scale == full_scale:
            return decoded.mask
        gain = decoded.full_scale / full_scale if full_scale else 0
        return Mask(apply_gain(decoded.mask.plane, gain, 0), decoded.mask.is_rotated)


def decode_mask(data: bytes, limits: DecodeLimits) -> Mask:
    """Decodes a mask that is not part of a stream."""
    reader = MaskReader(limits)
    return reader.resolve_scale(reader.decode_file(data))


def _is_binary(plane: Plane) -> bool:
    """Whether no value exceeds 1. The middle row nearly always decides it."""
    return not plane[len(plane) // 2].tobytes().strip(b"\0\1") and bool(plane.max() <= 1)


def _has_coherent_regions(labels: Plane) -> bool:
    """Whether the zeros and ones form a few regions with a short boundary, as opposed to a constant or noise."""
    smoothed = cv2.medianBlur(labels, 3)
    one_count = np.count_nonzero(smoothed)
    zero_count = smoothed.size - one_count
    if one_count == 0 or zero_count < _MIN_BACKGROUND_FRACTION * smoothed.size:
        return False
    perimeter = np.count_nonzero(smoothed[1:] != smoothed[:-1]) + np.count_nonzero(smoothed[:, 1:] != smoothed[:, :-1])
    area = min(one_count, zero_count)
    return bool(perimeter <= _MAX_PERIMETER_PER_AREA * area and perimeter**2 <= _MAX_SQUARED_PERIMETER_PER_AREA * area)
