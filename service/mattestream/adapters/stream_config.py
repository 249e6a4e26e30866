"""The settings of a stream, as its `start` message gives them."""

from typing import Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from ..frame import Size
from ..media.codecs import CODECS
from ..options import NormalizedModel, Options


class StreamConfig(NormalizedModel):
    codec: str = "jpeg"
    mask_codec: Literal["png", "jpeg", "gray", "h264"] = "png"
    output_codec: str | None = None
    mode: Literal["complete", "live"] = "complete"
    width: int | None = Field(None, gt=0)
    height: int | None = Field(None, gt=0)
    options: Options = Options()

    @field_validator("codec", "output_codec", "mask_codec", mode="before")
    @classmethod
    def _normalize_spelling(cls, name: object) -> object:
        return {"jpg": "jpeg", "grey": "gray"}.get(name, name) if isinstance(name, str) else name

    @field_validator("codec", "output_codec")
    @classmethod
    def _check_codec(cls, name: str, info: ValidationInfo) -> str:
        known = [*CODECS, "container"] if info.field_name == "codec" else [*CODECS]
        if name not in known:
            raise ValueError(f"use one of {', '.join(known)}")
        return name

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.codec in CODECS and CODECS[self.codec].needs_size and not self.size:
            raise ValueError(f"codec {self.codec} needs width and height")
        if self.options.format not in (None, self.output_name):
            raise ValueError(f"format is {self.options.format}, but a stream's results follow output_codec; set that")
        return self

    @property
    def size(self) -> Size | None:
        return (self.width, self.height) if self.width and self.height else None

    @property
    def output_name(self) -> str:
        return self.output_codec or ("h264" if self.codec == "container" else self.codec)
