"""The directory of compiled models: SOC/CANN_VERSION/NAME/HASH/, with one file for each input size."""

import hashlib
import os
import shutil
from pathlib import Path

from mattestream_kernels.ascend.cann import Target

from ...frame import Size
from ...models.registry import REGISTRY, ModelSpec

MAX_VERSION_COUNT = 2  # of one model, so that a replica of the previous release can still restart

_NETWORK_PATTERN, _REJECTION_NAME = "network-*.om", "rejected.txt"
# A change to one of these changes the graphs.
_GRAPH_SOURCES = ("graphs.py", "bindings.py", "../../models/graphs.py")


class CacheEntry:
    """The offline models of one ONNX file."""

    def __init__(self, target: Target, spec: ModelSpec, path: Path) -> None:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update(repr((spec.input_name, spec.mean, spec.std, spec.activation, spec.channels_last)).encode())
        for name in _GRAPH_SOURCES:
            digest.update((Path(__file__).parent / name).read_bytes())
        self.directory = get_cache_directory(target) / spec.name / digest.hexdigest()[:16]
        self.rejection_path = self.directory / _REJECTION_NAME

    def get_network_path(self, size: Size) -> Path:
        return self.directory / f"network-{size[0]}x{size[1]}.om"

    def get_filter_path(self, is_yuv: bool) -> Path:
        return self.directory / f"filter-{'yuv' if is_yuv else 'rgb'}.om"

    def list_sizes(self) -> list[Size]:
        names = (path.stem.removeprefix("network-").split("x") for path in self.directory.glob(_NETWORK_PATTERN))
        return sorted((int(width), int(height)) for width, height in names)

    def evict_old_versions(self) -> None:
        others = (path for path in self.directory.parent.iterdir() if path.is_dir() and path != self.directory)
        for path in sorted(others, key=os.path.getmtime, reverse=True)[MAX_VERSION_COUNT - 1 :]:
            shutil.rmtree(path)


def get_cache_directory(target: Target) -> Path:
    root = os.environ.get("ASCEND_CACHE_PATH") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(root, "mattestream", "ascend", *target).expanduser()


def list_compiled_specs(target: Target) -> list[ModelSpec]:
    """Those that have an offline model or a recorded rejection."""
    root, patterns = get_cache_directory(target), (_NETWORK_PATTERN, _REJECTION_NAME)
    return [spec for spec in REGISTRY.values() if any(any(root.glob(f"{spec.name}/*/{each}")) for each in patterns)]
