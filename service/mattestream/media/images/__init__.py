"""Decodes image files to frames and masks, and encodes frames to image files."""

from .formats import WRITERS, UprightImage, decode_image, get_image_format, get_nearest_output_format
from .masks import MaskReader, decode_mask

__all__ = [
    "WRITERS",
    "MaskReader",
    "UprightImage",
    "decode_image",
    "decode_mask",
    "get_image_format",
    "get_nearest_output_format",
]
