"""The Python kernels, as called by default, against the fastest of NumPy, OpenCV and Pillow on ready-made inputs."""

import cv2
import numpy as np
from PIL import Image

from benchmarks.timing import time_interleaved
from mattestream_kernels import background_replace, blend_images, matrix_diag, select

from .cells import Measurement

NAMES = ("uint8 blend", "blend_images", "region", "float32 blend", "float16 blend", "select", "matrix_diag")


def list_cells(size):
    return [("kernels", name) for name in NAMES]


def measure_kernel(name, material):
    image, mask, scene = (material.array(what) for what in ("image", "mask", "scene"))
    pillows = [Image.fromarray(array) for array in (image, scene, mask)]
    weight, chosen = mask * np.float32(1 / 255), (mask > 127)[..., None]
    rest, (image32, scene32), (image16, scene16, weight16) = (
        1 - weight,
        (a.astype("f4") for a in (image, scene)),
        (a.astype("f2") for a in (image, scene, weight[..., None])),
    )
    box = np.s_[len(mask) // 4 :, 11:-11]
    diagonals = np.ones((material.pixels // 4096, 64), np.float32)
    blends = {
        "Pillow": lambda: Image.composite(*pillows),
        "OpenCV": lambda: cv2.blendLinear(image, scene, weight, rest),
    }

    def numpy_diagonals():
        out = np.zeros((*diagonals.shape, 64), np.float32)
        np.einsum("...ii->...i", out)[...] = diagonals

    work = {
        "uint8 blend": (lambda: background_replace(scene, image, mask), blends),
        "blend_images": (lambda: blend_images(image, mask, scene), blends),
        "region": (
            lambda: background_replace(scene[box], image[box], mask[box]),
            {"OpenCV": lambda: cv2.blendLinear(image[box], scene[box], weight[box], rest[box])},
        ),
        "float32 blend": (
            lambda: background_replace(scene32, image32, weight),
            {"OpenCV": lambda: cv2.blendLinear(image32, scene32, weight, rest)},
        ),
        "float16 blend": (
            lambda: background_replace(scene16, image16, weight16),
            {"NumPy": lambda: scene16 + (image16 - scene16) * weight16},
        ),
        "select": (
            lambda: select(chosen, image, scene),
            {"OpenCV": lambda: cv2.copyTo(image, chosen.view(np.uint8), scene.copy())},
        ),
        "matrix_diag": (lambda: matrix_diag(diagonals), {"NumPy": numpy_diagonals}),
    }
    ours, baselines = work[name]
    ours()
    times = time_interleaved({"ours": ours, **baselines}, min(max(round(2e7 / material.pixels), 9), 100))
    baseline = min(baselines, key=times.get)
    return Measurement(times["ours"], times[baseline], baseline)
