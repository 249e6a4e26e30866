"""Each network as its authors run it: their graph on the whole frame, with bilinear upsampling.

A method is a context manager for one sequence. It gives a function from the next RGB frame to its matte.
"""

import os
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mattestream.models.registry import REGISTRY

MODEL_DIRECTORY = Path(__file__).parents[2] / ".models"


@cache
def _load_session(name, thread_count=1):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning would count as CPU time
    return onnxruntime.InferenceSession(str(MODEL_DIRECTORY / f"{name}.onnx"), options)


def _predict_matte(name, rgb, size, mean=0, std=1):
    session, pixels = _load_session(name), cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    tensor = ((pixels / np.float32(255) - np.float32(mean)) / np.float32(std)).transpose(2, 0, 1)[None]
    alpha = session.run(None, {session.get_inputs()[0].name: tensor})[0][0, 0]
    return cv2.convertScaleAbs(cv2.resize(alpha, rgb.shape[1::-1]), alpha=255)


@contextmanager
def open_selfie():
    yield lambda rgb: _predict_matte("selfie", rgb, (256, 256))


@contextmanager
def open_modnet():
    def predict_matte(rgb):
        size = tuple(side * 512 // min(rgb.shape[:2]) // 32 * 32 for side in rgb.shape[1::-1])
        return _predict_matte("modnet", rgb, size, 0.5, 0.5)

    yield predict_matte


@contextmanager
def open_object_model(name):
    spec = REGISTRY[name]
    yield lambda rgb: _predict_matte(name, rgb, spec.input_size, spec.mean, spec.std)


@contextmanager
def open_rvm(thread_count=1):
    """At the authors' ratio for portraits: 0.375 at 720p, and 0.25 at 1080p."""
    state = [np.zeros((1, 1, 1, 1), np.float32)] * 4

    def predict_matte(rgb):
        inputs = {f"r{index}i": tensor for index, tensor in enumerate(state, 1)}
        inputs["src"] = cv2.dnn.blobFromImage(rgb, 1 / 255)
        inputs["downsample_ratio"] = np.float32([min(480 / max(rgb.shape), 1)])
        _, alpha, *state[:] = _load_session("rvm", thread_count).run(None, inputs)
        return cv2.convertScaleAbs(alpha[0, 0], alpha=255)

    yield predict_matte
