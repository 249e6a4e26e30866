"""Integer counters that the processes of one server share."""

import mmap
import threading

COUNTER_NAMES = (
    *("stills", "videos", "streams", "jobs", "local"),  # admitted work
    "reserved_bytes",
    "buffered_bytes",  # of incomplete stream messages
    "pending_streams",
    "assigned_connections",
    "closed_connections",
    "cpu_percent",
    "job_events",
    "is_ready",
    "is_draining",
)


class Counters:
    """Each process has its own cell of each counter, and each cell has one writer.

    So there is no lock between processes, which a preempted or killed holder would block, and zeroing the cells of a
    killed process releases exactly its share.
    """

    def __init__(self, buffer: mmap.mmap | None = None, process_count: int = 1, process_index: int = 0) -> None:
        self.process_count, self.process_index = process_count, process_index
        cells = memoryview(buffer or bytearray(self.get_size(process_count))).cast("q")
        self._cells = {
            name: cells[index * process_count : (index + 1) * process_count] for index, name in enumerate(COUNTER_NAMES)
        }
        self._lock, self._fence = threading.Lock(), threading.Lock()

    @staticmethod
    def get_size(process_count: int) -> int:
        return 8 * len(COUNTER_NAMES) * process_count

    def get_total(self, name: str) -> int:
        return sum(self._cells[name])

    def get_local(self, name: str) -> int:
        return self._cells[name][self.process_index]

    def list_others(self, name: str) -> list[int]:
        return [value for index, value in enumerate(self._cells[name]) if index != self.process_index]

    def set_local(self, name: str, value: int) -> None:
        self._cells[name][self.process_index] = value

    def add(self, name: str, amount: int) -> None:
        with self._lock:
            self._cells[name][self.process_index] += amount

    def try_add(self, name: str, amount: int, limit: int) -> bool:
        """Adds `amount` unless the total would exceed `limit`. Of two racing processes, at least one sees the other."""
        cells = self._cells[name]
        with self._lock:
            while sum(cells) + amount <= limit:
                cells[self.process_index] += amount
                with self._fence:  # a memory barrier between the store and the loads
                    if sum(cells) <= limit:
                        return True
                cells[self.process_index] -= amount
        return False
