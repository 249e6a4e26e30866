"""The CPU back end: reshapes each job's arrays for the kernels."""

import platform
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..device import Device
from ..jobs import Array, Blend, Job, Select, as_bits
from . import loops
from .cores import Cores, count_usable_cores

# With less output than this for each core, waking another costs more than it saves.
BYTES_PER_PART, ZEROS_PER_PART = 2 << 20, 8 << 20

_HALF = np.dtype(np.float16)


def open_devices() -> list[Device]:
    return [CpuDevice()]


class CpuDevice:
    name = kind = "cpu"

    def __init__(self, cores: int | None = None) -> None:
        self.slots = cores or count_usable_cores()
        self.description = f"{platform.machine()}, {self.slots} cores"
        self.cores = Cores(self.slots)

    def run(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            if job.out.size == 0:
                continue
            if isinstance(job, Blend):
                operands = [each.view(np.uint16) if each.dtype == _HALF else each for each in job.with_channel_axis()]
                self._run_loop(loops.mix_images, operands, job.full_scale)
            elif isinstance(job, Select):
                self._run_loop(loops.mix_images, _get_select_operands(job), 1.0)
            else:
                x, out = as_bits(job.x)[..., None], as_bits(job.out)
                self._run_loop(loops.fill_diagonals, [x, out] if x.ndim > 2 else [x[None], out[None]])

    def close(self) -> None:
        self.cores.close()

    def _run_loop(self, kernel: Callable[..., None], operands: list[Array], *scalars: float) -> None:
        loop = loops.compile_kernel(kernel, tuple([operand.dtype for operand in operands]))
        is_mix, out = kernel is loops.mix_images, operands[-1]
        is_one_part = self.slots == 1 or out.nbytes < 2 * BYTES_PER_PART
        if is_one_part and out.ndim == 3 and all(map(_has_dense_rows, operands)):  # the rest costs a small frame's time
            loop(*operands, *scalars)
            return
        for *inputs, out in _merge_leading_axes(operands):
            dense_out = out if _has_dense_rows(out) else np.empty(out.shape, out.dtype)
            arrays = [*map(_to_dense_rows, inputs), dense_out]
            max_parts = out.nbytes // (BYTES_PER_PART if is_mix else ZEROS_PER_PART)
            if max_parts < 2:
                loop(*arrays, *scalars)
            else:
                self._run_parallel(loop, arrays, scalars, max_parts, axis=int(is_mix and len(out) == 1))
            if dense_out is not out:
                out[...] = dense_out

    def _run_parallel(
        self, loop: Callable[..., None], arrays: list[Array], scalars: tuple[float, ...], max_parts: int, axis: int
    ) -> None:
        length = arrays[-1].shape[axis]

        def run_part(index: int, parts: int) -> None:
            region = (slice(None),) * axis + (slice(length * index // parts, length * (index + 1) // parts),)
            loop(*(array[region] for array in arrays), *scalars)

        self.cores.spread(run_part, min(length, max_parts))


def _has_dense_rows(array: Array) -> bool:
    return array.flags.c_contiguous or bool(array[0].flags.c_contiguous)


def _to_dense_rows(array: Array) -> Array:
    """Copies only a view that skips or repeats values within a row."""
    if _has_dense_rows(array):
        return array
    if array.strides[0] == 0:
        return np.broadcast_to(array[0].copy(), array.shape)
    return array.copy()


def _get_select_operands(job: Select) -> list[Array]:
    """`y`, `x`, the condition and `out`, each ending in (rows, pixels, channels)."""
    shape, condition = job.out.shape, job.condition
    per_pixel = condition.shape[-1:] == (1,) and shape[-1] in (3, 4)
    arrays = [
        _broadcast(as_bits(job.y), shape),
        _broadcast(as_bits(job.x), shape),
        _broadcast(condition, (*shape[:-1], 1) if per_pixel else shape),
        as_bits(job.out),
    ]
    index = (None,) * (3 - len(shape) - (not per_pixel)) + ((...,) if per_pixel else (..., None))
    return arrays if index == (...,) else [array[index] for array in arrays]


def _broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _merge_leading_axes(arrays: list[Array]) -> Iterator[list[Array]]:
    """Views with all leading axes merged into one, in several pieces where the strides do not allow that."""
    if arrays[0].ndim == 3:
        yield arrays
        return
    try:
        merged = [array.reshape((-1, *array.shape[-2:]), copy=False) for array in arrays]
    except ValueError:
        for index in range(len(arrays[0])):
            yield from _merge_leading_axes([array[index] for array in arrays])
    else:
        yield merged
