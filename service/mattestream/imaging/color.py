"""What sample values mean: YUV matrices, ranges and ICC profiles."""

import io
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from ..frame import ColorSpace, Matrix, Plane
from .planes import apply_gain

_RED_AND_BLUE_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}


def get_untagged_space(width: int, height: int) -> ColorSpace:
    """How players read video that has no tags."""
    return ColorSpace("bt709" if width >= 1280 or height > 576 else "bt601", full_range=False)


def get_affine_transform(source: ColorSpace, target: ColorSpace) -> NDArray[np.float64]:
    """The 3x4 affine map between two spaces' sample values, profiles aside."""
    return _compute_transform(source.matrix, source.full_range, target.matrix, target.full_range)


@cache
def _compute_transform(source: Matrix, source_full: bool, target: Matrix, target_full: bool) -> NDArray[np.float64]:
    return (_get_matrix_from_rgb(target, target_full) @ np.linalg.inv(_get_matrix_from_rgb(source, source_full)))[:3]


def _get_matrix_from_rgb(matrix: Matrix, full_range: bool) -> NDArray[np.float64]:
    affine = np.eye(4)
    if matrix in _RED_AND_BLUE_WEIGHTS:
        red, blue = _RED_AND_BLUE_WEIGHTS[matrix]
        luma = np.array([red, 1 - red - blue, blue])
        luma_span, chroma_span = (1, 1) if full_range else (219 / 255, 224 / 255)
        affine[0] = (*luma * luma_span, 0 if full_range else 16)
        affine[1] = (*((0, 0, 1) - luma) / (2 - 2 * blue) * chroma_span, 128)
        affine[2] = (*((1, 0, 0) - luma) / (2 - 2 * red) * chroma_span, 128)
    return affine


def change_range(plane: Plane, source: ColorSpace, target: ColorSpace, index: int = 0) -> Plane:
    """Plane `index` of a YUV frame, from one range to another of the same matrix."""
    if source.full_range == target.full_range:
        return plane
    affine = get_affine_transform(source, target)
    return apply_gain(plane, affine[index, index], affine[index, 3])


def change_profile(rgb: Plane, source: bytes | None, target: bytes | None) -> Plane:
    return np.asarray(_get_profile_transform(source, target, "RGB").apply(Image.fromarray(rgb)))


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """A gray or CMYK image as RGB. Like a browser, this ignores a profile that does not match the mode."""
    try:
        return _get_profile_transform(profile, None, image.mode).apply(image) if profile else image.convert("RGB")
    except (OSError, ImageCms.PyCMSError):
        return image.convert("RGB")


@lru_cache(16)
def normalize_profile(profile: bytes | None) -> bytes | None:
    """`profile`, unless it is sRGB under another name or cannot describe RGB in both directions."""
    if not profile:
        return None
    probes = np.array([[(red, green, blue) for red in (0, 70, 220) for green in (0, 70, 220) for blue in (0, 70, 220)]])
    try:
        change_profile(probes.astype(np.uint8), None, profile)
        converted = change_profile(probes.astype(np.uint8), profile, None)
    except (OSError, ImageCms.PyCMSError):
        return None
    return profile if np.abs(converted - probes).max() > 2 else None


@lru_cache(16)
def _get_profile_transform(source: bytes | None, target: bytes | None, mode: str) -> ImageCms.ImageCmsTransform:
    first, second = (io.BytesIO(icc) if icc else ImageCms.createProfile("sRGB") for icc in (source, target))
    # Little CMS's one-pixel cache is not safe to share between threads.
    return ImageCms.buildTransform(first, second, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
