"""Turns a pydantic model's fields into flags. Values stay text, so the model checks them as it does everywhere."""

import sys
from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel, ByteSize, ValidationError
from pydantic.fields import FieldInfo

from ..errors import InvalidOptionError
from ..settings import Settings, find_unknown_variables


def create_flags(model: type[BaseModel]) -> list[click.Parameter]:
    """An omitted flag has the value None."""
    return [_create_flag(name, field) for name, field in model.model_fields.items()]


def load_settings(flags: Mapping[str, Any]) -> Settings:
    for name in find_unknown_variables():
        print(f"mattestream: {name} is not a setting and is ignored. See `mattestream serve --help`.", file=sys.stderr)
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as failure:
        error = failure.errors()[0]
        name, reason = str(error["loc"][0]), error["msg"]
        if error["type"].startswith("path_"):
            reason = f"{reason}: {error['input']}"
        raise InvalidOptionError(f"--{name.replace('_', '-')} or MATTESTREAM_{name.upper()}: {reason}.") from None


def _create_flag(name: str, field: FieldInfo) -> click.Option:
    default = None if field.default_factory else field.default
    default = default.human_readable() if isinstance(default, ByteSize) else default
    description = (
        f"{field.description} Default: {default}." if default and not isinstance(default, tuple) else field.description
    )
    names = [f"--{name.replace('_', '-')}"]
    if field.annotation is bool:
        return click.Option(names, is_flag=True, default=None, help=description)
    choices = _get_choices(field.annotation)  # a single one is a keyword beside free-form values
    return click.Option(names, metavar="|".join(choices) if len(choices) > 1 else "VALUE", help=description)


def _get_choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _get_choices(part)]
