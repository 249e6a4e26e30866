"""Parses and formats the values of `margin`, `canvas_size` and `position`."""

import re
from typing import Literal, NamedTuple

MAX_LENGTH = 1_000_000
UNITS_PER_INCH = {"mm": 25.4, "cm": 2.54, "in": 1.0}

_NUMBER = r"(\d{1,7}(?:\.\d*)?|\.\d+)"
_SEPARATOR = re.compile(r"[\s,;]+")
_CANVAS_SIZE = re.compile(rf"{_NUMBER}\s*(px|mm|cm|in)?\s*[x\u00d7*, ]\s*{_NUMBER}\s*(px|mm|cm|in)?")
_HORIZONTAL, _VERTICAL = {"left": 0, "right": 100}, {"top": 0, "bottom": 100}


def _format_number(number: float) -> str:
    return f"{number:.4f}".rstrip("0").rstrip(".")


def _parse_number(text: str) -> float:
    """Rounded as `_format_number` does, so that a client and a server compute the same layout."""
    return round(float(text), 4)


def _to_text(value: object) -> str:
    text = " ".join(map(str, value)) if type(value) in (list, tuple) else str(value)  # type: ignore[call-overload]
    return text[:200].strip("()[] ")


class Length(NamedTuple):
    value: float
    is_percentage: bool

    def to_pixels(self, reference: int) -> int:
        return round(self.value * reference / 100 if self.is_percentage else self.value)

    def __str__(self) -> str:
        return _format_number(self.value) + "%" * self.is_percentage


class Margin(NamedTuple):
    top: Length
    right: Length
    bottom: Length
    left: Length

    def __str__(self) -> str:
        return ",".join(map(str, self))


class CanvasSize(NamedTuple):
    width: float
    height: float
    unit: str = "px"

    def __str__(self) -> str:
        return f"{_format_number(self.width)}x{_format_number(self.height)}{self.unit}"


class Position(NamedTuple):
    """Percentages of the free space that lie left of and above the foreground, as in CSS `object-position`."""

    x: float
    y: float

    def __str__(self) -> str:
        return f"{_format_number(self.x)}%,{_format_number(self.y)}%"


def parse_lengths(value: object) -> list[Length]:
    """Empty if any item is not a length."""
    matches = [re.fullmatch(rf"{_NUMBER}(px|%)?", item) for item in _SEPARATOR.split(_to_text(value))]
    lengths = [Length(_parse_number(match[1]), match[2] == "%") for match in matches if match]
    return lengths if len(lengths) == len(matches) else []


def parse_margin(value: object) -> Margin:
    lengths = parse_lengths(value)
    if not 1 <= len(lengths) <= 4 or any(length.value > MAX_LENGTH for length in lengths):
        raise ValueError("use pixels or N%: one value, or up to four in CSS order (top, right, bottom, left)")
    return Margin(*([*lengths, lengths[1]] if len(lengths) == 3 else (lengths * 4)[:4]))


def parse_canvas_size(value: object) -> CanvasSize | Literal["background"]:
    if value == "background":
        return "background"
    match = _CANVAS_SIZE.fullmatch(_to_text(value))
    if not match or match[2] not in (None, match[4]):
        raise ValueError("use WxH, WxHmm, WxHcm, WxHin or background")
    size = CanvasSize(_parse_number(match[1]), _parse_number(match[3]), match[4] or "px")
    if not all(0 < side <= MAX_LENGTH and (size.unit != "px" or side.is_integer()) for side in size[:2]):
        raise ValueError(f"each side must be above 0 and at most {MAX_LENGTH}, and pixels must be whole")
    return size


def parse_position(value: object) -> Position:
    words = set(re.split(r"[\s,_-]+", _to_text(value))) - {"center", "centre", "middle"}
    horizontal, vertical = ([axis[word] for word in words if word in axis] for axis in (_HORIZONTAL, _VERTICAL))
    if len(horizontal) <= 1 and len(vertical) <= 1 and len(horizontal + vertical) == len(words):
        return Position(*(horizontal or [50]), *(vertical or [50]))
    lengths = parse_lengths(value)
    # A number without % could be meant as pixels.
    if len(lengths) == 2 and all(length.is_percentage and length.value <= 100 for length in lengths):
        return Position(lengths[0].value, lengths[1].value)
    raise ValueError("use center, a side such as bottom, a corner such as top-left, or X%,Y% from 0% to 100%")
