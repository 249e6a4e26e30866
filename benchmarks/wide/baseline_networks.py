"""The networks that the product uses for each job, each run once on the whole frame."""

import os
from functools import cache

import cv2
import numpy as np

from benchmarks.quality.plain_networks import MODEL_DIRECTORY, open_rvm

CORE_COUNT = len(os.sched_getaffinity(0))
_NORMALIZATIONS = {"selfie": (0, 1), "modnet": (0.5, 0.5), "u2netp": ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))}


@cache
def _load_session(name):
    """Unlike the quality benchmark's sessions, these use every core."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORE_COUNT
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(MODEL_DIRECTORY / f"{name}.onnx", options)


def _run_network(name, rgb, size):
    session, (mean, std) = _load_session(name), map(np.float32, _NORMALIZATIONS[name])
    planes = np.ascontiguousarray(cv2.resize(rgb, size).transpose(2, 0, 1))[None]
    tensor = planes * (1 / (255 * std)).reshape(-1, 1, 1) - (mean / std).reshape(-1, 1, 1)
    alpha = session.run([session.get_outputs()[0].name], {session.get_inputs()[0].name: tensor})[0]
    return cv2.convertScaleAbs(alpha[0, 0], alpha=255)


def predict_matte(rgb, options):
    """For one image. `model=best` is the mean of the ensemble's three networks."""
    if options["matte"] == "object":
        return _run_network("u2netp", rgb, (320, 320))
    if options["model"] == "fast":
        return _run_network("selfie", rgb, (256, 256))
    size = (round(512 * rgb.shape[1] / rgb.shape[0] / 32) * 32, 512)
    with open_rvm() as predict_recurrent:
        mattes = [predict_recurrent(cv2.resize(rgb, size)), _run_network("modnet", rgb, size)]
    mattes.append(cv2.resize(_run_network("selfie", rgb, (256, 256)), size))
    return np.mean(mattes, 0, np.float32).astype(np.uint8)


def is_recurrent(options):
    """Whether a video's frames must be processed one at a time."""
    return options.get("model") == "best"


def create_video_predictor(options):
    """For the frames of one video. `model=best` is RVM, with its state."""
    if not is_recurrent(options):
        return predict_matte
    with open_rvm(CORE_COUNT) as predict_recurrent:
        return lambda rgb, _: predict_recurrent(rgb)
