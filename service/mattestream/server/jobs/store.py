"""The job files in `data_directory`. Servers may share them; docs/jobs.md describes the layout."""

import fcntl
import hashlib
import hmac
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...errors import NotFoundError, UnavailableError
from ..cluster import Cluster

FORMAT_VERSION = 1
INPUT_FIELDS = ("video", "mask", "background", "overlay")


class JobsUnavailableError(UnavailableError):
    code = "jobs_unavailable"
    retry_after = 30


class JobRequest(BaseModel):
    options: dict[str, Any]
    fingerprint: str  # of the options and the files
    segment_seconds: float
    ttl: float


class JobProgress(BaseModel):
    progress: float = 0
    eta_seconds: float | None = None


class JobDirectory:
    """`job.json` lasts until the job expires. Deleting `files` stops the job, on whichever server runs it."""

    def __init__(self, path: Path) -> None:
        self.path, self.key, self.files = path, path.name, path / "files"
        self.result = self.files / "result"

    def read_request(self) -> JobRequest | None:
        data = read_optional_file(self.path / "job.json")
        return JobRequest.model_validate_json(data) if data else None

    def write_request(self, request: JobRequest) -> None:
        write_file(self.path / "job.json", request.model_dump_json(), is_durable=True)

    def read_progress(self) -> JobProgress:
        return JobProgress.model_validate_json(read_optional_file(self.files / "progress.json") or "{}")

    def write_progress(self, progress: JobProgress) -> None:
        write_file(self.files / "progress.json", progress.model_dump_json())

    def get_input_paths(self) -> dict[str, Path]:
        return {field: path for field in INPUT_FIELDS if (path := self.files / field).exists()}

    def get_segment_path(self, index: int) -> Path:
        return self.files / f"segment-{index}"

    def measure_size(self) -> int:
        size = 0
        for path in list_directory(self.files):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def delete_files(self, *, keep_result: bool = False) -> None:
        if not keep_result:
            shutil.rmtree(self.files, ignore_errors=True)
        for path in list_directory(self.files):
            if not (keep_result and path == self.result):
                path.unlink(missing_ok=True)

    def delete(self) -> None:
        self.delete_files()  # first, so that no footage outlives job.json
        shutil.rmtree(self.path, ignore_errors=True)


class JobStore:
    """Opening one registers this server. The lock that it holds until it exits shows other servers that it is alive."""

    def __init__(self, data_directory: Path, cluster: Cluster | None = None) -> None:
        cluster = cluster or Cluster()
        self.root = get_store_root(data_directory)
        # Each worker process registers as a server, under an id that starts with that of its cluster.
        self.server_id = f"{cluster.id}.{secrets.token_hex(4)}" if cluster.directory else cluster.id
        self._servers, self._jobs = self.root / "servers", self.root / "items"
        for directory in (self.root, self._servers, self._jobs):
            directory.mkdir(0o700, parents=True, exist_ok=True)
        with self.lock("state"):
            self._id_key = self._read_header()
            (self._servers / self.server_id).mkdir(0o700)
            self._server_lock = _open_lock(self._servers / self.server_id / "lock")
            fcntl.flock(self._server_lock, fcntl.LOCK_EX)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes other threads and other servers."""
        descriptor = _open_lock(self.root / f"{name}.lock")
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def create_job_id(self, idempotency_key: str | None) -> str:
        if idempotency_key is None:
            return secrets.token_hex(16)
        return hmac.new(self._id_key, idempotency_key.encode(), "sha256").hexdigest()[:32]

    def locate_job(self, job_id: str) -> JobDirectory:
        """An id grants access, so the database and the directory hold only its hash, the job's key."""
        return self.get_directory(hashlib.sha256(job_id.encode(errors="replace")).hexdigest())

    def get_directory(self, key: str) -> JobDirectory:
        return JobDirectory(self._jobs / key)

    def list_jobs(self) -> list[JobDirectory]:
        return [JobDirectory(path) for path in list_directory(self._jobs)]

    def create_upload(self) -> JobDirectory:
        """It is inside this server's directory, which another server deletes if this one is killed."""
        upload = JobDirectory(Path(tempfile.mkdtemp(prefix="upload-", dir=self._servers / self.server_id)))
        upload.files.mkdir(0o700)
        return upload

    def list_uploads(self) -> list[JobDirectory]:
        paths = (path for server in list_directory(self._servers) for path in list_directory(server))
        return [JobDirectory(path) for path in paths if path.name.startswith("upload-")]

    def list_server_ids(self) -> list[str]:
        return [path.name for path in list_directory(self._servers)]

    def is_server_alive(self, server_id: str) -> bool:
        try:
            with (self._servers / server_id / "lock").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def is_cluster_alive(self, cluster_id: str) -> bool:
        return any(self.is_server_alive(each) for each in self.list_server_ids() if get_cluster_id(each) == cluster_id)

    def delete_server(self, server_id: str) -> None:
        shutil.rmtree(self._servers / server_id, ignore_errors=True)

    def _read_header(self) -> bytes:
        path = self.root / "store.json"
        if not path.exists():
            write_file(path, json.dumps({"version": FORMAT_VERSION, "id_key": secrets.token_hex(32)}), is_durable=True)
        header = json.loads(path.read_bytes())
        if header["version"] != FORMAT_VERSION:
            raise JobsUnavailableError(
                f"data_directory holds jobs in format version {header['version']}, and this server reads version "
                f"{FORMAT_VERSION}. Upgrade the server, or set another data_directory."
            )
        return bytes.fromhex(header["id_key"])


def create_not_found_error() -> NotFoundError:
    return NotFoundError("id: no such job. It may have expired or been deleted.", code="job_not_found")


def get_cluster_id(server_id: str) -> str:
    return server_id.partition(".")[0]


def get_store_root(data_directory: Path) -> Path:
    return data_directory.absolute() / "jobs"


def list_directory(path: Path) -> list[Path]:
    """Empty if it has been deleted."""
    try:
        return list(path.iterdir())
    except FileNotFoundError:
        return []


def read_optional_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def create_partial_file(directory: Path, prefix: str = "") -> Path:
    """An empty file with mode 0600 and a unique name."""
    descriptor, name = tempfile.mkstemp(".partial", prefix, directory)
    os.close(descriptor)
    return Path(name)


def write_file(path: Path, text: str, *, is_durable: bool = False) -> None:
    """Atomically replace `path`."""
    partial = create_partial_file(path.parent)
    partial.write_text(text)
    (commit_durably if is_durable else Path.replace)(partial, path)


def commit_durably(source: Path, destination: Path) -> None:
    """Rename a file or a directory. After a power failure, `destination` exists and is complete."""
    _sync_path(source)
    source.replace(destination)
    _sync_path(destination.parent)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _open_lock(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
