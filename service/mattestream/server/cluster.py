"""What the processes of one server share: counters, and each one's latest status. A single process is a cluster too."""

import mmap
import secrets
import struct
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from ..counters import COUNTER_NAMES, Counters

_STATUS_BYTES = 64 << 10
_STATUS_HEADER = struct.Struct("II")  # the length and the CRC-32, which detects a concurrent write
_READ_ATTEMPT_COUNT = 20
_STATE_FILE = "state"


class Membership(NamedTuple):
    """Identifies one worker process. `directory` holds the shared state and the metrics."""

    cluster_id: str
    directory: Path
    process_count: int
    process_index: int


class Cluster:
    def __init__(self, membership: Membership | None = None) -> None:
        self.id = membership.cluster_id if membership else create_cluster_id()
        self.directory = membership and membership.directory
        if membership:
            with (membership.directory / _STATE_FILE).open("r+b") as file:
                self._memory = mmap.mmap(file.fileno(), 0)
            self.counters = Counters(self._memory, membership.process_count, membership.process_index)
        else:
            self._memory, self.counters = mmap.mmap(-1, _get_state_size(1)), Counters()

    def write_status(self, status: bytes) -> None:
        data = _STATUS_HEADER.pack(len(status), zlib.crc32(status)) + status
        if len(data) <= _STATUS_BYTES:
            offset = self._get_status_offset(self.counters.process_index)
            self._memory[offset : offset + len(data)] = data

    def read_other_statuses(self) -> dict[int, bytes]:
        """By process index. A process that has not started has none."""
        indexes = (index for index in range(self.counters.process_count) if index != self.counters.process_index)
        return {index: status for index in indexes if (status := self._read_status(index))}

    def get_connection_count(self) -> int:
        """Of this process, including those that it has yet to receive."""
        return self.counters.get_local("assigned_connections") - self.counters.get_local("closed_connections")

    def release_process(self) -> None:
        """The supervisor calls this once the process has exited."""
        self.write_status(b"")
        for name in set(COUNTER_NAMES) - {"job_events", "is_ready", "is_draining"}:  # these describe the server
            self.counters.set_local(name, 0)

    def _read_status(self, process_index: int) -> bytes:
        offset = self._get_status_offset(process_index)
        start = offset + _STATUS_HEADER.size
        for _ in range(_READ_ATTEMPT_COUNT):
            length, checksum = _STATUS_HEADER.unpack_from(self._memory, offset)
            if zlib.crc32(status := self._memory[start : start + length]) == checksum:
                return status
            time.sleep(0.001)
        return b""

    def _get_status_offset(self, process_index: int) -> int:
        return Counters.get_size(self.counters.process_count) + process_index * _STATUS_BYTES


def create_cluster_id() -> str:
    return secrets.token_hex(8)


def create_memberships(directory: Path, process_count: int) -> list[Membership]:
    # Written in full, because a store into a sparse file on a full disk would raise SIGBUS.
    (directory / _STATE_FILE).write_bytes(bytes(_get_state_size(process_count)))
    cluster_id = create_cluster_id()
    return [Membership(cluster_id, directory, process_count, index) for index in range(process_count)]


def _get_state_size(process_count: int) -> int:
    return Counters.get_size(process_count) + process_count * _STATUS_BYTES
