"""Checks that a device computes what it should."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .device import Device, DeviceFault, shared_device
from .jobs import Array, Blend, Diagonal, Job, Select


@dataclass(frozen=True)
class Check:
    name: str
    seconds: float
    failure: str | None


def run_checks(device: Device) -> Iterator[Check]:
    """Compare a card with the CPU kernels, and the CPU kernels with plain NumPy."""
    for name, job, tolerance in _cases():
        expected = _expected(job, device)
        try:
            device.run([job])  # the first run pays for compiling and allocating
            started = time.perf_counter()
            device.run([job])
        except DeviceFault as fault:
            yield Check(name, 0, str(fault))
            return
        seconds = time.perf_counter() - started
        error = np.abs(job.out.astype(np.float32) - expected).max()
        yield Check(name, seconds, None if error <= tolerance else f"off by {error:g}, where {tolerance:g} is allowed")


def _cases() -> Iterator[tuple[str, Job, float]]:
    random = np.random.default_rng(0)

    def noise(*shape: int) -> Array:
        return random.integers(0, 256, shape, np.uint8)

    # An Ascend launch has rows of 4096 pixels. 854x480 leaves the last one partly filled, which 720p does not.
    back, front, mask = noise(480, 854, 3), noise(480, 854, 3), noise(480, 854)
    soft = (mask / 255).astype(np.float16)
    region = np.s_[7:300, 11:500]
    yield "background_replace uint8 854x480", Blend.plan(back, front, soft), 1
    yield "background_replace float16 854x480", Blend.plan(back.astype("f2"), front.astype("f2"), soft), 0.3
    yield "background_replace plane 854x480", Blend.plan(noise(480, 854), noise(480, 854), mask), 1
    yield "background_replace region", Blend.plan(back[region], front[region], mask[region]), 1
    yield "background_replace 4 channels 5x3", Blend.plan(noise(3, 5, 4), noise(3, 5, 4), noise(3, 5)), 1
    yield "blend_images 854x480", Blend.plan_overlay(front, mask, back), 1
    yield "select 854x480", Select.plan(mask[..., None] > 127, front, back), 0
    yield "matrix_diag 6x33", Diagonal.plan(noise(6, 33).astype(np.float32)), 0


def _expected(job: Job, device: Device) -> Array:
    if device.kind != "cpu":
        twin = replace(job, out=np.empty_like(job.out))
        shared_device("cpu").run([twin])
        return twin.out
    match job:
        case Blend():
            back, front, mask, _ = (array.astype(np.float32) for array in job.with_channel_axis())
            return (back + (front - back) * mask / job.full_scale).reshape(job.out.shape)
        case Select():
            return np.where(job.condition, job.x, job.y)
        case Diagonal():
            return job.x[..., None] * np.eye(job.x.shape[-1])
