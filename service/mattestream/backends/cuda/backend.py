"""`Backend` on one GPU. Planes on the device are `uint8` tensors with dense rows."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from mattestream_kernels.cuda.gpu import Gpu
from mattestream_kernels.selftest import Check, run_checks

from ...batcher import Batcher
from ...frame import GRAY, ColorSpace, Frame, Size
from ...models.registry import ModelSpec
from ..base import Backend, Layer, MatteRefinement, Model
from . import blur, pixels, transfers
from .compositor import CudaCompositor, multiply_levels
from .model import BATCH_SIZES, CudaModel
from .resample import resample_frame
from .selftest import run_frame_checks

log = logging.getLogger(__name__)


class CudaBackend(Backend):
    device_stages = frozenset({"matte", "composite"})

    def __init__(self, gpu: Gpu, host: Backend) -> None:
        super().__init__(host, host.meter)
        self.gpu, self.name, self.description, self.concurrency = gpu, gpu.name, gpu.description, gpu.slots
        self._compositor = CudaCompositor(self)
        self._executor = ThreadPoolExecutor(gpu.slots, gpu.name)
        self.batcher = Batcher(self._executor, gpu.slots, BATCH_SIZES[-1], partial(self.meter.record_batch, self.name))

    def run_self_test(self) -> Iterator[Check]:
        yield from run_checks(self.gpu)
        yield from run_frame_checks(self)

    def close(self) -> None:
        self._executor.shutdown()

    def upload_frame(self, frame: Frame) -> Frame:
        return transfers.upload_frame(self.gpu, frame)

    def download_frame(self, frame: Frame) -> Frame:
        return transfers.download_frame(self.gpu, frame)

    def import_tensor(self, tensor: Any) -> Frame:
        return transfers.import_tensor(self.gpu, tensor)

    def export_tensor(self, frame: Frame, like: Any) -> Any:
        return transfers.export_tensor(self.gpu, frame, like.device)

    def load_model(self, spec: ModelSpec, path: Path) -> Model:
        try:
            return CudaModel(self.gpu, spec, path)
        except NotImplementedError as error:
            if spec.output == "coefficients":  # `upsample_matte` needs them on the device
                raise
            log.warning("%s runs on the CPU, because onnx2torch cannot convert it: %s", spec.name, error)
            return super().load_model(spec, path)

    def convert_frame(self, frame: Frame, space: ColorSpace, size: Size | None = None) -> Frame:
        if size is None and (frame.space == space or frame.space.profile != space.profile):
            return super().convert_frame(frame, space)  # ICC profiles need Little CMS
        with self.gpu.activate():
            return pixels.convert_frame(frame, space) if size is None else pixels.resize_to_rgb(frame, size)

    def resize_frame(self, frame: Frame, size: Size) -> Frame:
        with self.gpu.activate():
            return frame if size == frame.size else resample_frame(frame, size)

    def blur_frame(self, frame: Frame, radius: float) -> Frame:
        with self.gpu.activate():
            return blur.blur_background(frame, radius)

    def upsample_matte(self, frame: Frame, coefficients: Any) -> Frame:
        with self.gpu.activate():
            return pixels.apply_guided_filter(frame, coefficients)

    def refine_matte(self, matte: Frame, refinement: MatteRefinement) -> Frame:
        if refinement.dilate:
            return super().refine_matte(matte, refinement)
        alpha: Any = matte.planes[0]
        with self.gpu.activate():
            if refinement.invert:
                alpha = 255 - alpha
            if refinement.threshold is not None:
                alpha = (alpha >= refinement.threshold).byte() * 255
            if refinement.feather:
                alpha = blur.feather_matte(alpha, refinement.feather)
            if refinement.floor:
                alpha = alpha * (alpha > refinement.floor)
        return Frame((alpha,), GRAY)

    def multiply_mattes(self, first: Frame, second: Frame) -> Frame:
        with self.gpu.activate():
            return Frame((multiply_levels(first.planes[0], second.planes[0]),), GRAY)

    def composite_layers(self, background: Layer | None, layers: Sequence[Layer]) -> Frame:
        with self.gpu.activate():
            return self._compositor.composite_layers(background, layers)
