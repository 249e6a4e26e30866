"""The one model behind form fields, a stream's `options` and command-line flags."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict

from PIL import ImageColor
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from .errors import InvalidOptionError
from .layout_values import CanvasSize, Margin, Position, parse_canvas_size, parse_margin, parse_position
from .models.registry import OBJECT_MODEL_NAMES, REGISTRY
from .plugins import list_plugins

if TYPE_CHECKING:
    MatteName = str
    ModelName = str
else:
    MatteName = Literal["auto", *list_plugins("matting")]
    ModelName = Literal["fast", "best", *REGISTRY]
Fit = Literal["cover", "contain", "stretch"]
ImageFormat = Literal["jpeg", "png", "webp"]
VideoFormat = Literal["mp4", "webm", "mov", "mkv", "gif"]
Rgb = tuple[int, int, int]

MAX_RADIUS = 1000
MAX_COORDINATE = 1_000_000
MAX_SCALE = 100
MAX_DPI = 65535  # JFIF stores 16 bits
MAX_SECONDS = 10_000_000
# The options that apply to only one kind of input.
_INPUT_KINDS = {"start_time": "video", "end_time": "video", "crop": "image", "margin": "image", "dpi": "image"}


def _parse_color(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = re.sub(r"^(?:0x)?(?=[0-9a-f]{3,8}$)", "#", value)
    text = re.sub(r"(?<=[a-z]) (?=[a-z])", "", text)  # light blue
    text = re.sub(r"(?<=[\d%])\s+(?=\d)", ",", text[:100])  # rgb(0 128 0)
    text = re.sub(r"^(rgb|hsl)a?(\(.*?)\s*[,/]\s*(?:1|1\.0+|100%)\s*\)$", _strip_opaque_alpha, text)
    try:
        red, green, blue, *alpha = ImageColor.getrgb(text)
    except ValueError:
        raise ValueError("use an opaque CSS color, such as navy, #0a0 or rgb(0, 128, 0)") from None
    if alpha not in ([], [255]):
        raise ValueError("the color must be opaque; leave it out for a transparent result")
    return red, green, blue


def _strip_opaque_alpha(match: re.Match[str]) -> str:
    return f"{match[1]}{match[2]})" if match[2].count(",") == 2 else match[0]


def _create_tuple_validator(names: str) -> BeforeValidator:
    def split_values(value: object) -> object:
        parts = re.split(r"[\s,;]+", value.strip("()[] ")) if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != len(names.split(",")):
            raise ValueError(f"write it as {names}")
        return parts

    return BeforeValidator(split_values)


def _parse_time(value: object) -> object:
    if not isinstance(value, str):
        return value
    if ":" not in value:
        return value.removesuffix("s").strip()
    if not (match := re.fullmatch(r"(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:\.\d*)?)", value)):
        raise ValueError("use seconds or [HH:]MM:SS.s")
    return int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3])


def _parse_percentage(value: object) -> object:
    return float(value[:-1]) / 100 if isinstance(value, str) and re.fullmatch(r"\d*\.?\d+ ?%", value) else value


def _create_alias_validator(**aliases: str | None) -> BeforeValidator:
    return BeforeValidator(
        lambda value: aliases.get(value.lstrip("."), value.lstrip(".")) if isinstance(value, str) else value
    )


_InPixels = BeforeValidator(lambda value: value.removesuffix("px").strip() if isinstance(value, str) else value)
_AsText = WithJsonSchema({"type": "string"})
_CommaSeparated = PlainSerializer(lambda numbers: ",".join(map(str, numbers)), when_used="json")
_Radius = Annotated[float, Field(gt=0, le=MAX_RADIUS)]
_Fraction = Annotated[float, Field(ge=0, le=1)]
_Level = Annotated[int, Field(ge=0, le=255)]
_Position = Annotated[int, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
_Length = Annotated[int, Field(gt=0, le=MAX_COORDINATE)]
_Color = Annotated[
    tuple[_Level, _Level, _Level],
    BeforeValidator(_parse_color),
    PlainSerializer(lambda rgb: "#" + bytes(rgb).hex(), when_used="json"),
    _AsText,
]
_Region = Annotated[
    tuple[_Position, _Position, _Length, _Length], _create_tuple_validator("x,y,width,height"), _CommaSeparated, _AsText
]
_Point = Annotated[tuple[_Position, _Position], _create_tuple_validator("x,y"), _CommaSeparated, _AsText]
_Formatted = PlainSerializer(str, when_used="json")
_OrPercentage = BeforeValidator(_parse_percentage)
_Margin = Annotated[Margin, PlainValidator(parse_margin), _Formatted, _AsText]
_CanvasSize = Annotated[CanvasSize | Literal["background"], PlainValidator(parse_canvas_size), _Formatted, _AsText]
_CanvasPosition = Annotated[Position, PlainValidator(parse_position), _Formatted, _AsText]
_Time = Annotated[float, Field(ge=0, le=MAX_SECONDS), BeforeValidator(_parse_time), _AsText]


class NormalizedModel(BaseModel):
    """Strips and lowercases string values, and treats an empty one as unset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalize_values(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        normalized = {
            name: value.strip().lower() if isinstance(value, str) else value for name, value in values.items()
        }
        return {name: value for name, value in normalized.items() if value not in ("", None)}


class OptionValues(TypedDict, total=False):
    """The options as keywords, for the Python API and the client."""

    matte: MatteName
    model: ModelName | None
    color: str | Rgb | None
    blur: float | None
    fit: Fit
    invert: bool
    threshold: float | None
    dilate: int
    feather: float
    roi: str | Sequence[int] | None
    key_color: str | Rgb | None
    key_tolerance: float | None
    spill_strength: float | None
    overlay_at: str | Sequence[int]
    crop: bool
    margin: int | str | Sequence[int | str] | None
    canvas_size: str | Sequence[int] | None
    foreground_fit: Literal["contain", "cover"]
    scale: float | str
    position: str
    shadow: float | str
    dpi: float | None
    start_time: float | str | None
    end_time: float | str | None
    result: str
    format: str | None
    quality: int


class Options(NormalizedModel):
    matte: MatteName = Field(
        "auto",
        description="Where the matte comes from. auto: the mask if one is given, else chroma if key_color is, "
        "else the input's alpha if it cuts out a subject, else person, and object for an image with no person.",
    )
    model: ModelName | None = Field(
        None, description="fast, best or a registry name. Default: fast for a stream on a CPU, else best."
    )
    color: Annotated[_Color | None, _create_alias_validator(transparent=None, none=None)] = Field(
        None, description="A plain background, as a CSS color."
    )
    blur: Annotated[_Radius | None, _InPixels] = Field(
        None, description="The frame's own background, blurred by this radius in pixels."
    )
    fit: Fit = Field("cover", description="How a background file of another shape is placed.")
    invert: bool = Field(False, description="Swap the subject and the background.")
    threshold: float | None = Field(None, ge=0, le=1, description="A hard cut at this level, from 0 to 1.")
    dilate: Annotated[int, Field(ge=-MAX_RADIUS, le=MAX_RADIUS), _InPixels] = Field(
        0, description="Grow the matte by this many pixels, before feather. A negative value erodes it."
    )
    feather: Annotated[float, Field(ge=0, le=MAX_RADIUS), _InPixels] = Field(
        0, description="Soften the matte's edge by this radius in pixels."
    )
    roi: _Region | None = Field(None, description="x,y,width,height: only this region changes.")
    key_color: Annotated[_Color | None, _create_alias_validator(auto=None)] = Field(
        None, description="For chroma: the backdrop's CSS color. Default: auto."
    )
    key_tolerance: Annotated[_Fraction | None, _create_alias_validator(auto=None)] = Field(
        None, description="For chroma: how far from the backdrop's color is still removed, from 0 to 1. Default: auto."
    )
    spill_strength: Annotated[_Fraction | None, _create_alias_validator(auto=None)] = Field(
        None, description="For chroma: how much of a screen's color cast is removed, from 0 to 1. Default: auto."
    )
    overlay_at: _Point = Field((0, 0), description="x,y: where the overlay's top left corner goes.")
    crop: bool = Field(False, description="Trim an image to the subject's bounding box.")
    margin: _Margin | None = Field(
        None, description="Space around the cropped subject, in pixels or N% of it. Up to four values, as in CSS."
    )
    canvas_size: _CanvasSize | None = Field(
        None, description="The output size: WxH, WxHmm or WxHin with dpi, or background. The foreground fits inside."
    )
    foreground_fit: Literal["contain", "cover"] = Field(
        "contain", description="Whether the foreground fits inside canvas_size, or fills it and is clipped."
    )
    scale: Annotated[float, Field(gt=0, le=MAX_SCALE), _OrPercentage] = Field(
        1, description="Multiplies the foreground's fitted size."
    )
    position: _CanvasPosition = Field(
        Position(50, 50), description="Where the foreground goes: center, top-left to bottom-right, or X%,Y%."
    )
    shadow: Annotated[float, Field(ge=0, le=1), _OrPercentage] = Field(
        0, description="The opacity of a soft drop shadow, from 0 to 1."
    )
    dpi: float | None = Field(None, ge=1, le=MAX_DPI, description="An image's density. Default: the input's.")
    start_time: _Time | None = Field(None, description="Trim a video before this time, in seconds or [HH:]MM:SS.s.")
    end_time: _Time | None = Field(None, description="Trim a video from this time, in seconds or [HH:]MM:SS.s.")
    result: Literal["composite", "matte"] = Field("composite", description="matte returns the gray matte itself.")
    format: Annotated[Literal[ImageFormat, VideoFormat] | None, _create_alias_validator(jpg="jpeg")] = Field(
        None, description="Default: the input's, or the nearest that can hold the result."
    )
    quality: int = Field(90, ge=1, le=100, description="For lossy formats. For JPEG it is libjpeg's scale.")

    @model_validator(mode="after")
    def _check_single_background(self) -> Self:
        if self.color is not None and self.blur is not None:
            raise ValueError("color and blur are both set; give at most one of background, color and blur")
        return self

    @model_validator(mode="after")
    def _check_time_range(self) -> Self:
        if self.end_time is not None and self.end_time <= (start_time := self.start_time or 0):
            raise ValueError(f"end_time={self.end_time:g} must be greater than start_time={start_time:g}")
        return self

    @model_validator(mode="after")
    def _check_margin(self) -> Self:
        if self.margin and not self.crop:
            raise ValueError("margin is measured from the subject's bounding box; also set crop, or use scale")
        return self

    @property
    def has_layout(self) -> bool:
        """Whether the foreground may be cropped, resampled or moved."""
        return self.crop or self.canvas_size is not None or self.scale != 1

    def get_dpi(self, input_dpi: tuple[float, float] | None) -> tuple[float, float] | None:
        return (self.dpi, self.dpi) if self.dpi else input_dpi

    def check_input_kind(self, kind: str) -> None:
        for name, required_kind in _INPUT_KINDS.items():
            if getattr(self, name) and kind != required_kind:
                raise InvalidOptionError(f"{name}: it applies only to {required_kind} files, not to this {kind}.")

    @model_validator(mode="after")
    def _check_model_subject(self) -> Self:
        if self.matte == "person" and self.object_model:
            raise ValueError(f"model={self.model} finds any subject; use it with matte=object or matte=auto")
        return self

    @property
    def object_model(self) -> str | None:
        return self.model if self.model in OBJECT_MODEL_NAMES else None

    @property
    def replaces_background(self) -> bool:
        return self.color is not None or self.blur is not None

    def apply_changes(self, changes: Mapping[str, object]) -> "Options":
        """A copy with `changes` applied. A new `color` or `blur` replaces the other."""
        cleared = {"color": None, "blur": None} if parse_model(Options, changes).replaces_background else {}
        return parse_model(Options, {**dict(self), **cleared, **changes})


def parse_model[Model: BaseModel](model: type[Model], values: object) -> Model:
    """Validate `values`, or raise `InvalidOptionError` with the name of each invalid field."""
    try:
        return model.model_validate(values)
    except ValidationError as validation_error:
        raise InvalidOptionError(
            " ".join(_format_error(model, error) for error in validation_error.errors()[:5])
        ) from None


def _format_error(model: type[BaseModel], error: Mapping[str, Any]) -> str:
    reason = error["msg"].removeprefix("Value error, ")
    reason = reason[0].lower() + reason[1:]
    if not error["loc"]:
        return f"{reason}."
    name, *inner = error["loc"]
    field = model.model_fields.get(name)
    if inner and field and field.annotation is Options:
        return _format_error(Options, {**error, "loc": inner})
    if error["type"] == "extra_forbidden":
        return f"{reprlib.repr(name)} is not known. The known names are {', '.join(model.model_fields)}."
    return f"{name}: {reprlib.repr(error['input'])} is not valid; {reason}."
