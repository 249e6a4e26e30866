"""One chip as a `Backend`: it runs the networks that have been compiled, and the compositing kernels in batches."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from mattestream_kernels import DeviceFault, Job
from mattestream_kernels.ascend import limits
from mattestream_kernels.ascend.chip import Chip
from mattestream_kernels.ascend.pieces import DeviceBlend
from mattestream_kernels.ascend.runtime import AclError
from mattestream_kernels.selftest import Check, run_checks

from ...batcher import Batcher
from ...frame import ColorSpace, Frame, Size
from ...models.registry import ModelSpec
from ..base import Backend, Layer, Model
from ..cpu.compositor import HostCompositor
from .cache import CacheEntry, list_compiled_specs
from .model import AscendModel, DevicePrediction, ModelInput
from .subjects import DeviceSubject, download_frame, find_subject
from .tiles import TileCache
from .verification import verify_model

MAX_BATCH_SIZE = 16

log = logging.getLogger(__name__)


class AscendBackend(Backend):
    def __init__(self, chip: Chip, host: Backend) -> None:
        super().__init__(host, host.meter)
        self.name, self.description, self.concurrency = chip.name, chip.description, chip.slots
        specs = list_compiled_specs(chip.target)
        self.compiled_model_names = [spec.name for spec in specs]
        self._recurrent_model_names = {spec.name for spec in specs if spec.state_tensors}
        self.device_stages = frozenset(("composite", "matte") if self.runs_recurrent_model else ("composite",))
        self._chip, self._tile_cache = chip, TileCache()
        self._compositor = HostCompositor(host, self._run_jobs)
        # Models that fall back to the CPU use this batcher too, and must be able to use every core.
        model_concurrency = limits.MODEL_SLOTS + host.concurrency
        self._executor = ThreadPoolExecutor(chip.slots + model_concurrency, chip.name)
        on_batch = partial(self.meter.record_batch, self.name)
        self.batcher = Batcher(self._executor, model_concurrency, 1, on_batch)
        self._job_batcher = Batcher(self._executor, chip.slots, MAX_BATCH_SIZE, on_batch)

    @property
    def runs_recurrent_model(self) -> bool:
        return "rvm" in self._recurrent_model_names

    def run_self_test(self) -> Iterator[Check]:
        return run_checks(self._chip)

    def close(self) -> None:
        self._executor.shutdown()
        self._chip.close()

    def download_frame(self, frame: Frame) -> Frame:
        return download_frame(frame)

    def load_model(self, spec: ModelSpec, path: Path) -> Model:
        """A model that is not compiled, or that fails its comparison with the CPU, runs on the CPU."""
        entry = CacheEntry(self._chip.target, spec, path)
        try:
            if entry.rejection_path.exists():
                raise ValueError(entry.rejection_path.read_text())
            if not (sizes := entry.list_sizes()):
                raise ValueError(
                    f"it is not in {entry.directory}; run `mattestream models --device ascend {spec.name}`"
                )
            model = AscendModel(self._chip, spec, entry)
            verify_model(self, model, self.host.load_model(spec, path), sizes)
        except (AclError, DeviceFault, OSError, ValueError) as cause:  # after a fault, the next blend retires the chip
            log.warning("%s runs on the CPU, not on %s: %s", spec.name, self.name, cause)
            if spec.name in self.compiled_model_names:
                self.device_stages -= {"matte"}
            self._recurrent_model_names.discard(spec.name)
            return super().load_model(spec, path)
        log.info("%s runs on %s.", spec.name, self.name)
        return model

    def convert_frame(self, frame: Frame, space: ColorSpace, size: Size | None = None) -> Frame:
        if size is None:
            return super().convert_frame(frame, space)
        source = download_frame(frame)
        return ModelInput(self.host.convert_frame(source, space, size).planes, space, source=source)

    def upsample_matte(self, frame: Frame, coefficients: Any) -> Frame:
        if isinstance(coefficients, DevicePrediction):
            if coefficients.subject and coefficients.source is frame:
                return coefficients.subject.to_frame()
            coefficients = coefficients.download_coefficients()
        return super().upsample_matte(frame, coefficients)

    def composite_layers(self, background: Layer | None, layers: Sequence[Layer]) -> Frame:
        background = background and _download_layer(background)
        subject = find_subject(layers[0].frame)
        if background and subject and background.frame.size == subject.layout.size:
            background, layers = Layer(self._blend_subject(background, subject)), layers[1:]
            if not layers:
                return background.frame
        return self._compositor.composite_layers(background, list(map(_download_layer, layers)))

    def _blend_subject(self, background: Layer, subject: DeviceSubject) -> Frame:
        layout, frame = subject.layout, background.frame
        tiles = (
            self._tile_cache.get_tiles(frame, layout) if background.is_constant else layout.pack_planes(frame.planes)
        )
        self._run_jobs([job := subject.plan_blend(tiles, background.is_constant)])
        return Frame(layout.unpack_planes(job.out), layout.space)

    def _run_jobs(self, jobs: Sequence[Job | DeviceBlend]) -> None:
        self._job_batcher.submit(self._run_batch, None, jobs).result()

    def _run_batch(self, frames: list[Sequence[Job | DeviceBlend]]) -> list[None]:
        self._chip.run([job for jobs in frames for job in jobs])
        return [None] * len(frames)


def _download_layer(layer: Layer) -> Layer:
    return layer._replace(frame=download_frame(layer.frame))
