"""Decodes any format that Pillow detects, without changing Pillow's global state."""

import io
import re
from functools import cache
from typing import Any

import numpy as np
from PIL import GifImagePlugin, Image

from ...frame import GRAY, Frame
from ...imaging import color
from ...imaging.frames import unpack_frame
from ..limits import DecodeLimits
from . import metadata
from .decoded import DecodedImage, PixelFormat, to_dpi
from .samples import apply_color_codes, convert_samples

# EPS runs Ghostscript, and IPTC opens an embedded file. The others are identified, but have no decoder.
_EXCLUDED_FORMATS = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_LOSSY_FORMATS = {"JPEG", "MPO", "AVIF", "WEBP"}
_NCLX = re.compile(rb"colrnclx\x00(.)\x00(.)", re.DOTALL)


@cache
def list_formats() -> tuple[str, ...]:
    """Pillow's own plugins. One that the host program registered could do anything with an upload."""
    Image.init()
    return tuple(
        name for name in Image.ID if name not in _EXCLUDED_FORMATS and Image.OPEN[name][0].__module__.startswith("PIL.")
    )


def open_image(data: bytes, limits: DecodeLimits, plugin: str | None = None) -> Image.Image:
    """Parses the header only. Naming the `plugin` avoids importing all of them."""
    if data.startswith(b"GIF8"):
        return _open_gif(data, limits)
    image = Image.open(io.BytesIO(data), formats=(plugin,) if plugin else list_formats())
    limits.check_size(*image.size)
    return image


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat, plugin: str | None = None) -> DecodedImage:
    image = open_image(data, limits, plugin)
    decoded = load_image(image, pixel_format)
    if image.format == "WEBP":
        return decoded._replace(is_exact=b"VP8L" in data[:4096])
    is_tagged = image.format == "AVIF" and pixel_format != "gray" and not image.info.get("icc_profile")
    if is_tagged and (codes := _NCLX.search(data, 0, 1 << 16)):
        return decoded._replace(frame=apply_color_codes(decoded.frame, ord(codes[1]), ord(codes[2])))
    return decoded


def load_image(image: Image.Image, pixel_format: PixelFormat, full_scale: int | None = None) -> DecodedImage:
    """`full_scale` is the white level of integer samples of more than 8 bits, if the caller knows it."""
    if image.format != "TIFF":  # loading a TIFF removes its orientation tag
        image.load()
    tags = metadata.read_tags(image)
    image.load()
    if image.mode.startswith(("I", "F")):
        decoded = _convert_deep_gray(image, 65535 if image.format == "PPM" else full_scale)
    elif pixel_format == "gray" and _has_label_palette(image):
        decoded = DecodedImage(unpack_frame(np.asarray(image) * np.uint8(255)))
    else:
        profile = None if pixel_format == "gray" else metadata.get_profile(image.info.get("icc_profile"))
        decoded = DecodedImage(_convert_8_bit(image, profile), is_exact=image.format not in _LOSSY_FORMATS)
    # For a JPEG without a density, Pillow reports 72.
    has_header_dpi = "dpi" in image.info and image.format not in ("JPEG", "MPO", "TIFF")
    dpi = to_dpi(*image.info["dpi"]) if has_header_dpi else metadata.get_dpi(tags)
    return decoded._replace(orientation=metadata.get_orientation(tags), dpi=dpi, is_upright=image.format == "TIFF")


def _open_gif(data: bytes, limits: DecodeLimits) -> Image.Image:
    class SizeCheckedGif(GifImagePlugin.GifImageFile):
        """The plugin allocates while it opens a file, just after it has set the size of the screen or first frame."""

        def __setattr__(self, name: str, value: Any) -> None:
            if name == "_size":
                limits.check_size(*value)
            super().__setattr__(name, value)

    return SizeCheckedGif(io.BytesIO(data))


def _convert_8_bit(image: Image.Image, profile: bytes | None) -> Frame:
    is_gray = image.mode in ("1", "L", "LA")
    mode = ("L" if is_gray else "RGB") + ("A" if image.has_transparency_data else "")
    if image.mode == "CMYK" or (mode == "L" and profile):
        return unpack_frame(np.asarray(color.to_srgb(image, profile)))
    samples = np.asarray(image if image.mode == mode else image.convert(mode))
    return unpack_frame(samples, color.normalize_profile(profile))


def _convert_deep_gray(image: Image.Image, full_scale: int | None) -> DecodedImage:
    samples = np.asarray(image)
    decoded = convert_samples(samples, full_scale=full_scale)
    if (transparent_value := image.info.get("transparency")) is None:
        return decoded
    return decoded._replace(frame=Frame(decoded.frame.planes, GRAY, (samples != transparent_value) * np.uint8(255)))


def _has_label_palette(image: Image.Image) -> bool:
    """Segmentation tools save class 0 as black and class 1 in some color."""
    if image.mode != "P" or image.has_transparency_data or image.getextrema()[1] != 1:
        return False
    palette = image.getpalette() or []
    return palette[:3] == [0, 0, 0] and len(set(palette[3:6])) > 1
