"""The CPU back end: OpenCV, Numba kernels, ONNX Runtime and the host's codecs."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import cv2

from mattestream_kernels.cpu import CpuDevice
from mattestream_kernels.selftest import Check, run_checks

from ...batcher import Batcher
from ...frame import GRAY, RGB, ColorSpace, Frame, Plane, Size
from ...imaging.frames import convert_frame, to_color_frame, to_rgb_array
from ...imaging.planes import apply_gaussian_blur
from ...media.codecs import CODECS
from ...media.codecs.base import Decoder, DecoderConfig, Encoder
from ...metrics import Meter
from ...models.registry import ModelSpec
from ...refinement.morphology import dilate_matte
from ...scheduler import Scheduler
from ..base import Backend, Layer, MatteRefinement, Model
from .blur import blur_background
from .compositor import HostCompositor
from .guided_filter import apply_guided_filter
from .onnx_model import OnnxModel
from .resample import resample_frame

_MAX_RECURRENT_THREADS = 16


class CpuBackend(Backend):
    name = "cpu"
    device_stages = frozenset()

    def __init__(self, device: CpuDevice, scheduler: Scheduler, meter: Meter, model_threads: int) -> None:
        super().__init__(self, meter)
        self._device, self._model_threads = device, model_threads
        self._compositor = HostCompositor(self, device.run)
        self.description, self.concurrency = device.description, device.slots
        # A larger batch would run on one core while the others are idle.
        self.batcher = Batcher(scheduler.executor, device.slots, 1, partial(meter.record_batch, self.name))

    def run_self_test(self) -> Iterator[Check]:
        return run_checks(self._device)

    def close(self) -> None:
        self._device.close()

    def create_decoder(self, codec: str, config: DecoderConfig) -> Decoder:
        return CODECS.get(codec, CODECS["png"]).decoder(config)  # an image codec's decoder reads every image format

    def create_encoder(self, codec: str) -> Encoder:
        return CODECS[codec].encoder()

    def load_model(self, spec: ModelSpec, path: Path) -> Model:
        if spec.state_tensors:  # one video's frames run one at a time, so only threads can give it every core
            thread_count = max(self._model_threads, min(self.concurrency, _MAX_RECURRENT_THREADS))
            return OnnxModel(spec, path, thread_count, self._has_spare_cores)
        return OnnxModel(spec, path, 1 if spec.output == "probability" else self._model_threads)

    def _has_spare_cores(self) -> bool:
        return self._device.cores.unavailable_count < max(self.concurrency - 1, 1)

    def convert_frame(self, frame: Frame, space: ColorSpace, size: Size | None = None) -> Frame:
        return convert_frame(frame, space) if size is None else Frame((to_rgb_array(to_color_frame(frame), size),), RGB)

    def resize_frame(self, frame: Frame, size: Size) -> Frame:
        return frame if size == frame.size else resample_frame(frame, size)

    def blur_frame(self, frame: Frame, radius: float) -> Frame:
        return blur_background(frame, radius)

    def upsample_matte(self, frame: Frame, coefficients: Any) -> Frame:
        return apply_guided_filter(frame, coefficients)

    def refine_matte(self, matte: Frame, refinement: MatteRefinement) -> Frame:
        alpha: Any = 255 - matte.planes[0] if refinement.invert else matte.planes[0]
        if refinement.threshold is not None:
            alpha = cv2.threshold(alpha, refinement.threshold - 1, 255, cv2.THRESH_BINARY)[1]
        if refinement.dilate:
            alpha = dilate_matte(alpha, refinement.dilate)
        if refinement.feather:
            alpha = apply_gaussian_blur(alpha, refinement.feather)
        if refinement.floor:
            alpha = cv2.threshold(alpha, refinement.floor, 0, cv2.THRESH_TOZERO)[1]
        return Frame((alpha,), GRAY)

    def multiply_mattes(self, first: Frame, second: Frame) -> Frame:
        return Frame((cast(Plane, cv2.multiply(first.planes[0], second.planes[0], scale=1 / 255)),), GRAY)

    def composite_layers(self, background: Layer | None, layers: Sequence[Layer]) -> Frame:
        self.meter.record_batch(self.name, 1)
        return self._compositor.composite_layers(background, layers)
