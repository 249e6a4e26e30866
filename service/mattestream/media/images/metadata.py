"""Orientation, density and color profile, from what Pillow parses. Invalid values are ignored, as viewers do."""

import struct
from collections.abc import Mapping
from typing import Any

from PIL import Image
from PIL.ExifTags import Base as Tag

from .decoded import Dpi, to_dpi

MAX_PROFILE_BYTES = 4 << 20  # profiles are cached; the largest in use, for print, are smaller
_UNITS_PER_INCH = {2: 1, 3: 2.54}  # by ResolutionUnit

Tags = Mapping[int, Any]


def read_tags(source: Image.Image | bytes) -> Tags:
    """The EXIF tags that are used, from an image or an EXIF block."""
    try:
        if isinstance(source, bytes):
            (exif := Image.Exif()).load(source)
        else:
            exif = source.getexif()
        used_tags = (Tag.Orientation, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit)
        return {tag: exif[tag] for tag in used_tags if tag in exif}
    except (SyntaxError, ValueError, TypeError, struct.error):
        return {}


def get_orientation(tags: Tags) -> int:
    orientation = tags.get(Tag.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def get_dpi(tags: Tags) -> Dpi | None:
    try:
        horizontal = float(tags[Tag.XResolution])
        vertical = float(tags.get(Tag.YResolution, horizontal))
        return to_dpi(horizontal, vertical, _UNITS_PER_INCH[tags.get(Tag.ResolutionUnit, 2)])
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def get_profile(profile: object) -> bytes | None:
    return profile if isinstance(profile, bytes) and len(profile) <= MAX_PROFILE_BYTES else None


def create_exif(dpi: Dpi) -> bytes:
    exif = Image.Exif()
    exif.update({Tag.XResolution: dpi[0], Tag.YResolution: dpi[1], Tag.ResolutionUnit: 2})
    return exif.tobytes()
