"""The metrics of `/metrics`."""

from collections.abc import Iterator
from functools import cache, partial

from prometheus_client import REGISTRY, Counter, Histogram, ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ..engine import Engine
from ..metrics import Meter, Stopwatch
from .cluster import Cluster
from .status import ProcessStatus, collect_statuses, merge_devices

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)

_REQUESTS = Counter("mattestream_requests", "Finished requests and streams.", ["route", "status"])
_FRAMES = Counter("mattestream_frames", "Composited frames.")
_DROPS = Counter("mattestream_dropped_frames", "Stream frames reported as `dropped`.", ["reason"])
_FALLBACKS = Counter("mattestream_host_fallbacks", "Operations that a device left to the CPU.", ["device", "operation"])
_BATCH_SIZE = Histogram("mattestream_batch_size", "Frames in a device's batch.", ["device"], buckets=(1, 2, 4, 8, 16))
_STAGE_SECONDS = Histogram("mattestream_stage_seconds", "A frame's time in each stage.", ["stage"], buckets=_SECONDS)

# A label lookup takes several times longer than an increment.
get_request_counter, get_drop_counter = cache(_REQUESTS.labels), cache(_DROPS.labels)
_get_batch_histogram, _get_fallback_counter = cache(_BATCH_SIZE.labels), cache(_FALLBACKS.labels)
_STAGES = {stage: _STAGE_SECONDS.labels(stage) for stage in ("queue", "decode", "matte", "blend", "encode")}


class PrometheusMeter(Meter):
    def record_frame(self, stopwatch: Stopwatch) -> None:
        _FRAMES.inc()
        for stage, seconds in stopwatch.seconds.items():
            _STAGES[stage].observe(seconds)

    def record_batch(self, device: str, frame_count: int) -> None:
        _get_batch_histogram(device).observe(frame_count)

    def record_host_fallback(self, device: str, operation: str) -> None:
        _get_fallback_counter(device, operation).inc()


def generate_report(engine: Engine, cluster: Cluster) -> bytes:
    statuses = collect_statuses(engine, cluster)
    totals = _WorkerTotals(cluster, statuses) if cluster.directory else REGISTRY
    return generate_latest(totals) + generate_latest(_Gauges(engine, statuses))


class _Gauges(Collector):
    def __init__(self, engine: Engine, statuses: dict[int, ProcessStatus]) -> None:
        self._admission, self._statuses = engine.admission, statuses.values()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        get_total, queue_depth = self._admission.counters.get_total, sum(each.queue_depth for each in self._statuses)
        yield GaugeMetricFamily("mattestream_queue_depth", "Frames waiting for a worker.", queue_depth)
        yield GaugeMetricFamily(
            "mattestream_reserved_bytes", "Memory reserved by the work in progress.", get_total("reserved_bytes")
        )
        admitted = GaugeMetricFamily("mattestream_admitted", "Work in progress.", labels=["kind"])
        for kind in self._admission.max_counts:
            admitted.add_metric([kind], get_total(kind))
        yield admitted
        up = GaugeMetricFamily("mattestream_device_up", "1 until a device faults, then 0.", labels=["device"])
        for device in merge_devices(self._statuses):
            up.add_metric([device.name], device.healthy)
        yield up
        yield GaugeMetricFamily("mattestream_processes", "Processes that serve requests.", len(self._statuses))


class _WorkerTotals(Collector):
    """Counters and histograms include the workers that have exited, so they never decrease."""

    def __init__(self, cluster: Cluster, statuses: dict[int, ProcessStatus]) -> None:
        self._directory, self._statuses = cluster.directory, statuses

    def collect(self) -> Iterator[Metric]:
        yield from MultiProcessCollector(None, self._directory).collect()  # type: ignore[no-untyped-call]
        connections = GaugeMetricFamily("mattestream_connections", "Open connections.", labels=["process"])
        usage: dict[str, Metric] = {}
        for index, status in sorted(self._statuses.items()):
            connections.add_metric([str(index)], status.connection_count)
            for family in ProcessCollector(pid=partial(int, status.pid), registry=None).collect():
                merged = usage.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                for sample in family.samples:
                    merged.add_sample(sample.name, {"process": str(index)}, sample.value)
        yield from (connections, *usage.values())
