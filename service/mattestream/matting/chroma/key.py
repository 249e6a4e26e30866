"""A backdrop's color, and which other colors count as that color."""

import cmath
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mattestream_kernels.jit import fast_jit

from ...frame import JPEG, RGB, Plane
from ...imaging import color
from ...refinement.grids import Floats

NOT_FAR, CLOSE = 1, 2
_SLACKS = 2.4, 1  # for each of those

_U, _V = map(tuple, color.get_affine_transform(RGB, JPEG)[1:, :3].astype(np.float32))
_CHROMA = [complex(u, v) for u, v in zip(_U, _V, strict=True)]  # from RGB to U + iV, whose angle is the hue
_DARK = np.float32(12)  # added to brightness, it keeps noise in the dark from passing for color


@dataclass(frozen=True)
class Key:
    rgb: tuple[float, ...]

    @property
    def tint(self) -> complex:
        """Chroma over brightness, so it stays the same under more or less light."""
        return self._chroma / self._brightness

    @cached_property
    def is_screen(self) -> bool:
        """Whether hue alone tells it from a person. If not, as with white, gray or orange, brightness must help."""
        return abs(self.tint) > 0.2 and abs(self._chroma) > 12 and self._hue_from(_SKIN) > math.radians(38)

    @cached_property
    def is_green_or_blue(self) -> bool:
        return self.is_screen and min(map(self._hue_from, _GREEN_AND_BLUE)) < math.radians(35)

    def excess_axes(self) -> NDArray[np.float32]:
        """Two rows of RGB weights, `along` and `across`. A color holds `along - abs(across)` of the key.

        That is 1 for the key, 0 for gray, and below 0 outside a wedge of hues that stops short of skin.
        """
        half_angle = min(math.radians(60), self._hue_from(_SKIN) - math.radians(15))
        relative = np.array(_CHROMA) / self._chroma
        return np.array([relative.real, relative.imag / math.tan(half_angle)], np.float32)

    def likeness(self, rgb: Plane) -> Plane:
        """`CLOSE`, `NOT_FAR` or 0 for each pixel: whether it could be this backdrop in another light."""
        ratio, reach, bright = 1.8 if self.is_screen else 1.22, 0.25 * abs(self.tint) + 0.025, self._brightness
        bounds = [(slack * reach, bright / ratio**slack, bright * ratio**slack) for slack in _SLACKS]
        likeness = np.empty(rgb.shape[:2], np.uint8)
        _compare(rgb.ravel(), self.tint.real, self.tint.imag, np.array(bounds, np.float32), likeness.ravel())
        return likeness

    def could_mean(self, seen: "Key") -> bool:
        """Whether someone who typed this color could mean that one. Real backdrops are duller than their names."""
        if abs(self.tint) > 0.2:
            return abs(seen.tint) > 0.12 and self._hue_from(seen) < math.radians(65 if seen.is_screen else 25)
        return abs(seen.tint - self.tint) < 0.15 and abs(sum(seen.rgb) - sum(self.rgb)) < 3 * 90

    @cached_property
    def _chroma(self) -> complex:
        return sum(weight * level for weight, level in zip(_CHROMA, self.rgb, strict=True))

    @property
    def _brightness(self) -> float:
        return sum(self.rgb) / 3 + float(_DARK)

    def _hue_from(self, other: "Key") -> float:
        return abs(cmath.phase(self._chroma * other._chroma.conjugate()))


_SKIN = Key((200, 145, 115))
_GREEN_AND_BLUE = Key((0, 255, 0)), Key((0, 60, 255))


@fast_jit
def _compare(rgb: Plane, tint_u: float, tint_v: float, bounds: Floats, likeness: Plane) -> None:
    (loose, loose_darkest, loose_lightest), (strict, strict_darkest, strict_lightest) = bounds
    for pixel in range(likeness.size):
        r, g, b = np.float32(rgb[3 * pixel]), np.float32(rgb[3 * pixel + 1]), np.float32(rgb[3 * pixel + 2])
        brightness = (r + g + b) / np.float32(3) + _DARK
        u = (r * _U[0] + g * _U[1] + b * _U[2]) / brightness - np.float32(tint_u)
        v = (r * _V[0] + g * _V[1] + b * _V[2]) / brightness - np.float32(tint_v)
        gap = u * u + v * v
        not_far = (gap < loose * loose) & (brightness > loose_darkest) & (brightness < loose_lightest)
        close = (gap < strict * strict) & (brightness > strict_darkest) & (brightness < strict_lightest)
        likeness[pixel] = CLOSE if close else NOT_FAR if not_far else 0
