"""Image sequences, named by a pattern such as `frames/%04d.png`: their files, and an atomic output."""

import errno
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import InvalidInputError, InvalidOptionError

# A letter may not follow, so `100%done.png` is an ordinary name.
_PLACEHOLDER = re.compile(r"%(?:0(\d))?d(?![A-Za-z])")


def is_pattern(source: object) -> bool:
    """An existing file is never a pattern."""
    if not isinstance(source, str | os.PathLike):
        return False
    return len(_PLACEHOLDER.findall(Path(source).name)) == 1 and not Path(source).exists()


def get_frame_name(pattern: Path, number: int) -> str:
    return _PLACEHOLDER.sub(lambda match: str(number).zfill(int(match[1] or 0)), pattern.name)


def find_frames(pattern: Path) -> dict[int, Path]:
    """The existing files, in order of their numbers."""
    prefix, _, suffix = _PLACEHOLDER.split(pattern.name)
    numbered = re.compile(rf"{re.escape(prefix)}(\d+){re.escape(suffix)}", re.ASCII)
    paths = pattern.parent.iterdir() if pattern.parent.is_dir() else ()
    frames = sorted((int(match[1]), path) for path in paths if (match := numbered.fullmatch(path.name)))
    return {number: path for number, path in frames if path.name == get_frame_name(pattern, number)}


def list_input_frames(field: str, pattern: Path) -> list[Path]:
    """A sequence may start at any number. A gap would silently shift or drop frames, so it is an error."""
    if not (frames := find_frames(pattern)):
        raise FileNotFoundError(errno.ENOENT, "No file matches this pattern", str(pattern))
    for number, next_number in pairwise(frames):
        if next_number != number + 1:
            raise InvalidInputError(f"{field}: the sequence has no {get_frame_name(pattern, number + 1)}. Restore it.")
    return list(frames.values())


@contextmanager
def create_sequence(pattern: Path, overwrite: bool, inputs: Iterable[Any]) -> Iterator[Path]:
    """Yields a pattern in a hidden directory, whose frames replace the whole of `pattern` if the block succeeds."""
    existing = set(find_frames(pattern).values())
    paths = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    files = {file.resolve() for path in paths for file in (find_frames(path).values() if is_pattern(path) else [path])}
    if any(path.resolve() in files for path in existing):
        raise InvalidOptionError(f"output: {pattern} matches an input. Choose another name.")
    if existing and not overwrite:
        raise InvalidOptionError(f"output: {pattern} matches existing files. Use overwrite to replace them all.")
    pattern.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mattestream-", dir=pattern.parent) as directory:
        yield Path(directory, pattern.name)
        written = {path.replace(pattern.with_name(path.name)) for path in list(Path(directory).iterdir())}
    for path in existing - written:  # or the end of a longer, earlier sequence would play after this one
        path.unlink()
