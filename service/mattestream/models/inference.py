"""Submits frames to a model through its device's batcher, which also carries recurrent state between them."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..backends.base import Backend, Model, State
from ..frame import Frame, Size


@dataclass(eq=False)
class RecurrentState:
    """One session's state in one model. It restarts when the device or the input size changes."""

    tensors: State | None = None
    key: tuple[Model, Size] | None = None


def submit_prediction(backend: Backend, model: Model, frame: Frame, state: RecurrentState | None = None) -> Future[Any]:
    """Frames that share a `state` must be submitted in order."""
    return backend.batcher.submit(partial(_predict_batch, model), (model, frame.size), (frame, state), state)


def _predict_batch(model: Model, items: list[tuple[Frame, RecurrentState | None]]) -> Sequence[Any]:
    frames, states = zip(*items, strict=True)
    key = model, frames[0].size
    tensors = [state.tensors if state and state.key == key else None for state in states]
    predictions, next_tensors = model.predict_mattes(frames, tensors)
    for state, next_tensor in zip(states, next_tensors, strict=True):
        if state:
            state.tensors, state.key = next_tensor, key
    return predictions
