"""A `Model` on a GPU: float16, batched across sessions, with resident state, under CUDA graphs."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import torch
from cachetools import LRUCache

from mattestream_kernels.cuda.gpu import Gpu

from ...frame import Frame, Size
from ...models.registry import ModelSpec
from ..base import State
from .network import Network
from .transfers import wait_for_stream

BATCH_SIZES = (1, 2, 4, 8, 12, 16)
_USUAL_INPUT_SIZE = (512, 288)
MAX_GRAPH_COUNT = 8 * len(BATCH_SIZES)  # for each model; they share one pool of working memory


class CudaModel:
    def __init__(self, gpu: Gpu, spec: ModelSpec, path: Path) -> None:
        self.spec, self._gpu = spec, gpu
        with gpu.activate():
            self._network = Network(spec, path, gpu.device, torch.float16 if gpu.is_cuda else torch.float32)
            # Its own stream lets the network overlap other frames' copies and kernels.
            self._stream: Any = torch.cuda.Stream() if gpu.is_cuda else None
        self._runners: LRUCache[tuple[Size, int], _BatchRunner] = LRUCache(MAX_GRAPH_COUNT)
        self._lock = threading.Lock()
        if spec.state_tensors and gpu.is_cuda:
            # A capture would stall every live stream, so those for 16:9 video are made now.
            with gpu.activate(), torch.no_grad(), torch.cuda.stream(self._stream):
                for batch_size in reversed(BATCH_SIZES):
                    self._get_runner(_USUAL_INPUT_SIZE, batch_size)

    def predict_mattes(
        self, frames: Sequence[Frame], states: Sequence[State | None]
    ) -> tuple[Sequence[Any], Sequence[State]]:
        images: list[Any] = [frame.planes[0] for frame in frames]
        with self._gpu.activate(), torch.no_grad():
            caller_stream: Any = torch.cuda.current_stream() if self._stream else None
            with torch.cuda.stream(self._stream) if self._stream else nullcontext():
                with self._lock:
                    if self._stream:
                        self._stream.wait_stream(caller_stream)
                    predictions, next_states = self._run_batch(frames[0].size, images, states)
                if self._stream:
                    predictions.record_stream(caller_stream)
                outputs = predictions.unbind(), next_states.unbind()
                wait_for_stream(self._gpu)
                return outputs

    def _run_batch(self, size: Size, images: list[Any], states: Sequence[State | None]) -> tuple[Any, Any]:
        if not self.spec.state_tensors:  # its input follows the subject, so a graph would seldom be replayed
            return cast(tuple[Any, Any], self._network(torch.stack(images), None))
        batch_size = next(each for each in BATCH_SIZES if each >= len(images))
        return self._get_runner(size, batch_size).run_batch(images, states)

    def _get_runner(self, size: Size, batch_size: int) -> "_BatchRunner":
        if (size, batch_size) not in self._runners:
            other = next(iter(self._runners.values()), None)
            self._runners[size, batch_size] = _BatchRunner(self._network, self._gpu, size, batch_size, other)
        return self._runners[size, batch_size]


class _BatchRunner:
    """The network at one input size and batch size, with the fixed buffers that its CUDA graph uses."""

    def __init__(self, network: Network, gpu: Gpu, size: Size, batch_size: int, other: "_BatchRunner | None") -> None:
        self._network = network
        self._images = torch.zeros((batch_size, size[1], size[0], 3), dtype=torch.uint8, device=gpu.device)
        self._states = torch.zeros_like(network(self._images, None)[1])
        self._initial_state = torch.zeros_like(self._states[0])
        self._graph: Any = None
        if gpu.is_cuda:
            network(self._images, self._states)  # cuDNN chooses its algorithms, which it cannot do in a capture
            self._graph = torch.cuda.CUDAGraph()
            # Other threads keep launching kernels during the capture.
            self._graph.capture_begin(other._graph.pool() if other else None, capture_error_mode="thread_local")
            try:
                self._outputs = network(self._images, self._states)
            finally:
                self._graph.capture_end()

    def run_batch(self, images: list[Any], states: Sequence[State | None]) -> tuple[Any, Any]:
        count = len(images)
        torch.stack(images, out=self._images[:count])
        torch.stack([self._initial_state if state is None else state for state in states], out=self._states[:count])
        if self._graph:
            self._graph.replay()
        predictions, next_states = self._outputs if self._graph else self._network(self._images, self._states)
        return predictions[:count].clone(), next_states[:count].clone()
