"""HDR and wide-gamut images to SDR in BT.709 primaries. Codes are those of ITU-T H.273."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from mattestream_kernels.jit import fast_jit

from ..frame import Plane

_PQ, _HLG = 16, 18
_TO_BT709 = {
    9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),  # BT.2020
    12: ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983)),  # Display P3
}
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.75  # light below this share of reference white is kept as it is; the rest is rolled off
_STEPS = 4096
_BRIGHTEST = 50.0


def needs_mapping(primaries: int, transfer: int) -> bool:
    return transfer in (_PQ, _HLG) or primaries in _TO_BT709


def to_sdr(rgb: NDArray[np.uint16], primaries: int, transfer: int) -> Plane:
    """`rgb` is (H,W,3) at 16 bits."""
    out = np.empty(rgb.shape, np.uint8)
    matrix = np.array(_TO_BT709.get(primaries, np.eye(3)), np.float32)
    to_light, to_level = _get_tables(transfer)
    _map(np.ascontiguousarray(rgb).reshape(-1), to_light, matrix, to_level, out.reshape(-1))
    return out


@cache
def _get_tables(transfer: int) -> tuple[NDArray[np.float32], Plane]:
    signal = np.linspace(0, 1, _STEPS)
    shown = np.linspace(0, 1, _STEPS) ** 2 * _BRIGHTEST  # indexed by square root, for fine steps in the shadows
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        light = nits / _REFERENCE_WHITE_NITS
    elif transfer == _HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1000 * scene**1.2 / _REFERENCE_WHITE_NITS
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if transfer in (_PQ, _HLG):
        excess = np.maximum(shown - _KNEE, 0)
        shown = np.minimum(shown, _KNEE) + (1 - _KNEE) * excess / (excess + 1 - _KNEE)
    level = np.where(shown <= 0.0031308, shown * 12.92, 1.055 * np.minimum(shown, 1) ** (1 / 2.4) - 0.055)
    return light.astype(np.float32), np.rint(level * 255).astype(np.uint8)


@fast_jit
def _map(
    rgb: NDArray[np.uint16], to_light: NDArray[np.float32], matrix: NDArray[np.float32], to_level: Plane, out: Plane
) -> None:
    scale, top = np.float32((_STEPS - 1) ** 2 / _BRIGHTEST), np.float32(_BRIGHTEST)
    for pixel in range(len(rgb) // 3):
        at = pixel * 3
        red, green, blue = to_light[rgb[at] >> 4], to_light[rgb[at + 1] >> 4], to_light[rgb[at + 2] >> 4]
        for channel in range(3):
            light = matrix[channel, 0] * red + matrix[channel, 1] * green + matrix[channel, 2] * blue
            out[at + channel] = to_level[
                np.uint32(np.sqrt(min(max(light, np.float32(0)), top) * scale) + np.float32(0.5))
            ]
