"""Records which files in an output directory are results, so that a rerun skips or replaces those and nothing else.

A hidden file works on every file system and survives a copy, unlike extended attributes and modification times.
"""

import hashlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .. import __version__
from ..options import Options

# Settings that cannot change a result.
_IGNORED_VARIABLES = ("MATTESTREAM_API_KEY", "MATTESTREAM_WORKERS")
_CHUNK_BYTES = 1 << 18


class Manifest:
    """Each result has two hashes. One covers its source's relative path and its contents, so an edited result is not
    found. The other also covers the fingerprint of the work that made it."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._path = directory.resolve(), directory / ".mattestream"
        self._digests = set(self._path.read_bytes().split()) if self._path.is_file() else set()
        self.had_results = bool(self._digests)  # before this run
        self._resolve_directory = cache(os.path.realpath)

    def has_result(self, source: Path, result: Path) -> bool:
        return result.is_file() and self._compute_digest(source, result) in self._digests

    def is_up_to_date(self, source: Path, result: Path, fingerprint: bytes) -> bool:
        return result.is_file() and _extend_digest(self._compute_digest(source, result), fingerprint) in self._digests

    def add_result(self, source: Path, result: Path, fingerprint: bytes) -> None:
        digest = self._compute_digest(source, result)
        if digests := {digest, _extend_digest(digest, fingerprint)} - self._digests:
            self._digests |= digests
            with self._path.open("ab", buffering=0) as file:  # O_APPEND, because several runs may share the directory
                file.write(b" ".join(digests) + b"\n")

    def _compute_digest(self, source: Path, result: Path) -> bytes:
        path = source.resolve() if source.is_symlink() else Path(self._resolve_directory(source.parent), source.name)
        digest = hashlib.sha256(os.fsencode(os.path.relpath(path, self._directory)) + b"\0")
        with result.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
        return digest.hexdigest().encode()


def compute_fingerprint(files: Mapping[str, Path], options: Options, server: str | None) -> bytes:
    """Everything that a result depends on. As in rsync, a file is identified by its name, size and mtime."""
    inputs = [(field, path.name, (status := path.stat()).st_size, status.st_mtime_ns) for field, path in files.items()]
    names = sorted(name for name in os.environ if name.startswith("MATTESTREAM_") and name not in _IGNORED_VARIABLES)
    settings = [(name, os.environ[name]) for name in names]
    return ascii((__version__, server, settings, inputs, options.model_dump_json())).encode()


def _extend_digest(digest: bytes, fingerprint: bytes) -> bytes:
    return hashlib.sha256(digest + fingerprint).hexdigest().encode()
