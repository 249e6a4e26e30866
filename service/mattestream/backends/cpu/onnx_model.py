"""A `Model` on ONNX Runtime."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...frame import Frame, Plane
from ...models.registry import ModelSpec
from ..base import State

_INITIAL_STATE = np.zeros((1, 1, 1, 1), np.float32)  # broadcasts to any shape


class OnnxModel:
    def __init__(
        self, spec: ModelSpec, path: Path, thread_count: int, has_spare_cores: Callable[[], bool] = lambda: True
    ) -> None:
        self.spec, self._has_spare_cores = spec, has_spare_cores
        self._session = _create_session(spec, path, thread_count)
        self._serial_session = self._session if thread_count == 1 else None
        self._create_serial_session, self._lock = partial(_create_session, spec, path, 1), threading.Lock()
        self._state_inputs = [name for name, _ in spec.get_state_tensors()]
        self._image_input = next(
            each.name for each in self._session.get_inputs() if each.name not in self._state_inputs
        )
        self._outputs = [self._session.get_outputs()[0].name, *(name for _, name in spec.get_state_tensors())]

    def predict_mattes(
        self, frames: Sequence[Frame], states: Sequence[State | None]
    ) -> tuple[Sequence[Any], Sequence[State]]:
        predictions, next_states = zip(*map(self._predict_matte, frames, states), strict=True)
        return predictions, next_states

    def _predict_matte(self, frame: Frame, state: State | None) -> tuple[Any, State]:
        inputs = dict(zip(self._state_inputs, state or [_INITIAL_STATE] * len(self._state_inputs), strict=True))
        inputs[self._image_input] = self._to_tensor(frame.planes[0])
        prediction, *next_state = self._get_session().run(self._outputs, inputs)
        if self.spec.output == "coefficients":
            return prediction[0], next_state
        if self.spec.activation == "sigmoid":
            prediction = 0.5 + 0.5 * np.tanh(prediction / 2)
        return cv2.convertScaleAbs(np.maximum(prediction, 0).reshape(frame.size[::-1]), alpha=255), next_state

    def _get_session(self) -> Any:
        """When other processes fill the cores, a thread pool only adds CPU time."""
        if self._has_spare_cores():
            return self._session
        with self._lock:
            self._serial_session = self._serial_session or self._create_serial_session()
        return self._serial_session

    def _to_tensor(self, rgb: Plane) -> NDArray[np.float32]:
        tensor = np.empty((1, 3, *rgb.shape[:2]), np.float32)
        for target, channel, mean, std in zip(tensor[0], cv2.split(rgb), self.spec.mean, self.spec.std, strict=True):
            cv2.addWeighted(channel, 1 / (255 * std), channel, 0, -mean / std, target, cv2.CV_32F)
        return np.moveaxis(tensor, 1, 3) if self.spec.channels_last else tensor


def _create_session(spec: ModelSpec, path: Path, thread_count: int) -> Any:
    # Read when the library loads. Without it, ONNX Runtime reports usage and writes a device id under ~/.cache.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = thread_count, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Input shapes follow the subject, and a memory plan would be kept for each.
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    graph: str | bytes = str(path)
    if spec.state_tensors:
        from ...models.graphs import load_graph  # importing onnx is slow
        from .blocked_layout import optimize_decoder

        model = load_graph(spec, path)
        if spec.output == "coefficients":
            optimize_decoder(model.graph)
        graph = model.SerializeToString()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
