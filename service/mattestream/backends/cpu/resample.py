"""Resamples with premultiplied alpha, so that the colors of transparent pixels do not bleed into edges."""

from typing import Any

import cv2

from ...frame import Frame, Plane, Size
from ...imaging.frames import get_plane_mattes, map_planes
from ...imaging.planes import get_chroma_size, halve_plane, resize

_WIDE_GAIN = 32  # 16-bit samples are scaled by this, which leaves headroom for bicubic overshoot


def resample_frame(frame: Frame, size: Size) -> Frame:
    is_enlarging = size[0] > frame.size[0] and size[1] > frame.size[1]

    def resample_plane(plane: Any, is_chroma: bool) -> Any:
        if is_chroma and (size[0] | size[1]) & 1:  # the last chroma sample covers only one pixel
            return halve_plane(resample_plane(plane, False))
        target = get_chroma_size(size) if is_chroma else size
        return cv2.resize(plane, target, interpolation=cv2.INTER_CUBIC) if is_enlarging else resize(plane, target)

    if frame.alpha is None:
        return map_planes(frame, resample_plane)
    # In 8 bits, overshoot would saturate alpha but not the colors, and leave a bright rim.
    gain, depth = (_WIDE_GAIN, cv2.CV_16U) if is_enlarging else (1, cv2.CV_8U)
    mattes = get_plane_mattes(frame, frame.alpha)
    weights = [
        resample_plane(matte.astype("uint16") * gain if is_enlarging else matte, index > 0)
        for index, matte in enumerate(mattes[:2])
    ]
    planes: list[Any] = []
    for index, (plane, matte) in enumerate(zip(frame.planes, mattes, strict=True)):
        premultiplied = cv2.multiply(plane, _match_channels(matte, plane), scale=gain / 255, dtype=depth)
        weight = _match_channels(weights[index > 0], plane)
        planes.append(cv2.divide(resample_plane(premultiplied, index > 0), weight, scale=255, dtype=cv2.CV_8U))
    alpha: Any = cv2.convertScaleAbs(weights[0], alpha=1 / gain) if is_enlarging else weights[0]
    return Frame(tuple(planes), frame.space, alpha)


def _match_channels(matte: Plane, plane: Plane) -> Any:
    return matte if plane.ndim == 2 else cv2.cvtColor(matte, cv2.COLOR_GRAY2RGB)
