"""The Numba options that every loop is compiled with.

A loop cannot allocate: it gets its scratch arrays from its caller. Numba invalidates a cached loop only when the loop's
own source file changes, not when a function that it calls from another file does.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from . import byte_runs as runs
from .byte_runs import RUN_LENGTH
from .cache_files import KeyedCacheFiles

__all__ = ["RUN_LENGTH", "compile_loop", "fast_jit", "jit", "runs"]

# Without the runtime (`_nrt`), slicing an array in a loop costs no atomic reference count.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def compile_loop[Function: Callable[..., Any]](function: Function, signature: Any = None, **options: bool) -> Function:
    """With a `signature`, compiles that one now. Without, compiles on first use for each combination of types."""
    loop: Any = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError, OSError):  # no cache directory is writable
        loop.enable_caching()
        loop._cache._cache_file = KeyedCacheFiles(loop._cache._cache_file)
        # The public method first imports all of the compiler, which takes 0.15 s. Only code with `_nrt` needs that.
        loop._cache.load_overload = loop._cache._load_overload
    if signature is not None:
        loop.compile(signature)
        loop.disable_compile()
    return cast(Function, loop)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    return compile_loop(function)


def fast_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit`, but floats may be reordered and must be finite, which lets more loops vectorize."""
    return compile_loop(function, fastmath=True)
