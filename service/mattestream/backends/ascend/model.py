"""A `Model` on the chip. For RVM, one round uploads the frame, runs the network and upsamples the matte."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mattestream_kernels.ascend.buffers import Region
from mattestream_kernels.ascend.chip import Chip
from mattestream_kernels.ascend.models import Binding, Execution, OfflineModel

from ...frame import RGB, Frame, Plane, Size
from ...imaging import color
from ...imaging.frames import to_color_frame
from ...imaging.planes import resize
from ...models.registry import ModelSpec
from ..base import State
from .bindings import COEFFICIENT_SIDE, IMAGE_INPUT, get_state_input
from .cache import CacheEntry
from .subjects import DeviceSubject
from .tiles import MAX_TILE_COUNT, TILE_HEIGHT, TILE_WIDTH, TileLayout


@dataclass(frozen=True)
class CompiledSpec(ModelSpec):
    sizes: tuple[Size, ...] = ()

    def get_input_size(self, frame_size: Size, pixel_count: float) -> Size:
        """The compiled size with the nearest aspect ratio."""
        return min(self.sizes, key=lambda size: abs(math.log(size[0] * frame_size[1] / (size[1] * frame_size[0]))))


@dataclass(frozen=True, slots=True)
class ModelInput(Frame):
    """Refers to the frame that it was resized from, so that both share one upload."""

    source: Frame | None = None


class DevicePrediction(NamedTuple):
    chip: Chip
    coefficients: Region
    size: Size
    source: Frame
    subject: DeviceSubject | None  # of `source`, unless that has more than `MAX_TILE_COUNT` tiles

    def download_coefficients(self) -> NDArray[np.float32]:
        padded = self.chip.download_region(self.coefficients).view(np.float16)
        return padded.reshape(8, COEFFICIENT_SIDE, -1)[:, : self.size[1], : self.size[0]].astype(np.float32)


class AscendModel:
    def __init__(self, chip: Chip, spec: ModelSpec, entry: CacheEntry) -> None:
        self._chip = chip
        self._networks = {size: chip.load_model(entry.get_network_path(size)) for size in entry.list_sizes()}
        variants = (False, True) if spec.output == "coefficients" else ()
        self._filters = {is_yuv: chip.load_model(entry.get_filter_path(is_yuv)) for is_yuv in variants}
        self.spec: ModelSpec = CompiledSpec(**vars(spec), sizes=tuple(self._networks))

    def predict_mattes(
        self, frames: Sequence[Frame], states: Sequence[State | None]
    ) -> tuple[Sequence[Any], Sequence[State]]:
        predictions, next_states = zip(*map(self._predict_matte, frames, states), strict=True)
        return predictions, next_states

    def _predict_matte(self, frame: Frame, state: list[Region] | None) -> tuple[Any, State]:
        size = self.spec.get_input_size(frame.size, 0)
        network, image = self._networks[size], resize(frame.planes[0], size).transpose(2, 0, 1)
        if not self._filters:
            matte = np.empty(size[::-1], np.uint8)
            self._chip.run_models([Execution(network, {IMAGE_INPUT: image}, [matte])])
            return resize(matte, frame.size), []

        # The next state has its own buffer, because an output must not alias an input.
        coefficient_bytes, *state_sizes = network.output_sizes
        (coefficients,) = self._chip.buffers.acquire_regions([coefficient_bytes])
        next_state = self._chip.buffers.acquire_regions(state_sizes)
        tensors: Sequence[Binding] = state or [np.zeros(state_size, np.uint8) for state_size in state_sizes]
        inputs = {IMAGE_INPUT: image, **{get_state_input(index): tensor for index, tensor in enumerate(tensors)}}
        executions = [Execution(network, inputs, [coefficients, *next_state])]

        source = frame.source if isinstance(frame, ModelInput) and frame.source else frame
        guide, subject = to_color_frame(source), None
        if len((layout := TileLayout(guide.size, guide.space)).origins) <= MAX_TILE_COUNT:
            subject = DeviceSubject(self._chip, layout)
            tiles = layout.pack_planes(guide.planes)
            executions += _plan_upsampling(self._filters[guide.space.is_yuv], coefficients, size, tiles, subject)
        self._chip.run_models(executions)
        return DevicePrediction(self._chip, coefficients, size, source, subject), next_state


def _plan_upsampling(
    model: OfflineModel, coefficients: Region, coefficient_size: Size, tiles: Plane, subject: DeviceSubject
) -> Iterator[Execution]:
    layout = subject.layout
    columns = _locate_samples(layout.size[0], coefficient_size[0], TILE_WIDTH)
    rows = _locate_samples(layout.size[1], coefficient_size[1], TILE_HEIGHT)
    shared: dict[str, Binding] = {"coefficients": coefficients}
    if layout.space.is_yuv:
        matrices = color.get_affine_transform(layout.space, RGB), color.get_affine_transform(RGB, layout.space)
        shared["matrices"] = np.array(matrices, np.float32)
    for index, (top, left) in enumerate(layout.origins):
        pixels = tiles[index * layout.stride :][: layout.tile_bytes]
        inputs: dict[str, Binding] = {**shared, "pixels": pixels, "rows": rows[top], "columns": columns[left]}
        yield Execution(model, inputs, subject.get_tile_regions(index))


def _locate_samples(length: int, sample_count: int, tile_length: int) -> dict[int, NDArray[np.float32]]:
    """By tile origin: for each pixel, the preceding sample for bilinear interpolation, and the weight of the next."""
    locations = {}
    for origin in range(0, length, tile_length):
        pixels = np.arange(origin, origin + tile_length).clip(max=length - 1)
        positions = ((pixels + 0.5) * sample_count / length - 0.5).clip(0, sample_count - 1)
        locations[origin] = np.array(np.divmod(positions, 1), np.float32)
    return locations
