"""The resources that all sessions of one engine share."""

import math
from functools import partial

from mattestream_kernels.cpu import CpuDevice

from .admission import Admission, Reservation
from .backends.cpu import CpuBackend
from .compositing.cache import FrameCache
from .counters import Counters
from .devices import DevicePool
from .media.limits import DecodeLimits
from .metrics import Meter
from .models.store import ModelStore
from .scheduler import Scheduler
from .settings import Settings

MAX_FRAMES_IN_FLIGHT = 16  # of one session
DECODING_BYTES_PER_PIXEL = 16  # the peak, for the most expensive image format


class Runtime:
    def __init__(self, settings: Settings, meter: Meter, is_serving: bool, counters: Counters | None = None) -> None:
        self.settings, self.meter = settings, meter
        device = self._cpu_device = CpuDevice(settings.workers)
        self.worker_count = device.slots
        # One session may use `worker_count` threads. The others serve the next client, or wait for an accelerator.
        # With several processes, each needs only its share of the cores, or enough for one session.
        share = math.ceil(self.worker_count / counters.process_count) if counters else self.worker_count
        self._max_step_count = 2 * min(self.worker_count, max(share, MAX_FRAMES_IN_FLIGHT))
        self.scheduler = Scheduler(self._max_step_count + 2)
        self.cpu = CpuBackend(device, self.scheduler, meter, settings.model_threads)
        self.devices = DevicePool(settings.device, self.cpu)
        counts = {"stills": settings.max_requests, "videos": settings.max_videos, "streams": settings.max_streams}
        self.admission = Admission(counts | {"jobs": settings.max_running_jobs}, settings.max_memory_bytes, counters)
        self.cache = FrameCache(settings.cache_bytes)
        self.models = ModelStore(settings, is_serving)
        self.set_core_share(self.worker_count)

    def set_core_share(self, core_count: int) -> None:
        """The part of `worker_count` that the server's other processes leave to this one."""
        self.core_share = core_count
        self._cpu_device.cores.unavailable_count = self.worker_count - core_count
        # Steps on an accelerator mostly wait for it. Two threads stay free for the batcher and for demuxing.
        is_on_cpu = self.devices.backends == [self.cpu]
        self.scheduler.concurrency = min(core_count, self._max_step_count) if is_on_cpu else self._max_step_count

    def create_image_limits(
        self, field: str, reservation: Reservation, retained_bytes_per_pixel: int = 0
    ) -> DecodeLimits:
        """Limits that reserve the decoder's memory while it runs, and afterwards what the caller retains."""
        purpose = f"decoding {field}"

        def reserve(pixel_count: int) -> None:
            reservation.reserve(field, pixel_count * retained_bytes_per_pixel)
            reservation.reserve(purpose, pixel_count * (DECODING_BYTES_PER_PIXEL - retained_bytes_per_pixel))

        release = partial(reservation.release, purpose)
        return DecodeLimits(field, self.settings.max_still_pixels, reserve=reserve, decoded=release)

    def close(self) -> None:
        """Waits for the steps that are running. Frames that have not completed fail."""
        self.scheduler.close()
        self.devices.close()
