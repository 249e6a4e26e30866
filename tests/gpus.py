"""A GPU for the CUDA back end: a real one, or else CPU tensors with Triton's interpreter."""

import os
import threading
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

import pytest


@cache
def has_gpu():
    torch = pytest.importorskip("torch", reason="needs the extra `cuda`: run `make .venv/cuda`")
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
    return torch.cuda.is_available()


@contextmanager
def provide_gpu(count=1):
    if has_gpu():
        yield
        return
    import torch
    from triton.runtime.interpreter import InterpretedFunction

    from mattestream_kernels.cuda.gpu import Gpu

    lock, run_kernel = threading.Lock(), InterpretedFunction.run

    def run_exclusively(*arguments, **keywords):
        with lock:  # the interpreter patches global state
            return run_kernel(*arguments, **keywords)

    gpus = [Gpu(torch.device("cpu", index)) for index in range(count)]
    with ExitStack() as patches:
        patches.enter_context(mock.patch("mattestream_kernels.cuda.open_devices", lambda: gpus))
        patches.enter_context(mock.patch.object(InterpretedFunction, "run", run_exclusively))
        yield
