"""`mattestream models`: downloads models ahead of time, or lists them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..models.files import ModelFile
from ..models.registry import REGISTRY
from ..models.store import ModelEntry, ModelStore
from ..settings import Settings
from ..temporary_files import open_output


def select_entries(settings: Settings, names: Sequence[str]) -> list[ModelEntry]:
    """Without `names`, those that the default options use."""
    store = ModelStore(settings, is_serving=False)
    return list(map(store.get_entry, names)) if names else store.list_default_entries()


def download_models(settings: Settings, names: Sequence[str], output_directory: Path | None) -> None:
    for entry in select_entries(settings, names):
        path, spec = entry.fetch_file(), entry.file.spec
        name = spec.name if spec else entry.file.role
        if output_directory:
            path = _copy_file(path, output_directory / f"{name}.onnx")
        print(f"{name}: {path}", flush=True)


def list_models(settings: Settings, names: Sequence[str]) -> None:
    print(f"{'NAME':15}{'SUBJECT':9}{'SIZE':>9}  {'LICENCE':12}STATE")
    for spec in (REGISTRY[name] for name in names or REGISTRY):
        state = ModelFile(spec.name, spec.name, settings.model_directory).find_path() or "not downloaded"
        print(f"{spec.name:15}{spec.subject:9}{spec.file_bytes / 1e6:6.1f} MB  {spec.licence:12}{state}")


def _copy_file(source: Path, target: Path) -> Path:
    if target.exists() and target.samefile(source):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as input_file, open_output(target) as output_file:
        shutil.copyfileobj(input_file, output_file)
    return target
