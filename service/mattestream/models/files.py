"""Finds a model's ONNX file on disk, and downloads it if it is absent."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..temporary_files import commit_file, create_temporary_file
from .registry import REGISTRY, ModelSpec

_HUB_FILE = "onnx/model.onnx"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.onnx)")
_DOWNLOAD_TIMEOUT = 30


@dataclass(frozen=True)
class ModelFile:
    """`location` is a registry name, a hub name, a directory or a file. `role` is the setting's, such as `best`."""

    location: str
    role: str
    model_directory: Path | None

    @property
    def spec(self) -> ModelSpec | None:
        """None if only the file's contents can tell."""
        specs = REGISTRY.values()
        return next((spec for spec in specs if self.location in (spec.name, spec.source.partition("@")[0])), None)

    @property
    def is_local(self) -> bool:
        return not self.spec and (not _HUB_NAME.fullmatch(self.location) or Path(self.location).exists())

    def find_path(self) -> Path | None:
        """None if it must be downloaded. Never uses the network."""
        if self.is_local:
            return self._find_local_path()
        spec = self.spec
        if spec and self.model_directory and (path := self.model_directory / f"{spec.name}.onnx").is_file():
            return path
        if spec and "://" in spec.source:
            return path if (path := _get_cache_path(spec)).is_file() else None
        from huggingface_hub import try_to_load_from_cache

        repository, _, revision = (spec.source if spec else self.location).partition("@")
        cached = try_to_load_from_cache(repository, _HUB_FILE, revision=revision or None)
        return Path(cached) if isinstance(cached, str) else None

    def download(self) -> Path:
        spec = self.spec
        if spec and "://" in spec.source:
            with _lock_download(path := _get_cache_path(spec)):
                return path if path.is_file() else _download_url(spec)
        from huggingface_hub import hf_hub_download

        repository, _, revision = (spec.source if spec else self.location).partition("@")
        path = Path(hf_hub_download(repository, _HUB_FILE, revision=revision or None))
        try:
            if spec:
                _verify_checksum(path, spec)
        except ValueError:
            path.resolve().unlink()
            raise
        return path

    def _find_local_path(self) -> Path:
        path = Path(self.location).expanduser()
        if path.is_file():
            return path
        if not path.is_dir():
            raise FileNotFoundError(f"{path} is not a file, a directory, a hub name or one of {', '.join(REGISTRY)}")
        names = (f"{self.role}.onnx", _HUB_FILE, "model.onnx")
        found = [path / name for name in names if (path / name).is_file()][:1] or list(path.glob("*.onnx"))
        if len(found) != 1:
            raise FileNotFoundError(f"{path} must contain {' or '.join(names)}, or exactly one .onnx file")
        return found[0]


def _get_cache_path(spec: ModelSpec) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return cache / "mattestream" / "models" / f"{spec.name}.onnx"


@contextmanager
def _lock_download(path: Path) -> Iterator[None]:
    """Lets one process download `path` while the others wait, as the hub's client does."""
    lock_path = path.parent.with_name("locks") / path.name
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with lock_path.open("a") as file:
        with suppress(OSError):  # on a file system without locks, each process downloads its own copy
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _download_url(spec: ModelSpec) -> Path:
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise ConnectionError("HF_HUB_OFFLINE is set")
    import httpx
    from tqdm import tqdm

    path = _get_cache_path(spec)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        create_temporary_file(path.parent) as temporary,
        httpx.stream("GET", spec.source, follow_redirects=True, timeout=_DOWNLOAD_TIMEOUT) as response,
        tqdm(desc=spec.name, total=spec.file_bytes, unit="B", unit_scale=True, disable=None) as progress,
    ):
        with temporary.open("wb") as file:
            for chunk in response.raise_for_status().iter_bytes():
                progress.update(file.write(chunk))
                if file.tell() > spec.file_bytes:
                    break
        _verify_checksum(temporary, spec)
        commit_file(temporary, path)
    return path


def _verify_checksum(path: Path, spec: ModelSpec) -> None:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != spec.sha256:
        raise ValueError(f"the download has sha256 {digest}; expected {spec.sha256}")
