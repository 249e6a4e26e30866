"""Chooses the format of a video from the name of its output."""

from pathlib import Path
from typing import get_args

from ..errors import InvalidOptionError
from ..options import Options, OptionValues, VideoFormat, parse_model
from ..temporary_files import is_stream
from .sniff import FORMATS_BY_SUFFIX


def add_output_format(options: OptionValues, output: Path) -> OptionValues:
    """The extension of `output` selects the format, and must agree with the `format` option."""
    name, requested = FORMATS_BY_SUFFIX.get(output.suffix.lower()), parse_model(Options, options).format
    if output.suffix and not name and not is_stream(output):
        raise InvalidOptionError(f"output: {output.suffix} is not supported. Use {', '.join(get_args(VideoFormat))}.")
    if name and requested not in (None, name):
        raise InvalidOptionError(f"format is {requested}, but {output} names {name}. Omit format.")
    return {**options, "format": name or requested}
