"""HEIC, decoded by libheif. Its Pillow plugin is not registered, because that would affect the host program."""

import io

import numpy as np

from ...frame import Frame
from ...imaging import color, tonemap
from ...imaging.frames import unpack_frame
from ...imaging.planes import unpremultiply
from ...imaging.samples import scale_samples
from ..limits import DecodeLimits
from ..video.truncation import is_truncated
from . import metadata
from .decoded import DecodedImage, PixelFormat


def read(data: bytes, limits: DecodeLimits, pixel_format: PixelFormat) -> DecodedImage:
    import pillow_heif  # only now, because loading its codecs is slow

    if is_truncated(io.BytesIO(data), "mp4"):  # libheif would leave the missing tiles blank
        raise EOFError
    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    limits.check_size(*file.size)
    samples = np.asarray(file)
    profile = metadata.get_profile(file.info.get("icc_profile"))
    is_8_bit = samples.dtype == np.uint8
    frame = unpack_frame(samples if is_8_bit else scale_samples(samples, 65535), color.normalize_profile(profile))
    nclx = file.info.get("nclx_profile", {})
    codes = nclx.get("color_primaries", 0), nclx.get("transfer_characteristics", 0)
    if not profile and pixel_format != "gray" and frame.space.matrix == "rgb" and tonemap.needs_mapping(*codes):
        rgb = samples[..., :3] * np.uint16(257 if is_8_bit else 1)
        frame = Frame((tonemap.to_sdr(rgb, *codes),), alpha=frame.alpha)
    if file.premultiplied_alpha and frame.alpha is not None:
        frame = Frame((unpremultiply(frame.planes[0], frame.alpha),), frame.space, frame.alpha)
    tags = metadata.read_tags(file.info.get("exif") or b"")
    return DecodedImage(frame, metadata.get_orientation(tags), metadata.get_dpi(tags), is_upright=True)
