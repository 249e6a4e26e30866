"""CANN's built-in operators, called through ctypes."""

import ctypes
import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_int, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from ..device import DeviceUnavailable
from .runtime import AclError, Runtime

_DATA_TYPES = {"float16": 1, "uint8": 4, "bool": 12}
_FORMAT_ND = 2
_INSTALL = "Install CANN 8.5 or later with its 310P operator package, and source its set_env.sh."


class Operator(NamedTuple):
    name: str
    argument_order: tuple[int, ...] = (0, 1, 2, 3)


# Both blends are given (background, foreground, mask, out). The second expects (rgb, alpha, frame, out).
BACKGROUND_REPLACE = Operator("aclnnBackgroundReplace")
BLEND_IMAGES = Operator("aclnnBlendImagesCustom", argument_order=(1, 2, 0, 3))
WHERE = Operator("aclnnSWhere")


class Tensor(NamedTuple):
    """Contiguous data on the card."""

    address: int
    dtype: str
    shape: tuple[int, ...]


class Operators:
    def __init__(self, runtime: Runtime) -> None:
        self._check_status = runtime.check_status
        self._libraries = _load_libraries()
        dims = POINTER(c_int64)
        self._create_tensor = self._bind(
            "aclCreateTensor", dims, c_uint64, c_int, dims, c_int64, c_int, dims, c_uint64, c_void_p, returns=c_void_p
        )
        self._destroy_tensor = self._bind("aclDestroyTensor", c_void_p)
        self._keep_executor = self._bind("aclSetAclOpExecutorRepeatable", c_void_p)
        self._destroy_executor = self._bind("aclDestroyAclOpExecutor", c_void_p)
        self._finalize_reference = self._bind("aclFinalizeReference", POINTER(c_uint64))
        self._phases = {operator: self._bind_phases(operator) for operator in (BACKGROUND_REPLACE, WHERE)}
        try:
            self._phases[BLEND_IMAGES] = self._bind_phases(BLEND_IMAGES)
            self.has_blend_images = True
        except DeviceUnavailable:
            self.has_blend_images = False

    def release_cann_reference(self) -> None:
        """The counterpart of `acl.init`. It finalizes CANN only if no other library holds a reference."""
        self._finalize_reference(byref(c_uint64()))

    def launch(
        self, operator: Operator, tensors: Sequence[Tensor], workspace: Callable[[int], int], stream: int
    ) -> None:
        """Queue one operator. `workspace(size)` gives the address of that much scratch memory on the card."""
        prepare, enqueue = self._phases[operator]
        size, executor = c_uint64(), c_void_p()
        with ExitStack() as cleanup:
            handles = [self._create_handle(tensors[index], cleanup) for index in operator.argument_order]
            self._check_status(prepare.__name__, prepare(*handles, byref(size), byref(executor)))
            try:
                scratch = workspace(size.value)
            except AclError:
                # Only the second phase frees an ordinary executor.
                self._keep_executor(executor)
                self._destroy_executor(executor)
                raise
            self._check_status(enqueue.__name__, enqueue(scratch, size, executor, stream))

    def _create_handle(self, tensor: Tensor, cleanup: ExitStack) -> int:
        rank = len(tensor.shape)
        dims = (c_int64 * rank)(*tensor.shape)
        strides = (c_int64 * rank)(*(math.prod(tensor.shape[axis + 1 :]) for axis in range(rank)))
        handle: int | None = self._create_tensor(
            dims, rank, _DATA_TYPES[tensor.dtype], strides, 0, _FORMAT_ND, dims, rank, tensor.address
        )
        if not handle:
            raise AclError(f"aclCreateTensor rejected {tensor.dtype} of shape {tensor.shape}")
        cleanup.callback(self._destroy_tensor, handle)
        return handle

    def _bind_phases(self, operator: Operator) -> tuple[Any, Any]:
        return (
            self._bind(f"{operator.name}GetWorkspaceSize", *[c_void_p] * 4, POINTER(c_uint64), POINTER(c_void_p)),
            self._bind(operator.name, c_void_p, c_uint64, c_void_p, c_void_p),
        )

    def _bind(self, name: str, *parameters: Any, returns: Any = c_int32) -> Any:
        for library in self._libraries:
            if function := getattr(library, name, None):
                function.argtypes, function.restype = parameters, returns
                return function
        raise DeviceUnavailable(f"CANN's libraries lack {name}. {_INSTALL}")


def _load_libraries() -> list[ctypes.CDLL]:
    home = os.environ.get("ASCEND_HOME_PATH")
    if not home:
        raise DeviceUnavailable("ASCEND_HOME_PATH is unset, so CANN's operators cannot be found. Source set_env.sh.")
    directory = Path(home, "lib64")
    split = [directory / "libopapi_math.so", directory / "libopapi_cv.so"]
    # The older all-in-one library must never be loaded beside the split ones.
    others = split if all(path.exists() for path in split) else [directory / "libopapi.so"]
    others.append(directory / "libascendcl.so")
    try:
        return [ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL) for path in (directory / "libnnopbase.so", *others)]
    except OSError as error:
        raise DeviceUnavailable(f"CANN's operators cannot be loaded ({error}). {_INSTALL}") from error
