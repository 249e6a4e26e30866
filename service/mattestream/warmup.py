"""Runs small frames through every path, so that no request waits for an import or a compilation."""

from contextlib import suppress
from itertools import product

import numpy as np

from .adapters.python import Session
from .errors import ModelUnavailableError
from .frame import JPEG, RGB, Frame
from .imaging import tonemap
from .imaging.frames import convert_frame, unpack_frame
from .media.images import WRITERS, decode_image
from .media.limits import DecodeLimits
from .runtime import Runtime


def warm_up(runtime: Runtime) -> None:
    pixels = np.full((96, 128, 3), (30, 180, 60), np.uint8)
    pixels[24:72, 40:88] = (200, 150, 130)
    tonemap.to_sdr(pixels.astype(np.uint16), 1, 1)
    runtime.cpu.upsample_matte(Frame((pixels,)), np.zeros((8, 4, 4), np.float32))
    for write, samples in product(WRITERS.values(), (pixels, pixels[..., 1], pixels[..., [0, 1, 2, 0]].copy())):
        decode_image(write(unpack_frame(samples), 90), DecodeLimits("warm-up", pixels.size), "yuv")
    # The chroma key shares its kernels with the person matte, and needs no model.
    for space, blur, _ in product((RGB, JPEG), (None, 5), runtime.devices.backends):
        with Session(runtime, "stream", None, None, {"matte": "chroma", "threshold": 0.5, "blur": blur}) as session:
            for _ in range(2):
                session.submit_frame(convert_frame(Frame((pixels,)), space)).result()
    for backend in runtime.devices.backends:
        runtime.models.load_default_models(backend)
        for entry in map(runtime.models.get_entry, backend.compiled_model_names):
            with suppress(ModelUnavailableError):  # the entry has logged the cause
                if entry.is_on_disk():
                    entry.get_model(backend)
