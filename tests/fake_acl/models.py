"""Offline models for tests, compiled by the fake `atc` once for each checkout."""

from functools import cache

from mattestream.backends.ascend.compiler import compile_model
from mattestream.models.registry import REGISTRY
from mattestream_kernels.ascend.cann import Target
from tests import needs

from . import build, installed

TARGET = Target("Ascend310P3", build.CANN_VERSION)


@cache
def compile_models(**sizes):
    """Returns a `cache_directory` that holds each named model, at its one size."""
    directory = build.CACHE / "-".join(f"{name}_{width}x{height}" for name, (width, height) in sizes.items())
    with installed(cache_directory=directory):
        for name, size in sizes.items():
            list(compile_model(TARGET, REGISTRY[name], needs.require_model(name), [size]))
    return directory
