"""Reads an ONNX file as the graph that every back end runs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .registry import CUT_STATE_TENSORS, REGISTRY, SCENE_CUT_LEVELS, ModelSpec

_CONVERTED_SELFIE_INPUTS = ("input_1", "input_1:0")  # as in MediaPipe's own file


def identify_model(path: Path) -> ModelSpec:
    """The spec of an operator's own person model, from its input tensors."""
    graph = onnx.load(path).graph
    weights = {tensor.name for tensor in graph.initializer}
    image, *others = (tensor for tensor in graph.input if tensor.name not in weights)
    names, tensor_type = {tensor.name for tensor in (image, *others)}, image.type.tensor_type
    shape = [dimension.dim_value for dimension in tensor_type.shape.dim]
    input_name = REGISTRY["selfie"].input_name if image.name in _CONVERTED_SELFIE_INPUTS else image.name
    for spec in REGISTRY.values():
        is_match = spec.input_name == input_name and {name for name, _ in spec.state_tensors} <= names
        if (
            is_match
            and spec.subject == "person"
            and len(shape) == 4
            and tensor_type.elem_type == onnx.TensorProto.FLOAT
        ):
            channels_last = shape[3] == 3
            height, width = shape[1:3] if channels_last else shape[2:]
            size = (width, height) if width and height else spec.input_size
            return replace(spec, input_name=image.name, input_size=size, channels_last=channels_last)
    raise ValueError(f"no person model in the registry has the float32 inputs {sorted(names)}")


def load_graph(spec: ModelSpec, path: Path) -> onnx.ModelProto:
    """Its first output is the prediction, and `spec.get_state_tensors()` names its recurrent state."""
    model = onnx.load(path)
    if spec.state_tensors:
        graph = model.graph
        prediction = _cut_before_upsampling(graph, spec) if spec.output == "coefficients" else graph.output[0].name
        _reset_state_at_scene_cuts(graph, spec)
        _set_outputs(graph, [prediction, *(name for _, name in spec.get_state_tensors())])
    return model


def _cut_before_upsampling(graph: onnx.GraphProto, spec: ModelSpec) -> str:
    """RVM's first node shrinks the frame, and its last nodes enlarge A and b. A back end does both faster."""
    shrink, *_, enlarge_a, enlarge_b = (node for node in graph.node if node.op_type == "Resize")
    _replace_input(graph, shrink.output[0], spec.input_name)
    graph.node.append(helper.make_node("Concat", [enlarge_a.input[0], enlarge_b.input[0]], ["coefficients"], axis=1))
    return "coefficients"


def _reset_state_at_scene_cuts(graph: onnx.GraphProto, spec: ModelSpec) -> None:
    """Inside the graph, the test runs on every device and needs no copy to the host."""
    (previous_thumbnail, thumbnail), (previous_change, change) = CUT_STATE_TENSORS
    for name, value in (("cut_margin", SCENE_CUT_LEVELS / 255), ("cut_zero", 0)):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    graph.input.extend(describe_tensor(name) for name in (previous_thumbnail, previous_change))
    nodes = [
        helper.make_node("AveragePool", [spec.input_name], [thumbnail], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Sub", [thumbnail, previous_thumbnail], ["cut_difference"]),
        helper.make_node("Abs", ["cut_difference"], ["cut_distance"]),
        helper.make_node("ReduceMax", ["cut_distance"], ["cut_pixel_change"], axes=[1]),
        helper.make_node("GlobalAveragePool", ["cut_pixel_change"], [change]),
        helper.make_node("Add", [previous_change, previous_change], ["cut_expected_change"]),
        helper.make_node("Add", ["cut_expected_change", "cut_margin"], ["cut_limit"]),
        helper.make_node("Less", [change, "cut_limit"], ["cut_is_same_scene"]),
    ]
    for name, _ in spec.state_tensors:
        _replace_input(graph, name, f"{name}_gated")
        nodes.append(helper.make_node("Where", ["cut_is_same_scene", name, "cut_zero"], [f"{name}_gated"]))
    for node in reversed(nodes):
        graph.node.insert(0, node)


def _replace_input(graph: onnx.GraphProto, old_name: str, new_name: str) -> None:
    for node in graph.node:
        node.input[:] = [new_name if name == old_name else name for name in node.input]


def _set_outputs(graph: onnx.GraphProto, outputs: list[str]) -> None:
    """Also removes the nodes and inputs that `outputs` do not depend on."""
    required = set(outputs)
    for index in reversed(range(len(graph.node))):
        if required.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            required.update(graph.node[index].input)
    inputs = [describe_tensor(tensor.name) for tensor in graph.input if tensor.name in required]
    for tensors in (graph.input, graph.output, graph.value_info):
        del tensors[:]
    graph.input.extend(inputs)
    graph.output.extend(map(describe_tensor, outputs))


def describe_tensor(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4)
