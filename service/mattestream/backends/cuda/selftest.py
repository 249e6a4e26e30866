"""Compares each Triton kernel with the CPU. This also compiles them, so that no frame waits for that."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch

from mattestream_kernels import DeviceFault
from mattestream_kernels.selftest import Check

from ...frame import JPEG, RGB, ColorSpace, Frame
from ..base import Backend, Layer

_TOLERANCE = 4  # levels, after four operations that each round differently


def run_frame_checks(backend: Backend) -> Iterator[Check]:
    pixels: Any = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (30, 44, 3), np.uint8), (0, 0), 1)
    for name, space in (("RGB", RGB), ("YUV", JPEG)):
        frame, start_time = backend.host.convert_frame(Frame((pixels,)), space), time.perf_counter()
        failure = None
        try:
            for actual, expected in zip(_run_kernels(backend, frame), _run_kernels(backend.host, frame), strict=True):
                if (error := cv2.absdiff(actual, expected).max()) > _TOLERANCE:
                    failure = f"off by {error}, where {_TOLERANCE} is allowed"
        except DeviceFault as fault:
            failure = str(fault)
        except Exception as error:  # Triton's compiler has no narrower base class
            failure = f"Triton, which needs a C compiler and Python's headers, failed: {error}"
        yield Check(f"matte and composite, {name}", time.perf_counter() - start_time, failure)


def _run_kernels(backend: Backend, host_frame: Frame) -> list[Any]:
    frame, space = backend.upload_frame(host_frame), host_frame.space
    coefficients: Any = np.zeros((8, 4, 4), np.float32)
    coefficients[7] = np.linspace(0, 1, 4)
    if backend is not backend.host:
        plane: Any = frame.planes[0]
        coefficients = torch.from_numpy(coefficients).permute(1, 2, 0).contiguous().to(plane.device, torch.float16)
    matted = backend.upsample_matte(frame, coefficients)
    subject = Layer(replace(backend.convert_frame(matted, space), alpha=matted.alpha))
    background = Layer(backend.get_solid_frame((0, 0, 128), frame.size, space))
    results = [
        backend.composite_layers(background, [subject]),
        backend.composite_layers(
            None, [Layer(replace(frame, alpha=frame.planes[0] if space.is_yuv else matted.alpha))]
        ),
        backend.convert_frame(frame, RGB, (20, 14)),
        backend.convert_frame(frame, ColorSpace("bt709", full_range=False)),
    ]
    return [plane for result in results for plane in backend.download_frame(result).planes]
