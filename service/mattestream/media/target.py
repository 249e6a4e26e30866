"""Each output format's alpha support, and the color space in which its frames are blended."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..frame import JPEG, RGB, ColorSpace, Frame
from ..imaging.color import get_untagged_space
from .images.decoded import PixelFormat


@dataclass(frozen=True)
class Target:
    pixel_format: PixelFormat  # requested from the image decoder
    get_space: Callable[[Frame], ColorSpace]
    supports_alpha: bool = False


def _get_rgb_space(frame: Frame) -> ColorSpace:
    return ColorSpace("rgb", profile=frame.space.profile)


def _get_jpeg_space(frame: Frame) -> ColorSpace:
    # The encoder takes RGB as well, and converts it faster than we can.
    return frame.space if frame.space.matrix == "rgb" else ColorSpace(JPEG.matrix, profile=frame.space.profile)


def _get_tagged_video_space(frame: Frame) -> ColorSpace:
    """Limited range, since many players ignore the flag. The source's matrix is kept and tagged."""
    return ColorSpace(frame.space.matrix, full_range=False) if frame.space.is_yuv else get_untagged_space(*frame.size)


JPEG_FILE = Target("either", _get_jpeg_space)
RGBA_FILE = Target("rgb", _get_rgb_space, supports_alpha=True)
NATIVE = Target("either", lambda frame: RGB if frame.space.matrix == "gray" else frame.space, supports_alpha=True)
UNTAGGED_RGB = Target("rgb", lambda frame: RGB)
UNTAGGED_RGBA = replace(UNTAGGED_RGB, supports_alpha=True)
TAGGED_VIDEO = Target("yuv", _get_tagged_video_space)
TAGGED_VIDEO_WITH_ALPHA = replace(TAGGED_VIDEO, supports_alpha=True)
UNTAGGED_VIDEO = Target("yuv", lambda frame: get_untagged_space(*frame.size))
BT601_VIDEO = Target("yuv", lambda frame: ColorSpace("bt601", full_range=False))

IMAGE_TARGETS = {"jpeg": JPEG_FILE, "png": RGBA_FILE, "webp": RGBA_FILE}
