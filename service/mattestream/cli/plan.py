"""Determines which files `mattestream run` reads and writes."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from PIL import Image, UnidentifiedImageError

from ..errors import InvalidInputError, InvalidOptionError, Problem, UnsupportedFormatError
from ..media.sequences import is_pattern
from ..media.sniff import FORMATS_BY_SUFFIX, detect_format, is_video
from ..options import Options, VideoFormat
from ..temporary_files import is_stream, resolve_output_file

Kind = Literal["image", "video"]


@dataclass(frozen=True)
class Task:
    source: Path
    kind: Kind
    files: Mapping[str, Path]  # by REST field name
    output: Path  # a derived name has no extension until the format is known
    error: Exception | None  # raised when the task runs, so that the other tasks continue

    def get_derived_path(self, format_name: str) -> Path:
        same = FORMATS_BY_SUFFIX.get(self.source.suffix.lower()) == format_name
        suffix = self.source.suffix if same else ".jpg" if format_name == "jpeg" else f".{format_name}"
        return self.output.with_name(self.output.name + suffix)


class Plan:
    """`files` has a seekable path for `source`, and may have `mask`, `background` and `overlay`."""

    def __init__(self, source: Path, output: str, files: Mapping[str, Path], options: Options) -> None:
        self.tasks: list[Task] = []
        self.skipped: dict[Path, str] = {}  # with the reason
        self.has_unreadable_paths = False
        self.options, self._extras = options, {field: path for field, path in files.items() if field != "source"}
        self._source, self._list_masks = source, cache(_group_by_stem)
        self.input_ids = {get_file_id(path) for path in (source, *files.values()) if not is_pattern(path)}
        masks = files["mask"] if "mask" in files and files["mask"].is_dir() else None
        path = Path(output)
        self.is_resumable = source.is_dir()
        self.derives_names = source.is_dir() or path.is_dir() or output.endswith(("/", os.sep))
        if path.exists() and get_file_id(path) in self.input_ids and (source.is_dir() or not self.derives_names):
            raise InvalidOptionError(f"--output: {path} is also an input. Choose another name.")
        if self.derives_names and path.exists() and not path.is_dir():
            raise InvalidOptionError(f"--output: {path} is not a directory.")
        if source.is_dir() and is_pattern(path):
            raise InvalidOptionError(f"--output: a sequence needs one video, such as {source}/%04d.png.")
        if self.derives_names and is_pattern(source):
            raise InvalidOptionError("--output: a sequence has no name to derive from. Give a file name or a pattern.")
        if source.is_dir():
            self._add_directory(source, path, masks)
        elif self.derives_names:
            self._add_task(source, files["source"], masks, path / source.stem)
        else:
            self.options = options.apply_changes({"format": _get_output_format(path, options)})
            self._add_task(source, files["source"], masks, path if is_stream(path) else resolve_output_file(path))
        self.input_ids |= {get_file_id(path) for path in {path for task in self.tasks for path in task.files.values()}}

    def skip_unsupported(self, task: Task, error: Exception) -> bool:
        """Only a decoder can tell that some files of a directory are not media, such as audio in an MP4 container."""
        is_unsupported = isinstance(error, Problem) and error.code == UnsupportedFormatError.code
        is_optional = task.source != self._source and task.source.suffix.lower() not in FORMATS_BY_SUFFIX
        if is_unsupported and is_optional and str(error).startswith(f"{task.kind}: "):
            self.skipped[task.source] = str(error).removeprefix(f"{task.kind}: ")
        return task.source in self.skipped

    def _add_directory(self, source: Path, output: Path, masks: Path | None) -> None:
        excluded_ids = {get_file_id(path) for path in (output, *self._extras.values()) if path.exists()}
        contains_masks, pending = masks and masks.samefile(source), [source]
        while pending:
            directory, inputs = pending.pop(), []
            try:
                paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
            except OSError as error:
                paths = []
                self._skip_unreadable(directory, error)
            for path in paths:
                try:
                    if get_file_id(path) in excluded_ids:
                        continue
                    if path.is_dir() and not path.is_symlink():
                        pending.append(path)
                    elif not path.is_file():
                        self.skipped[path] = "a symlink to a directory" if path.is_dir() else "not a regular file"
                    elif not _is_media(path):
                        self.skipped[path] = "not an image or a video"
                    elif contains_masks and path.stem.endswith("_mask"):
                        self.skipped[path] = "a mask that no input uses"
                    else:
                        inputs.append(path)
                except OSError as error:
                    self._skip_unreadable(path, error)
            relative = directory.relative_to(source)
            for path, name in _derive_names(inputs).items():
                self._add_task(path, path, masks and masks / relative, output / relative / name)
        sources = {task.source for task in self.tasks}
        for task in self.tasks:
            if contains_masks and "mask" in task.files:
                self.skipped.pop(mask := task.source.with_name(task.files["mask"].name), None)
                if mask in sources:
                    raise InvalidInputError(
                        f"--mask: {mask} is both an input and the mask of {task.source}. "
                        "Name each mask NAME_mask, or move the masks to another directory."
                    )

    def _skip_unreadable(self, path: Path, error: OSError) -> None:
        self.skipped[path], self.has_unreadable_paths = str(error.strerror), True

    def _add_task(self, source: Path, contents: Path, masks: Path | None, output: Path) -> None:
        kind = _detect_kind(contents, self.options)
        files, error = {kind: contents, **self._extras}, None
        if masks:
            try:
                files["mask"] = self._find_mask(source, kind, masks)
            except (InvalidInputError, OSError) as failure:
                files, error = {kind: contents}, failure
        self.tasks.append(Task(source, kind, files, output, error))

    def _find_mask(self, source: Path, kind: Kind, directory: Path) -> Path:
        for stem in (f"{source.name}_mask", f"{source.stem}_mask", source.name, source.stem):
            paths = [
                path for path in self._list_masks(directory)[stem] if _is_media(path) and not path.samefile(source)
            ]
            if len(paths) > 1:  # prefer the same extension, then the same kind
                same_suffix = [path for path in paths if path.suffix == source.suffix]
                paths = same_suffix or [path for path in paths if _detect_kind(path, self.options) == kind] or paths
            if len(paths) > 1:
                raise InvalidInputError(f"mask: both {paths[0]} and {paths[1]} match. Remove one.")
            if paths:
                return paths[0]
        raise InvalidInputError(f"mask: {directory} has no file named {source.stem} or {source.stem}_mask.")


def get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _get_output_format(output: Path, options: Options) -> str | None:
    name = FORMATS_BY_SUFFIX.get(output.suffix.lower())
    if name is None and not is_stream(output):
        raise InvalidOptionError(
            f"--output: {output} must end in {', '.join(FORMATS_BY_SUFFIX)}, or / for a directory."
        )
    if name and options.format not in (None, name):
        raise InvalidOptionError(f"--format is {options.format}, but {output} names {name}. Omit --format.")
    return name or options.format


def _derive_names(paths: list[Path]) -> dict[Path, str]:
    """Each path's stem, or its full name if stems collide, also on a case-insensitive file system."""
    names = {path: path.stem for path in paths}
    while True:  # a full name can collide with another stem: a.jpg with that of a.jpg.jpg
        keys = {path: unicodedata.normalize("NFC", name).casefold() for path, name in names.items()}
        counts = Counter(keys.values())
        if not (changes := {path: path.name for path in paths if counts[keys[path]] > 1 and names[path] != path.name}):
            return names
        names |= changes


def _is_media(path: Path) -> bool:
    """By content, except that a corrupt `.jpg` must fail instead of being skipped."""
    with path.open("rb") as file:
        if path.suffix.lower() in FORMATS_BY_SUFFIX or detect_format(file) or is_video(file):
            return True
        try:
            Image.open(file)
        except Exception as error:  # after any other error, the decoder reports the cause
            return not isinstance(error, UnidentifiedImageError)
        return True


def _detect_kind(path: Path, options: Options) -> Kind:
    with path.open("rb") as file:
        # A single-frame GIF is a video if the output format is one.
        is_gif_video = options.format in get_args(VideoFormat) and detect_format(file) == "gif"
        return "video" if is_gif_video or is_video(file) else "image"


def _group_by_stem(directory: Path) -> dict[str, list[Path]]:
    paths = defaultdict(list)
    with suppress(FileNotFoundError, NotADirectoryError):
        for path in sorted(filter(Path.is_file, directory.iterdir())):
            paths[path.stem].append(path)
    return paths
