"""Geometry and levels on bare uint8 arrays, (H,W) or (H,W,C)."""

from typing import cast

import cv2

from ..frame import Plane, Size


def get_size(plane: Plane) -> Size:
    return plane.shape[1], plane.shape[0]


def get_chroma_size(size: Size) -> Size:
    """The size of a 4:2:0 chroma plane."""
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def pad_to_even(plane: Plane) -> Plane:
    """Repeat the last row and column where the count is odd."""
    width, height = get_size(plane)
    if not (width | height) & 1:
        return plane
    return cast(Plane, cv2.copyMakeBorder(plane, 0, height & 1, 0, width & 1, cv2.BORDER_REPLICATE))


def halve_plane(plane: Plane) -> Plane:
    """The mean of each 2x2 block."""
    size = get_chroma_size(get_size(plane))
    return cast(Plane, cv2.resize(pad_to_even(plane), size, interpolation=cv2.INTER_AREA))


def double_plane(plane: Plane, size: Size) -> Plane:
    """The bilinear inverse of `halve_plane`, for an original of `size`."""
    doubled = cv2.resize(plane, (2 * plane.shape[1], 2 * plane.shape[0]), interpolation=cv2.INTER_LINEAR_EXACT)
    return cast(Plane, doubled)[: size[1], : size[0]]


def apply_gain(plane: Plane, gain: float, offset: float) -> Plane:
    """`plane * gain + offset`, rounded and clipped."""
    return cast(Plane, cv2.addWeighted(plane, float(gain), plane, 0, float(offset)))


def resize(plane: Plane, size: Size) -> Plane:
    """Bilinear, after halving as often as it takes for no pixel to be skipped."""
    while True:
        width, height = get_size(plane)
        step = (width // 2 if width >= 2 * size[0] else width, height // 2 if height >= 2 * size[1] else height)
        if step == (width, height):
            return plane if step == size else cast(Plane, cv2.resize(plane, size))
        plane = (
            halve_plane(plane)
            if (2 * step[0], 2 * step[1]) == (width, height)
            else cast(Plane, cv2.resize(plane, step))
        )


def apply_gaussian_blur(plane: Plane, sigma: float) -> Plane:
    """A Gaussian blur. A wide one runs on a smaller copy, so the cost does not grow with `sigma`."""
    sizes = []
    while sigma >= 4:
        sizes.append(get_size(plane))
        plane, sigma = halve_plane(plane), sigma / 2
    plane = cast(Plane, cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE))
    for size in reversed(sizes):
        plane = double_plane(plane, size)
    return plane


def premultiply(rgb: Plane, alpha: Plane) -> Plane:
    return cast(Plane, cv2.multiply(rgb, cv2.merge([alpha] * 3), scale=1 / 255))


def unpremultiply(plane: Plane, alpha: Plane) -> Plane:
    """The inverse of `premultiply`, for a gray or RGB plane."""
    return cast(Plane, cv2.divide(plane, alpha if plane.ndim == 2 else cv2.merge([alpha] * 3), scale=255))


def orient_plane(plane: Plane, orientation: int) -> Plane:
    """Apply an EXIF orientation (1-8) to a stored plane."""
    if orientation > 4:
        plane = cast(Plane, cv2.transpose(plane))
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return plane if flip is None else cast(Plane, cv2.flip(plane, flip))
