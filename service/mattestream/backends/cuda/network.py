"""Converts an ONNX graph to a PyTorch module that can be captured in a CUDA graph."""

import warnings
from pathlib import Path
from typing import Any

import onnx
import onnx2torch
import torch
from onnx2torch.node_converters import OnnxConstant, OnnxResize, OnnxShape
from onnx2torch.node_converters.slice import OnnxSlice
from torch import fx, nn

from ...models.graphs import describe_tensor, load_graph
from ...models.registry import ModelSpec


class Network(nn.Module):
    """From (N,H,W,3) bytes and (N,S) packed state to predictions and the next packed state."""

    def __init__(self, spec: ModelSpec, path: Path, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.spec, self.dtype = spec, dtype
        graph = load_graph(spec, path)
        weights = {tensor.name for tensor in graph.graph.initializer}
        self._input_names = [tensor.name for tensor in graph.graph.input if tensor.name not in weights]
        self._module = convert_graph(graph, device, dtype)
        std, mean = (torch.tensor(values, device=device) for values in (spec.std, spec.mean))
        self._gain, self._offset = 1 / (255 * std), -mean / std
        self._state_shapes: dict[torch.Size, list[torch.Size]] = {}

    def forward(self, images: torch.Tensor, state: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
        """`state` is None only until the state's size for these images is known."""
        spec, (count, *_) = self.spec, images.shape
        state_names = [name for name, _ in spec.get_state_tensors()]
        pixels = torch.addcmul(self._offset, images, self._gain).to(self.dtype)
        inputs = {self._input_names[0]: pixels if spec.channels_last else pixels.permute(0, 3, 1, 2)}
        if state is None or not state_names:
            inputs |= dict.fromkeys(state_names, pixels.new_zeros(1, 1, 1, 1))
        else:
            shapes = self._state_shapes[images.shape[1:]]
            parts = zip(state_names, state.split([shape.numel() for shape in shapes], 1), shapes, strict=True)
            inputs |= {name: part.view(count, *shape).permute(0, 3, 1, 2) for name, part, shape in parts}
        outputs = self._module(*(inputs[name] for name in self._input_names))
        prediction, *others = [outputs] if isinstance(outputs, torch.Tensor) else outputs
        states = [tensor.permute(0, 2, 3, 1) for tensor in others[: len(state_names)]]
        if states:
            self._state_shapes[images.shape[1:]] = [tensor.shape[1:] for tensor in states]
        next_state = torch.cat([tensor.flatten(1) for tensor in states], 1) if states else pixels.new_empty(count, 0)
        if spec.output == "coefficients":
            return prediction.permute(0, 2, 3, 1).contiguous(), next_state
        alpha = prediction.sigmoid() if spec.activation == "sigmoid" else prediction
        return (alpha.float().reshape(images.shape[:3]) * 255).round().clamp(0, 255).byte(), next_state


def convert_graph(model: onnx.ModelProto, device: torch.device, dtype: torch.dtype) -> Any:
    # The converter needs the rank of these inputs, which shape inference loses after a dynamic resize.
    names = {node.input[0] for node in model.graph.node if node.op_type.endswith("Normalization")}
    model.graph.value_info.extend(map(describe_tensor, names - {tensor.name for tensor in model.graph.value_info}))
    with warnings.catch_warnings(action="ignore"):
        module = onnx2torch.convert(model).eval().requires_grad_(False)
    _move_to_device(module, device, dtype)
    return module


class _HostShape(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self._axes = slice(original._start, original._end)

    def forward(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.tensor(tensor.shape[self._axes])


class _Slice(nn.Module):
    """The converter's own indexes with a list, which PyTorch has deprecated."""

    def forward(
        self, tensor: torch.Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None
    ) -> torch.Tensor:
        slices = [slice(None)] * tensor.ndim
        for index, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
            slices[axis] = slice(int(starts[index]), int(ends[index]), None if steps is None else int(steps[index]))
        return tensor[tuple(slices)]


def _move_to_device(module: fx.GraphModule, device: torch.device, dtype: torch.dtype) -> None:
    """Shapes and resize scales stay on the host. Reading them from the device would synchronize and stop a capture."""

    def get_module(node: Any) -> nn.Module | None:
        return module.get_submodule(node.target) if node.op == "call_module" else None

    for node in module.graph.nodes:
        submodule = get_module(node)
        is_constant = node.op == "get_attr" or isinstance(submodule, OnnxConstant)
        if is_constant and all(isinstance(get_module(user), OnnxResize) for user in node.users):
            continue
        if isinstance(submodule, OnnxShape):
            module.add_submodule(node.target, _HostShape(submodule))
        elif isinstance(submodule, OnnxSlice):
            module.add_submodule(node.target, _Slice())
        elif is_constant:
            path, _, name = (f"{node.target}.value" if submodule else node.target).rpartition(".")
            value = getattr(module.get_submodule(path), name)
            if value.is_floating_point():
                setattr(module.get_submodule(path), name, value.to(device, dtype))
        elif submodule:
            submodule.to(device, dtype, memory_format=torch.channels_last)
