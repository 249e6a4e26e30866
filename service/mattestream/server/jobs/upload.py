"""Receives a job's files into the store, within its quota, and fingerprints them."""

import hashlib
import io
import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, BinaryIO, cast

from ...options import Options
from .quota import DiskQuota
from .store import JobRequest, JobStore, commit_durably, create_partial_file

# The inputs, and an estimate of the same size for each of the segments and the result.
RESERVED_BYTES_PER_INPUT_BYTE = 3


class Upload:
    """A retry of a job that exists is only fingerprinted, so it needs no disk space."""

    def __init__(self, store: JobStore, job_id: str, max_bytes: int) -> None:
        self.job_id, self._byte_count, self._resources = job_id, 0, ExitStack()
        self.directory = None if store.locate_job(job_id).read_request() else store.create_upload()
        self._quota = self.directory and DiskQuota(store, self.directory, max_bytes)

    def reserve(self, input_bytes: int) -> None:
        if self._quota:
            self._quota.reserve(input_bytes * RESERVED_BYTES_PER_INPUT_BYTE)

    def add_bytes(self, byte_count: int) -> None:
        self._byte_count += byte_count
        self.reserve(self._byte_count)

    def create_file(self) -> BinaryIO:
        return cast(BinaryIO, self._resources.enter_context(_UploadedFile(self)))

    def commit(self, files: Mapping[str, BinaryIO], options: Options, segment_seconds: float, ttl: float) -> JobRequest:
        """`files` are those of `create_file`, by field."""
        uploaded = cast(Mapping[str, _UploadedFile], files)
        values = options.model_dump(mode="json", exclude_defaults=True)
        digests = {field: file.digest.hexdigest() for field, file in uploaded.items()}
        fingerprint = hashlib.sha256(json.dumps([values, digests], sort_keys=True).encode()).hexdigest()
        request = JobRequest(options=values, fingerprint=fingerprint, segment_seconds=segment_seconds, ttl=ttl)
        self._resources.close()
        if self.directory:
            for field, file in uploaded.items():
                assert file.path
                commit_durably(file.path, self.directory.files / field)
            self.directory.write_request(request)
        return request

    def close(self) -> None:
        """Deletes the files, unless they have been moved to a job."""
        try:
            self._resources.close()
        finally:
            if self.directory:
                self.directory.delete()


class _UploadedFile(io.RawIOBase):
    def __init__(self, upload: Upload) -> None:
        self._upload, self._size, self.digest = upload, 0, hashlib.sha256()
        self._file: BinaryIO | None = None
        self.path = upload.directory and create_partial_file(upload.directory.files)
        self._file = self.path.open("wb") if self.path else None

    def write(self, data: Any) -> int:
        self._upload.add_bytes(len(data))
        self._size += len(data)
        self.digest.update(data)
        return self._file.write(data) if self._file else len(data)

    def tell(self) -> int:
        return self._size

    def seek(self, offset: int, whence: int = 0) -> int:
        """`Form` rewinds a complete part, which is never read through this object."""
        return 0

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()
