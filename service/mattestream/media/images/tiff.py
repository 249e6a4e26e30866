"""TIFF. Pillow decodes the common sample formats, OpenCV floating-point color, and FFmpeg the rest."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from ...frame import Size
from ...imaging.planes import unpremultiply
from ..limits import DecodeLimits
from . import fallback, metadata, pillow
from .decoded import DecodedImage, PixelFormat
from .metadata import Tags
from .samples import convert_samples

_UNSIGNED, _FLOAT = 1, 3
_WHITE_IS_ZERO, _PREMULTIPLIED, _REDUCED_RESOLUTION = 0, 1, 1
_MAX_THUMBNAIL_SIDE = 1024
_MAX_TILE_PIXELS = 1024 * 1024  # a tile may be this much larger than a small image


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    tags = _read_directory(data)
    size = int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])
    tile_size = int(tags.get(Tag.TileWidth, 0)), int(tags.get(Tag.TileLength, 0))
    if tile_size[0] * tile_size[1] > max(size[0] * size[1], _MAX_TILE_PIXELS):  # a whole tile is allocated
        limits.check_size(*tile_size)
        limits = replace(limits, reserve=lambda pixels: None)
    limits.check_size(*size)
    if Tag.SubIFDs in tags and tags.get(Tag.NewSubfileType) == _REDUCED_RESOLUTION and max(size) < _MAX_THUMBNAIL_SIDE:
        raise NotImplementedError("it is a camera raw file, of which only the thumbnail is readable")
    depth = tags.get(Tag.BitsPerSample, (1,))[0]
    try:
        image = pillow.open_image(data, limits, "TIFF")
    except UnidentifiedImageError:
        return _read_without_pillow(data, tags, size, limits)
    decoded = pillow.load_image(image, pixel_format, 2**depth - 1 if depth <= 16 else None)
    if depth > 8 and tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:  # Pillow inverts only up to 8 bits
        return decoded._replace(frame=replace(decoded.frame, planes=(~decoded.frame.planes[0],)))
    return decoded


def _read_directory(data: bytes) -> Tags:
    directory = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if b"+" in data[2:4] else 8])
    (file := io.BytesIO(data)).seek(directory.next)
    directory.load(file)
    return directory


def _read_without_pillow(data: bytes, tags: Tags, size: Size, limits: DecodeLimits) -> DecodedImage:
    offsets = tags.get(Tag.TileOffsets) or tags[Tag.StripOffsets]
    lengths = tags.get(Tag.TileByteCounts) or tags[Tag.StripByteCounts]
    if max(map(sum, zip(offsets, lengths, strict=True))) > len(data):
        raise EOFError
    depth, sample_format = tags.get(Tag.BitsPerSample, (1,))[0], tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    limits.reserve(size[0] * size[1] * max(depth // 8, 1))  # the reservation for each pixel assumes 8-bit samples
    samples, uses_opencv = None, sample_format == _FLOAT and depth >= 32
    with suppress(ValueError, cv2.error):  # the file is complete, so the likely cause is the decoder
        if uses_opencv:
            samples = _decode_floats(data)
        elif sample_format == _UNSIGNED and depth <= 16:
            samples = fallback.decode_samples(data, "tiff", size)
        elif (sample_format, depth) == (_FLOAT, 16) and tags.get(Tag.Predictor) != _FLOAT:
            samples = fallback.decode_samples(data, "tiff", size).view(np.float16)  # FFmpeg ignores SampleFormat
    if samples is None:
        raise NotImplementedError(f"its {depth}-bit sample layout or its compression is not supported")
    decoded = convert_samples(samples, metadata.get_profile(tags.get(Tag.InterColorProfile)))
    frame = decoded.frame
    if frame.alpha is not None and tags.get(Tag.ExtraSamples) == (_PREMULTIPLIED,):
        frame = replace(frame, planes=(unpremultiply(frame.planes[0], frame.alpha),))
    orientation, dpi = metadata.get_orientation(tags), metadata.get_dpi(tags)
    return decoded._replace(frame=frame, orientation=orientation, dpi=dpi, is_upright=uses_opencv)


def _decode_floats(data: bytes) -> NDArray[Any] | None:
    """OpenCV applies the orientation."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is not None and samples.ndim == 3:
        samples[..., :3] = samples[..., 2::-1]  # from BGR
    return samples
