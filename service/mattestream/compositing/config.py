"""Everything that a frame is composited with, apart from its matte."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from ..errors import InvalidOptionError
from ..media.limits import DecodeLimits
from ..options import Options
from .backgrounds import Background
from .overlay import Overlay

DEFAULT_CANVAS_LIMITS = DecodeLimits("canvas_size", 8192 * 8192)


@dataclass(frozen=True)
class CompositeConfig:
    options: Options
    background: Background | None = None
    overlay: Overlay | None = None
    pixel_aspect: float = 1  # of the input
    canvas_limits: DecodeLimits = DEFAULT_CANVAS_LIMITS

    def __post_init__(self) -> None:
        if self.background and self.options.replaces_background:
            other = "blur" if self.options.color is None else "color"
            raise InvalidOptionError(
                f"background and {other} are both set; give at most one of background, color and blur."
            )

    @property
    def is_transparent(self) -> bool:
        return self.options.result == "composite" and not (self.background or self.options.replaces_background)

    @property
    def output_pixel_aspect(self) -> float:
        return 1 if self.options.canvas_size else self.pixel_aspect

    def replace_options(self, changes: Mapping[str, object]) -> Self:
        """A new `color` or `blur` replaces the background."""
        options = self.options.apply_changes(changes)
        return replace(self, options=options, background=None if options.replaces_background else self.background)

    def replace_background(self, background: Background | None) -> Self:
        """A background replaces `color` and `blur`."""
        options = self.options.model_copy(update={"color": None, "blur": None}) if background else self.options
        return replace(self, options=options, background=background)


def create_needs_alpha_error(field: str, name: str, formats_with_alpha: Iterable[str]) -> InvalidOptionError:
    return InvalidOptionError(
        f"{field}: with no background the result is transparent, which {name} cannot hold. "
        f"Give a background, color or blur, or use {' or '.join(formats_with_alpha)}.",
        code="needs_alpha",
    )
