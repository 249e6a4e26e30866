"""Reserves disk space for each job before it writes, so that no job takes what another has been promised."""

import shutil

from pydantic import ByteSize

from ...errors import TooLargeError, UnavailableError
from .store import JobDirectory, JobStore, read_optional_file, write_file

MIN_FREE_BYTES = 128 << 20  # for the database, and for what running jobs write between two checks
_MAX_HEADROOM_BYTES = 64 << 20


class DiskQuota:
    """One job's share of `max_job_bytes`. The reservation is a file in its directory, so all servers count it."""

    def __init__(self, store: JobStore, directory: JobDirectory, max_bytes: int) -> None:
        self._store, self._directory, self._max_bytes = store, directory, max_bytes
        self._reserved_bytes = _read_reservation(directory)

    def reserve(self, size: int) -> None:
        """Hold at least `size` bytes for all of the job's files."""
        if size <= self._reserved_bytes:
            return
        limit = f"max_job_bytes={_format_size(self._max_bytes)}"
        if size > self._max_bytes:
            raise TooLargeError(
                f"video: the job needs {_format_size(size)} for its inputs, segments and result, which exceeds "
                f"{limit}. Split the video, or choose a lower quality or another format."
            )
        with self._store.lock("quota"):
            used_bytes = 0
            disk_bytes = shutil.disk_usage(self._store.root).free - MIN_FREE_BYTES + self._directory.measure_size()
            for other in (*self._store.list_jobs(), *self._store.list_uploads()):
                if other.path != self._directory.path:
                    written, reserved = other.measure_size(), _read_reservation(other)
                    used_bytes += max(written, reserved)
                    disk_bytes -= max(reserved - written, 0)
            remedy = "Delete finished jobs, or retry later."
            if used_bytes + size > self._max_bytes:
                # Not a CapacityError, which a running job waits out: two jobs could wait for each other's space.
                raise UnavailableError(
                    f"The job needs {_format_size(size)}, and other jobs hold {_format_size(used_bytes)} of {limit}. "
                    + remedy,
                    code="full",
                )
            if size > disk_bytes:
                raise UnavailableError(
                    f"The job needs {_format_size(size)}, and the disk of data_directory has "
                    f"{_format_size(max(disk_bytes, 0))} available. {remedy}",
                    code="disk_full",
                )
            # Headroom keeps a growing job from scanning the store at every check.
            size = min(size + min(size // 8, _MAX_HEADROOM_BYTES), self._max_bytes - used_bytes, disk_bytes)
            write_file(self._directory.files / "reserved", str(size))
        self._reserved_bytes = size


def _read_reservation(directory: JobDirectory) -> int:
    return int(read_optional_file(directory.files / "reserved") or 0)


def _format_size(size: int) -> str:
    return ByteSize(size).human_readable()
