"""The models of one engine. Each is downloaded once, loaded once for each device, and shared by all sessions."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from mattestream_kernels import DeviceFault

from ..backends.base import Backend, Model
from ..errors import InvalidOptionError, ModelDownloadingError, ModelUnavailableError
from ..scheduler import wait_for_future
from ..settings import Settings
from .files import ModelFile
from .registry import REGISTRY, ModelSpec

DOWNLOAD_WAIT_SECONDS = 3.0
RETRY_SECONDS = float(ModelUnavailableError.retry_after)
# The networks that assist `fast` and `best`, unless a setting chooses the model for that role.
_AUXILIARY_MODELS = {"fast": ("rvm",), "best": ("rvm", "u2netp")}

log = logging.getLogger(__name__)


class ModelEntry:
    """One model file. With `is_serving`, a caller gets `ModelUnavailableError` rather than a long wait for it."""

    def __init__(self, file: ModelFile, is_serving: bool) -> None:
        self.file, self._is_serving = file, is_serving
        self._lock = threading.RLock()
        self._located: tuple[ModelSpec, Path] | None = None
        self._models: dict[Backend, Model] = {}
        self._download: Future[Path] | None = None
        self._download_deadline = self._retry_time = 0.0
        self._failure = ""

    async def get_spec(self) -> ModelSpec:
        """Downloads the file if it is absent."""
        if not self._located and not self.is_on_disk():
            download = self._start_download()
            # All callers share one deadline, so a slow download delays only the first few.
            if self._is_serving and not wait([download], max(self._download_deadline - time.monotonic(), 0)).done:
                raise ModelDownloadingError(self._create_error("is still being downloaded, so retry shortly").detail)
            with self._report_failure("could not be downloaded"):
                await wait_for_future(download)
        return self.locate_file()[0]

    def prefetch_file(self) -> bool:
        """Whether the file is on disk. If not, it is downloaded in the background."""
        if self._located or self.is_on_disk():
            return True
        with self._lock:
            if (download := self._download) and download.done():
                self._download = None
                with self._report_failure("could not be downloaded"):
                    download.result()
            else:
                self._start_download()
        return False

    def fetch_file(self) -> Path:
        """Blocks until the file is on disk."""
        with self._report_failure("could not be downloaded"):
            return self.file.find_path() or self.file.download()

    def get_model(self, backend: Backend) -> Model:
        """Call `get_spec` first, unless the file is on disk."""
        spec, path = self.locate_file()
        if spec.output == "probability":  # a search branches on the host between a segmenter's inferences
            backend = backend.host
        if backend not in self._models:
            with self._lock, self._report_failure(f"cannot be loaded on {backend.name}"):
                if backend not in self._models:
                    self._models[backend] = backend.load_model(spec, path)
        return self._models[backend]

    def is_on_disk(self) -> bool:
        if time.monotonic() < self._retry_time:
            raise self._create_error(self._failure)
        with self._report_failure("was not found"):
            return self.file.find_path() is not None

    def locate_file(self) -> tuple[ModelSpec, Path]:
        """The file must be on disk."""
        if not self._located:
            with self._report_failure("is not a readable ONNX file of a known network"):
                path = self.file.find_path()
                assert path
                self._located = self.file.spec or _identify_model(path), path
        return self._located

    def _start_download(self) -> Future[Path]:
        def download(future: Future[Path]) -> None:
            try:
                future.set_result(self.file.download())
            except Exception as cause:
                future.set_exception(cause)

        with self._lock:
            if not self._download or self._download.done():
                self._download, self._download_deadline = Future(), time.monotonic() + DOWNLOAD_WAIT_SECONDS
                # Unlike an executor's thread, a daemon thread does not keep the process alive while a server hangs.
                threading.Thread(target=download, args=[self._download], name="model-download", daemon=True).start()
            return self._download

    @contextmanager
    def _report_failure(self, failure: str) -> Iterator[None]:
        try:
            yield
        except (DeviceFault, MemoryError):
            raise
        except Exception as cause:  # the errors of ONNX Runtime and of the hub have no narrower base class
            log.warning("The %s model, %s, %s: %s", self.file.role, self.file.location, failure, cause)
            self._failure, self._retry_time = failure, time.monotonic() + RETRY_SECONDS
            # A remote client is told no path.
            raise self._create_error(failure if self._is_serving else f"{failure} ({cause})") from cause

    def _create_error(self, failure: str) -> ModelUnavailableError:
        role = self.file.role
        setting = f"MATTESTREAM_{role.upper()}_MODEL" if role in _AUXILIARY_MODELS else "MATTESTREAM_MODEL_DIRECTORY"
        return ModelUnavailableError(
            f"model: the {role} model {failure}. Run `mattestream models` on a host with internet access, "
            f"or set {setting} to a local copy."
        )


class ModelStore:
    def __init__(self, settings: Settings, is_serving: bool) -> None:
        self._settings, self._is_serving = settings, is_serving
        self._entries: dict[str, ModelEntry] = {}
        self._configured = {"fast": settings.fast_model, "best": settings.best_model}
        # Decided once, so that `best` gives the same result whatever happens to the fast model later. An operator who
        # supplies only the best model, as a file, has not asked for a download.
        self.has_detector = True
        if settings.best_model and not settings.fast_model and self.get_entry("best").file.is_local:
            self.has_detector = self.get_entry("fast").is_on_disk()

    def get_entry(self, name: str, is_image: bool = True) -> ModelEntry:
        """`name` is a value of the option `model`, or `object`."""
        defaults = {"fast": "selfie", "best": "modnet" if is_image else "rvm", "object": self._settings.object_model}
        location = self._configured.get(name) or defaults.get(name, name)
        if location not in self._entries:
            file = ModelFile(location, name, self._settings.model_directory)
            self._entries.setdefault(location, ModelEntry(file, self._is_serving))
        return self._entries[location]

    async def get_auxiliary_model(self, role: str, name: str, backend: Backend, wait: bool = True) -> Model | None:
        """None if `role` must not use it, or if it is unavailable. Without `wait`, also while it is downloaded."""
        if name not in self._list_auxiliary_names(role):
            return None
        entry = self.get_entry(name)
        with suppress(ModelUnavailableError):  # the entry has logged the cause
            if wait or entry.prefetch_file():
                await entry.get_spec()
                return entry.get_model(backend)
        return None

    def list_default_entries(self) -> list[ModelEntry]:
        """Every model that a request without `model` can use."""
        auxiliary_names = [name for role in self._configured for name in self._list_auxiliary_names(role)]
        entries = [self.get_entry(role, is_image) for role in self._configured for is_image in (True, False)]
        return list(dict.fromkeys([*entries, *map(self.get_entry, [*auxiliary_names, "object"])]))

    def _list_auxiliary_names(self, role: str) -> tuple[str, ...]:
        return () if self._configured.get(role) else _AUXILIARY_MODELS.get(role, ())

    def check_enabled(self, name: str | None) -> None:
        """A remote client must not be able to start a large download or a slow model."""
        if self._is_serving and name in REGISTRY and name not in self._settings.enabled_models:
            enabled = ", ".join(("fast", "best", *self._settings.enabled_models))
            raise InvalidOptionError(f"model: {name} is not in the server's enabled_models. Use one of {enabled}.")

    def load_default_models(self, backend: Backend, only_configured: bool = False) -> None:
        """Load the models that are on disk. Raises, naming the path, if one that a setting names is unusable."""
        for role, location in self._configured.items():
            if only_configured and not location:
                continue
            try:
                for entry in (self.get_entry(role), self.get_entry(role, is_image=False)):
                    if entry.is_on_disk():
                        entry.get_model(backend)
            except ModelUnavailableError as error:
                if location:
                    raise InvalidOptionError(f"{role}_model: cannot use {location}: {error.__cause__}.") from error


def _identify_model(path: Path) -> ModelSpec:
    from .graphs import identify_model  # importing onnx is slow

    return identify_model(path)
