"""The measurements that the pipeline reports."""

import time


class Stopwatch:
    """The seconds that one frame spends in each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._stage_start = time.perf_counter()

    def end_stage(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._stage_start = now - self._stage_start, now


class Meter:
    """Discards every measurement. The server's subclass feeds `/metrics`."""

    def record_frame(self, stopwatch: Stopwatch) -> None:
        pass

    def record_batch(self, device: str, frame_count: int) -> None:
        pass

    def record_host_fallback(self, device: str, operation: str) -> None:
        pass
