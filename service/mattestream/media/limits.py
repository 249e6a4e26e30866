"""Size limits and the reservation callback, checked before a decoder allocates pixels."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import TooLargeError


@dataclass(frozen=True)
class DecodeLimits:
    """The name that one input has in messages, and the limits on its size."""

    field: str
    max_pixels: int
    max_side: int = 1_000_000
    reserve: Callable[[int], None] = lambda pixels: None
    decoded: Callable[[], None] = lambda: None  # called when an image decoder has freed its buffers

    def check_size(self, width: int, height: int) -> None:
        """Call with the declared size, before any pixel is allocated."""
        if max(width, height) > self.max_side:
            limit = f"{self.max_side} pixels per side"
        elif width * height > self.max_pixels:
            limit = f"{self.max_pixels / 1e6:g} megapixels"
        else:
            return self.reserve(width * height)
        raise TooLargeError(f"{self.field}: {width}x{height} exceeds the limit of {limit}. Reduce the resolution.")
