"""Validates remove.bg's fields, and translates them to our options."""

import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Literal, get_args

from PIL import ImageColor
from pydantic import BeforeValidator, Field, PlainValidator, ValidationError

from ...errors import InvalidOptionError
from ...frame import Box, Size
from ...layout_values import Length, Margin, parse_lengths, parse_margin
from ...options import NormalizedModel
from .pipeline import Rgba

MEGAPIXELS_BY_SIZE = {
    **dict.fromkeys(("preview", "small", "regular"), 0.25),
    **{"medium": 1.5, "hd": 4, "full": 25, "4k": 25, "auto": 25, "50mp": 50},
}
_MAX_MARGIN_PIXELS = 500

SubjectType = Literal["auto", "person", "product", "car", "animal", "graphic", "transportation", "other"]
_SHADOW_SUBJECT_TYPES = (*get_args(SubjectType)[1:], "car_interior", "car_part", "graphics")


def _parse_roi(value: object) -> tuple[Length, ...]:
    if len(lengths := parse_lengths(value)) != 4:
        raise ValueError("use x1 y1 x2 y2, each in px or %")
    return tuple(lengths)


def _parse_percentages(value: object) -> list[float]:
    return [length.value if length.is_percentage else -1 for length in parse_lengths(value)]


def _parse_scale(value: object) -> float | None:
    percentages = _parse_percentages(value)
    if value != "original" and not (len(percentages) == 1 and 10 <= percentages[0] <= 100):
        raise ValueError("use original, or 10% to 100%")
    return percentages[0] / 100 if percentages else None


def _parse_position(value: object) -> str:
    if value in ("original", "center"):
        return str(value)
    percentages = _parse_percentages(value)
    if len(percentages) not in (1, 2) or not all(0 <= percentage <= 100 for percentage in percentages):
        raise ValueError("use original, center, or one or two values from 0% to 100%")
    return f"{percentages[0]}%,{percentages[-1]}%"


def _parse_color(value: object) -> Rgba:
    text = re.sub(r"^(?=[0-9a-f]+$)", "#", str(value))
    red, green, blue, alpha, *_ = (0, 0, 0, 0) if text == "transparent" else (*ImageColor.getrgb(text), 255)
    if max(red, green, blue, alpha) > 255:
        raise ValueError("a component exceeds 255")
    return red, green, blue, alpha


class Shadow(NormalizedModel):
    shadow_type: Literal["none", "drop", "3d", "car", "auto"] = "none"
    shadow_opacity: Annotated[
        Annotated[float, Field(ge=0, le=100)] | None, BeforeValidator(lambda value: None if value == "auto" else value)
    ] = None


class Fields(Shadow):
    size: Literal[*MEGAPIXELS_BY_SIZE] = "preview"  # type: ignore[valid-type]
    type: SubjectType = "auto"
    type_level: Literal["none", "1", "2", "latest"] = "1"
    format: Literal["auto", "png", "jpg", "jpeg", "webp", "zip"] = "auto"
    channels: Literal["rgba", "alpha"] = "rgba"
    roi: Annotated[tuple[Length, ...], PlainValidator(_parse_roi)] | None = None
    crop: bool = False
    crop_margin: Annotated[Margin, PlainValidator(parse_margin)] = parse_margin(0)
    scale: Annotated[float | None, PlainValidator(_parse_scale)] = None
    position: Annotated[str, PlainValidator(_parse_position)] | None = None
    bg_color: Annotated[Rgba, PlainValidator(_parse_color)] | None = None
    add_shadow: bool = False
    semitransparency: bool = True  # it affects only car windows, which no model here treats specially

    @property
    def matte(self) -> str:
        return self.type if self.type in ("auto", "person") else "object"

    def get_region(self, size: Size) -> Box:
        if not self.roi:
            return Box(0, 0, *size)
        x1, y1, x2, y2 = (length.to_pixels(side) for length, side in zip(self.roi, size * 2, strict=True))
        if max(x1, x2) > size[0] or max(y1, y2) > size[1]:
            raise InvalidOptionError(f"roi: it exceeds the {size[0]}x{size[1]} image.", code="roi_exceeds_bounds")
        if x1 == x2 or y1 == y2:
            raise InvalidOptionError("roi: its width or height is 0.", code="roi_region_empty")
        return Box(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))

    def get_layout_options(self, size: Size, subject: Box) -> dict[str, object]:
        """For an image of `size`, whose subject has this bounding box."""
        top, right, bottom, left = margin = [
            min(length.to_pixels(side), side // 2, _MAX_MARGIN_PIXELS)
            for length, side in zip(self.crop_margin, subject.size[::-1] * 2, strict=True)
        ]
        if self.scale is None and self.position in (None, "original"):
            return {"crop": True, "margin": margin} if self.crop else {}
        if self.crop:
            size = subject.width + left + right, subject.height + top + bottom
            subject = subject._replace(x=left, y=top)
        position = self.position or "center"
        if position == "original":
            shares = (subject[axis] / free if (free := size[axis] - subject.size[axis]) else 0.5 for axis in (0, 1))
            position = ",".join(f"{share:.4%}" for share in shares)
        original_scale = max(subject.width / size[0], subject.height / size[1])
        return {"crop": True, "canvas_size": size, "scale": self.scale or original_scale, "position": position}


def parse_fields(values: Mapping[str, str]) -> tuple[Fields, dict[str, float]]:
    """Also returns the shadow's opacity for each subject type, which `shadow_type[TYPE]` and the like may set."""
    names = {f"{name}[{subject}]" for name in Shadow.model_fields for subject in _SHADOW_SUBJECT_TYPES}
    fields = _validate(Fields, {name: value for name, value in values.items() if name not in names})
    if not fields.crop and any(length.value for length in fields.crop_margin):
        raise InvalidOptionError("crop_margin: it needs crop=true.", code="invalid_crop_margin")
    opacities = {}
    for subject in _SHADOW_SUBJECT_TYPES:
        given = {name: values.get(f"{name}[{subject}]") or values.get(name) for name in Shadow.model_fields}
        if fields.add_shadow and subject == "car":
            given["shadow_type"] = given["shadow_type"] or "car"
        shadow, default = _validate(Shadow, given), 90 if subject == "car" else 50
        opacity = default if shadow.shadow_opacity is None else shadow.shadow_opacity
        opacities[subject] = 0 if shadow.shadow_type == "none" else opacity / 100
    return fields, opacities


def _validate[Model: NormalizedModel](model: type[Model], values: Mapping[str, str | None]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        if (name := str(error["loc"][0])) not in model.model_fields:
            raise InvalidOptionError(f"{reprlib.repr(name)} is not a parameter.", code="invalid_parameters") from None
        reason = error["msg"].removeprefix("Value error, ")
        raise InvalidOptionError(f"{name}: {reason}.", code=f"invalid_{name}") from None
