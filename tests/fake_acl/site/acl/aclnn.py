"""The other side of the C libraries: tensors, executors and the two phases of a launch."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import lifecycle, memory, state
from .operators import OPERATORS
from .state import Failure, Misuse, api, find, find_in_context, register, require
from .streams import Stream

_TYPES = {0: "f4", 1: "f2", 2: "i1", 3: "i4", 4: "u1", 6: "i2", 7: "u2", 8: "u4", 9: "i8", 10: "u8", 11: "f8", 12: "?"}
_FORMAT_ND = 2
_PHASE_ONE = "GetWorkspaceSize"
_INTERNAL_ERROR = 561000


@dataclass(eq=False)
class Tensor:
    span: memory.Span
    dtype: np.dtype
    shape: tuple
    strides: tuple
    format: int

    @property
    def array(self):
        return np.ndarray(self.shape, self.dtype, self.span.bytes, strides=self.strides)


@dataclass(eq=False)
class Executor:
    operator: str
    tensors: list
    compute: Callable[[], None]
    repeatable: bool = False


@api(gives_value=True)
def create_tensor(dims, rank, data_type, strides, offset, format_, storage_dims, storage_rank, address):
    require(data_type in _TYPES, f"data type {data_type}")
    require(address % 64 == 0, "a tensor that is not 64-byte aligned")
    dtype, shape, steps = np.dtype(_TYPES[data_type]), _read_integers(dims, rank), _read_integers(strides, rank)
    extent = sum((length - 1) * step for length, step in zip(shape, steps, strict=True)) + 1 if all(shape) else 0
    storage = math.prod(_read_integers(storage_dims, storage_rank))
    require(offset + extent <= storage, "a view that reaches past its storage")
    memory.get_device_span(address, storage * dtype.itemsize)
    span = memory.Span(address + offset * dtype.itemsize, extent * dtype.itemsize)
    return register(Tensor(span, dtype, shape, tuple(step * dtype.itemsize for step in steps), format_))


@api()
def destroy_tensor(handle):
    find(Tensor, handle)
    del state.live[handle]


@api()
def make_repeatable(handle):
    find(Executor, handle).repeatable = True


@api()
def destroy_executor(handle):
    require(find(Executor, handle).repeatable, "only a repeatable executor may be destroyed")
    del state.live[handle]


@api()
def phase_one(operator, *arguments):
    *handles, size_pointer, executor_pointer = arguments
    if not all(arguments):
        raise Failure(161001, "a null argument")
    if state.is_nth("first phases", state.settings.fail_phase_one):
        raise Failure(561003, "injected: kernel not found")
    tensors = [find(Tensor, handle) for handle in handles]
    _require_memory(tensors)
    if any(tensor.format != _FORMAT_ND for tensor in tensors):
        raise Failure(161002, "the format is not ND")
    compute = OPERATORS[operator](*(tensor.array for tensor in tensors))
    memory.require_tensor_layout([tensor.span for tensor in tensors])
    ctypes.c_uint64.from_address(size_pointer).value = state.settings.workspace_bytes
    ctypes.c_uint64.from_address(executor_pointer).value = register(Executor(operator, tensors, compute))


@api()
def phase_two(operator, workspace, workspace_size, handle, stream):
    executor, required_size = find(Executor, handle), state.settings.workspace_bytes
    require(executor.operator == operator, f"an executor of {executor.operator} run by {operator}")
    require(all(tensor in state.live.values() for tensor in executor.tensors), "a tensor destroyed before phase two")
    _require_memory(executor.tensors)
    if not executor.repeatable:
        del state.live[handle]
    if required_size and not workspace:
        raise Failure(161001, "the workspace is null")
    if workspace_size < required_size:
        raise Failure(161002, "the workspace is too small")
    *reads, out = (tensor.span for tensor in executor.tensors)
    scratch = [memory.get_device_span(workspace, workspace_size)] if required_size else []
    find_in_context(Stream, stream).enqueue(executor.compute, reads, [out, *scratch])
    state.counts["launches"] += 1
    state.counts[operator] += 1


def _require_memory(tensors):
    for tensor in tensors:
        memory.get_device_span(tensor.span.address, tensor.span.size)


def _read_integers(address, count):
    return tuple((ctypes.c_int64 * count).from_address(address))


@ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))
def _handle(function, words):
    name = function.decode()
    try:
        match name:
            case "aclCreateTensor":
                return create_tensor(*words[:9])[0]
            case "aclFinalizeReference":
                return lifecycle.finalize_reference(words[0])
            case "aclDestroyTensor":
                return destroy_tensor(words[0])
            case "aclSetAclOpExecutorRepeatable":
                return make_repeatable(words[0])
            case "aclDestroyAclOpExecutor":
                return destroy_executor(words[0])
            case _ if name.endswith(_PHASE_ONE):
                return phase_one(name.removesuffix(_PHASE_ONE), *words[:6])
            case _:
                return phase_two(name, *words[:4])
    except Misuse:  # it cannot pass through C, but it is on record
        return 0 if name == "aclCreateTensor" else _INTERNAL_ERROR


def attach():
    # The operator libraries see the first copy of the core library that this process loaded.
    handler = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "fake_acl_handler")
    handler.value = ctypes.cast(_handle, ctypes.c_void_p).value
