"""The CPU kernels, as LLVM vectors that become AVX or NEON.

Arrays are (rows, pixels, channels) with dense rows. A `uint16` array holds float16, unless the mask is `bool`.

The auto-vectorizer fails when `out` is an input, cannot broadcast one mask value to three channels cheaply, and has no
float16. The intrinsics are in the kernels' file so that a change to them invalidates Numba's cache.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..jit import compile_loop
from ..jobs import Array

_BYTE, _WORD, _INT, _FLOAT = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()

_CACHE_LINE, _PREFETCH_BYTES = 64, 6144


class _Span:
    """Emits the code for a fixed number of pixels in one row."""

    def __init__(self, builder: Any, lanes: int, channels: int, image_type: Any, mask_type: Any) -> None:
        self.ir = builder
        self.lanes, self.channels = lanes, channels
        self.image_type, self.mask_type = image_type, mask_type

    def emit(self, back: Any, front: Any, mask: Any, out: Any, scale: Any, remaining_count: Any) -> None:
        self.prefetch_inputs(back, front, mask, out, remaining_count)
        weights = self.load(mask, 0)
        selects = self.mask_type == types.boolean
        exact = self.mask_type == self.image_type == types.uint8

        def mix_parts() -> None:
            for part in range(self.channels):
                lane_indices = [(part * self.lanes + lane) // self.channels for lane in range(self.lanes)]
                operands = self.load(back, part), self.load(front, part), self.shuffle(weights, lane_indices)
                if selects:
                    self.store(out, part, self.select_values(*operands))
                else:
                    self.store(
                        out, part, self.blend_exactly(*operands) if exact else self.blend_floats(*operands, scale)
                    )

        # Most of a matte is all subject or all background. There, only one image has to be read.
        if self.mask_type in (types.boolean, types.uint8):
            is_front, is_back = self.all_equal(weights, 1 if selects else 255), self.all_equal(weights, 0)
        else:
            fractions = self.to_fractions(weights, scale)
            is_front, is_back = self.all_equal(fractions, 1), self.all_equal(fractions, 0)
        with self.ir.if_else(self.ir.or_(is_front, is_back)) as (flat, edge):
            with flat:
                source = self.ir.select(is_front, front, back)
                with self.ir.if_then(self.ir.icmp_unsigned("!=", source, out)):
                    for part in range(self.channels):
                        self.store(out, part, self.load(source, part))
            with edge:
                mix_parts()

    def select_values(self, back: Any, front: Any, condition: Any) -> Any:
        return self.ir.select(self.ir.icmp_unsigned("!=", condition, self.create_constant(_BYTE, 0)), front, back)

    def blend_exactly(self, back: Any, front: Any, weight: Any) -> Any:
        """`x = f*m + b*(255-m) + 128; (x + (x >> 8)) >> 8` is the rounded quotient by 255, in 16 bits."""
        code, eight = self.ir, self.create_constant(_WORD, 8)
        b, f, m, rest = (
            code.zext(value, self.get_vector_type(_WORD)) for value in (back, front, weight, code.not_(weight))
        )
        x = code.add(code.add(code.mul(f, m), code.mul(b, rest)), self.create_constant(_WORD, 128))
        return code.trunc(code.lshr(code.add(x, code.lshr(x, eight)), eight), self.get_vector_type(_BYTE))

    def blend_floats(self, back: Any, front: Any, weight: Any, scale: Any) -> Any:
        code = self.ir
        b, f = self.widen(back, self.image_type), self.widen(front, self.image_type)
        fraction = self.to_fractions(weight, scale)
        result = code.fadd(b, code.fmul(code.fsub(f, b), fraction))
        if self.image_type != types.uint8:  # as in a flat span, regardless of rounding or a NaN in the other image
            for level, source in ((0, b), (1, f)):
                result = code.select(
                    code.fcmp_ordered("==", fraction, self.create_constant(_FLOAT, level)), source, result
                )
        if self.image_type == types.uint16:
            return code.bitcast(code.fptrunc(result, self.get_vector_type(ir.HalfType())), self.get_vector_type(_WORD))
        if self.image_type == types.uint8:
            for comparison, bound in ((">", self.create_constant(_FLOAT, 0)), ("<", self.create_constant(_FLOAT, 255))):
                result = code.select(code.fcmp_ordered(comparison, result, bound), result, bound)
            rounded = code.fptosi(code.fadd(result, self.create_constant(_FLOAT, 0.5)), self.get_vector_type(_INT))
            return code.trunc(rounded, self.get_vector_type(_BYTE))
        return result

    def to_fractions(self, weights: Any, scale: Any) -> Any:
        scales = self.shuffle(self.ir.bitcast(scale, ir.VectorType(_FLOAT, 1)), [0] * self.lanes)
        return self.ir.fmul(self.widen(weights, self.mask_type), scales)

    def widen(self, vector: Any, stored_as: Any) -> Any:
        floats = self.get_vector_type(_FLOAT)
        if stored_as == types.uint8:
            return self.ir.uitofp(vector, floats)
        if stored_as == types.uint16:
            return self.ir.fpext(self.ir.bitcast(vector, self.get_vector_type(ir.HalfType())), floats)
        return self.ir.fptrunc(vector, floats) if stored_as == types.float64 else vector

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.ir.shuffle_vector(vector, vector, ir.Constant(self.get_vector_type(_INT), lanes))

    def all_equal(self, vector: Any, value: int) -> Any:
        compare = self.ir.fcmp_ordered if vector.type.element == _FLOAT else self.ir.icmp_unsigned
        lanes = compare("==", vector, self.create_constant(vector.type.element, value))
        bits = ir.IntType(self.lanes)
        return self.ir.icmp_unsigned("==", self.ir.bitcast(lanes, bits), bits(-1))

    def prefetch_inputs(self, back: Any, front: Any, mask: Any, out: Any, remaining_count: Any) -> None:
        """A sample of the mask ahead tells which image will be read there. Fetching both costs memory bandwidth."""
        code = self.ir
        self.prefetch(mask, self.mask_type, 1, 2 * _PREFETCH_BYTES)
        if self.channels == 1 or self.mask_type not in (types.boolean, types.uint8):  # the sample costs more there
            for image in (back, front):
                self.prefetch(image, self.image_type, self.channels)
            return
        distance = remaining_count.type(_PREFETCH_BYTES * 8 // self.image_type.bitwidth // self.channels)
        offset = code.select(code.icmp_signed("<", distance, remaining_count), distance, distance.type(0))
        is_back = code.icmp_unsigned("==", code.load(code.gep(mask, [offset])), _BYTE(0))
        source = code.select(is_back, back, front)
        with code.if_then(code.icmp_unsigned("!=", source, out)):
            self.prefetch(source, self.image_type, self.channels)

    def prefetch(self, start: Any, stored_as: Any, parts: int, distance: int = _PREFETCH_BYTES) -> None:
        """The processor's own prefetcher stops at each page, and loses track when the source switches."""
        code, pointer = self.ir, _BYTE.as_pointer()
        hint = code.module.declare_intrinsic(
            "llvm.prefetch.p0", fnty=ir.FunctionType(ir.VoidType(), [pointer, *[_INT] * 3])
        )
        for line in range(parts * self.lanes * getattr(stored_as, "bitwidth", 8) // 8 // _CACHE_LINE):
            ahead = code.gep(code.bitcast(start, pointer), [_INT(distance + line * _CACHE_LINE)])
            code.call(hint, [ahead, _INT(0), _INT(3), _INT(1)])  # to read, to keep close, as data

    def load(self, start: Any, part: int) -> Any:
        return self.ir.load(self.get_address(start, part), align=1)

    def store(self, start: Any, part: int, vector: Any) -> None:
        self.ir.store(vector, self.get_address(start, part), align=1)

    def get_address(self, start: Any, part: int) -> Any:
        """Interleaved pixels take one vector per channel; LLVM is ten times slower on a single one of 3x the width."""
        first = self.ir.gep(start, [_INT(part * self.lanes)])
        return self.ir.bitcast(first, self.get_vector_type(start.type.pointee).as_pointer())

    def get_vector_type(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes)

    def create_constant(self, element: Any, value: float) -> Any:
        return ir.Constant(self.get_vector_type(element), [value] * self.lanes)


def _create_row_mixer(channels: int) -> Any:
    """An intrinsic that mixes one row in which `channels` values share each mask value."""

    def typer(_: Any, arrays: Any, row: Any, pixels: Any, scale: Any) -> tuple[Any, Any]:
        image_type, mask_type = arrays[0].dtype, arrays[2].dtype

        def generate_code(context: Any, code: Any, signature: Any, arguments: Any) -> None:
            structs, row, pixels, scale = arguments
            starts = []
            for index, array_type in enumerate(arrays):
                array = context.make_array(array_type)(context, code, code.extract_value(structs, index))
                offset = code.mul(row, code.extract_value(array.strides, 0))
                start = code.gep(code.bitcast(array.data, _BYTE.as_pointer()), [offset])
                starts.append(code.bitcast(start, context.get_data_type(array_type.dtype).as_pointer()))
            index_type = pixels.type
            done = index_type(0)
            for width in (64 if image_type == types.uint8 and mask_type != types.float64 else 32, 8, 1):
                stop = code.and_(pixels, index_type(-width))
                with numba.core.cgutils.for_range_slice(code, done, stop, index_type(width)) as (pixel, _count):
                    value = code.mul(pixel, index_type(channels))
                    back, front, mask, out = (
                        code.gep(start, [offset])
                        for start, offset in zip(starts, (value, value, pixel, value), strict=True)
                    )
                    span = _Span(code, width, channels, image_type, mask_type)
                    span.emit(back, front, mask, out, scale, code.sub(pixels, pixel))
                done = stop

        return types.void(arrays, types.intp, types.intp, types.float32), generate_code

    return intrinsic(typer)


mix_values, mix_triples, mix_quads = _create_row_mixer(1), _create_row_mixer(3), _create_row_mixer(4)


def _zero_bytes_typer(_: Any, address: Any, count: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        numba.core.cgutils.memset(code, code.inttoptr(arguments[0], _BYTE.as_pointer()), arguments[1], 0)

    return types.void(types.uintp, types.intp), generate_code


zero_bytes = intrinsic(_zero_bytes_typer)


@cache
def compile_kernel(kernel: Callable[..., None], dtypes: tuple[np.dtype[Any], ...]) -> Callable[..., None]:
    """One compilation serves every layout, because the kernels follow the strides. The last dtype is the output's."""
    *inputs, out = (numba.from_dtype(dtype) for dtype in dtypes)
    arrays = [*(types.Array(dtype, 3, "A", readonly=True) for dtype in inputs), types.Array(out, 3, "A")]
    return compile_loop(kernel, (*arrays, types.float64) if kernel is mix_images else tuple(arrays))


def mix_images(back: Array, front: Array, mask: Array, out: Array, full_scale: float) -> None:
    """Blend by `mask / full_scale`, or select where the mask is `bool`."""
    rows, pixels, channels = out.shape
    row_bytes = pixels * channels * out.itemsize
    if back.strides[0] == front.strides[0] == out.strides[0] == row_bytes and (
        mask.strides[0] == pixels * mask.shape[2] * mask.itemsize
    ):
        rows, pixels = 1, rows * pixels
    arrays, scale = (back, front, mask, out), np.float32(1 / full_scale)
    for row in range(rows):
        if mask.shape[2] == channels:
            mix_values(arrays, row, pixels * channels, scale)
        elif channels == 3:
            mix_triples(arrays, row, pixels, scale)
        else:
            mix_quads(arrays, row, pixels, scale)


def fill_diagonals(x: Array, out: Array) -> None:
    size = out.shape[1]
    for index in range(len(out)):
        zero_bytes(out[index].ctypes.data, size * size * out.itemsize)
        for row in range(size):
            out[index, row, row] = x[index, row, 0]
