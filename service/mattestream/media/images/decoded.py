"""The result of each image format's reader."""

from dataclasses import replace
from typing import Literal, NamedTuple

from ...frame import Frame
from ...imaging.frames import orient_frame

# The format that the caller prefers. A reader may return another if that is cheaper.
# `either` is RGB or YUV, for an image that is only blended and then has its chroma subsampled, as in a JPEG.
PixelFormat = Literal["rgb", "yuv", "either", "gray"]
Dpi = tuple[float, float]  # horizontal, vertical


class DecodedImage(NamedTuple):
    frame: Frame
    orientation: int = 1
    dpi: Dpi | None = None  # along the stored axes
    is_exact: bool = False  # the samples are the file's own values, neither lossy nor scaled
    is_upright: bool = False  # the decoder has applied `orientation`
    inferred_scale: int | None = None  # the value that was mapped to 255, if the sample type does not define one

    def to_upright_frame(self) -> Frame:
        frame = self.frame if self.is_upright else orient_frame(self.frame, self.orientation)
        if self.dpi is None:
            return frame
        return replace(frame, dpi=self.dpi[::-1] if self.orientation > 4 else self.dpi)


def to_dpi(horizontal: float, vertical: float, units_per_inch: float = 1) -> Dpi | None:
    """None for a value that is not a density, such as 0 or NaN."""
    x, y = horizontal * units_per_inch, vertical * units_per_inch
    if not (1 <= x <= 1e6 and 1 <= y <= 1e6):
        return None
    # Whole pixels per meter cannot represent 300 dpi exactly.
    return (round(x), round(y)) if abs(x - round(x)) < 0.02 and abs(y - round(y)) < 0.02 else (x, y)
