"""Builds the ONNX graphs that ATC compiles: static shapes, folded constants and one opset domain."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, parser

from ...frame import Size
from ...models.graphs import load_graph
from ...models.registry import ModelSpec
from .bindings import COEFFICIENT_SIDE, IMAGE_INPUT, get_state_input
from .tiles import TILE_HEIGHT, TILE_WIDTH


def build_network(spec: ModelSpec, path: Path, size: Size) -> onnx.ModelProto:
    """It takes planar uint8 RGB and float16 state. It returns a uint8 matte or float16 coefficients, then the state."""
    model, (width, height) = load_graph(spec, path), size
    graph, state_shapes = model.graph, _infer_state_shapes(model, spec, size)
    prediction = graph.output[0].name
    head, tail = _GraphBuilder(graph, "input"), _GraphBuilder(graph, "output")

    image = head.add_node("Cast", IMAGE_INPUT, to=TensorProto.FLOAT)
    image = head.add_node("Sub", image, np.array(spec.mean, "f4").reshape(3, 1, 1) * 255)
    image = head.add_node("Mul", image, 1 / (np.array(spec.std, "f4").reshape(3, 1, 1) * 255))
    if spec.channels_last:
        image = head.add_node("Transpose", image, perm=[0, 2, 3, 1])
    head.add_node("Identity", image, output=spec.input_name)
    inputs = [helper.make_tensor_value_info(IMAGE_INPUT, TensorProto.UINT8, [1, 3, height, width])]

    if spec.output == "coefficients":  # padded, so that one guided filter serves every size
        padding = np.array([0] * 6 + [COEFFICIENT_SIDE - height, COEFFICIENT_SIDE - width], np.int64)
        shape = [1, 8, COEFFICIENT_SIDE, COEFFICIENT_SIDE]
        outputs = [tail.add_output(tail.add_node("Pad", prediction, padding), TensorProto.FLOAT16, shape)]
    else:
        alpha = tail.add_node("Sigmoid", prediction) if spec.activation == "sigmoid" else prediction
        levels = tail.add_node("Add", tail.add_node("Mul", alpha, np.array(255, "f4")), np.array(0.5, "f4"))
        levels = tail.add_node("Clip", tail.add_node("Floor", levels), np.array(0, "f4"), np.array(255, "f4"))
        levels = tail.add_node("Reshape", levels, np.array([1, 1, height, width], np.int64))
        outputs = [tail.add_output(levels, TensorProto.UINT8, [1, 1, height, width])]

    for index, ((state_input, state_output), shape) in enumerate(
        zip(spec.get_state_tensors(), state_shapes, strict=True)
    ):
        head.add_node("Cast", get_state_input(index), output=state_input, to=TensorProto.FLOAT)
        inputs.append(helper.make_tensor_value_info(get_state_input(index), TensorProto.FLOAT16, shape))
        outputs.append(tail.add_output(state_output, TensorProto.FLOAT16, shape))

    nodes = [*head.nodes, *graph.node, *tail.nodes]
    graph.CopyFrom(helper.make_graph(nodes, spec.name, inputs, outputs, list(graph.initializer)))
    model.ir_version = max(model.ir_version, 4)  # earlier versions list every initializer as an input
    return _fold_constants(model)


def build_guided_filter(is_yuv: bool) -> onnx.ModelProto:
    """RVM's last step for one tile, as in the CPU's `apply_guided_filter`.

    Bilinear upsampling is two matrix products, whose weights come from `rows` and `columns`. Each holds the index of
    the preceding sample and the fraction separately, because float16 cannot resolve their sum.
    """
    height, width, side, area = TILE_HEIGHT, TILE_WIDTH, COEFFICIENT_SIDE, TILE_HEIGHT * TILE_WIDTH
    tile_shape = f"1,1,1,{area * 3 // 2}" if is_yuv else f"1,{height},{width},3"
    text = f"""
        <ir_version: 7, opset_import: ["": 12]>
        guided_filter (
            float16[1,8,{side},{side}] coefficients, uint8[{tile_shape}] pixels,
            float[1,2,{height},1] rows, float[1,2,1,{width}] columns {", float[1,2,3,4] matrices" * is_yuv}
        ) => (
            uint8[{tile_shape}] colors, uint8[1,1,{height},{width}] alpha,
            float16[{tile_shape if is_yuv else f"1,1,{height},{width}"}] weights
        ) {{
            {_write_interpolation("rows", "row_grid")}
            {_write_interpolation("columns", "column_grid")}
            small = Cast <to = 1> (coefficients)
            tall = MatMul (rows_weights, small)
            upsampled = MatMul (tall, columns_weights)
            color_gain, alpha_gain, color_offset, alpha_offset = Split <axis = 1, split = [3, 1, 3, 1]> (upsampled)
            samples = Cast <to = 1> (pixels)
            {_READ_YUV.format(area=area, chroma_area=area // 4) if is_yuv else _READ_RGB}
            mean = ReduceMean <axes = [1]> (rgb)
            scaled_mean = Mul (alpha_gain, mean)
            unit_alpha = Add (scaled_mean, alpha_offset)
            exact_level = Mul (unit_alpha, max_level)
            {_write_rounding("exact_level", "level")}
            alpha = Cast <to = 2> (level)
            weight = Div (level, max_level)
            complement = Sub (max_level, level)
            distance = Min (level, complement)
            is_partial = Clip (distance, zero, one)
            scaled_rgb = Mul (color_gain, rgb)
            residual = Add (scaled_rgb, color_offset)
            unclipped = Add (rgb, residual)
            foreground = Clip (unclipped, zero, one)
            change = Sub (foreground, rgb)
            change_scale = Mul (is_partial, max_level)
            rgb_change = Mul (change, change_scale)
            {_WRITE_YUV if is_yuv else _WRITE_RGB}
            exact_colors = Add (samples, sample_change)
            {_write_rounding("exact_colors", "rounded_colors")}
            colors = Cast <to = 2> (rounded_colors)
            weights = Cast <to = 10> (sample_weights)
        }}"""
    model, grid = parser.parse_model(text), np.arange(side, dtype=np.float32)
    floats = {"zero": 0, "half": 0.5, "one": 1, "max_level": 255, "doubling": [1, 1, 2, 2]}
    floats |= {"no_roi": [], "row_grid": grid.tolist(), "column_grid": grid[:, None].tolist()}
    shapes = {"luma_shape": [1, 1, height, width], "chroma_shape": [1, 2, height // 2, width // 2]}
    shapes |= {"rgb_shape": [1, 3, height, width], "matrix_shape": [1, 1, 3, area], "flat_shape": [1, 1, 1, -1]}
    for constants, dtype in ((floats, "f4"), (shapes, "i8")):
        for name, value in constants.items():
            model.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return _fold_constants(model)


_READ_RGB = """
    planar = Transpose <perm = [0, 3, 1, 2]> (samples)
    rgb = Div (planar, max_level)"""
_WRITE_RGB = """
    sample_change = Transpose <perm = [0, 2, 3, 1]> (rgb_change)
    sample_weights = Identity (weight)"""
_READ_YUV = """
    flat_luma, flat_u, flat_v = Split <axis = 3, split = [{area}, {chroma_area}, {chroma_area}]> (samples)
    luma = Reshape (flat_luma, luma_shape)
    flat_chroma = Concat <axis = 3> (flat_u, flat_v)
    chroma = Reshape (flat_chroma, chroma_shape)
    full_chroma = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
        (chroma, no_roi, doubling)
    planar = Concat <axis = 1> (luma, full_chroma)
    yuv = Reshape (planar, matrix_shape)
    linear, translations = Split <axis = 3, split = [3, 1]> (matrices)
    to_rgb, to_yuv = Split <axis = 1> (linear)
    rgb_translation, yuv_translation = Split <axis = 1> (translations)
    product = MatMul (to_rgb, yuv)
    rgb_levels = Add (product, rgb_translation)
    flat_rgb = Div (rgb_levels, max_level)
    clipped_rgb = Clip (flat_rgb, zero, one)
    rgb = Reshape (clipped_rgb, rgb_shape)"""
# Only the change is converted back, so opaque pixels keep their exact samples.
_WRITE_YUV = """
    flat_change = Reshape (rgb_change, matrix_shape)
    flat_yuv_change = MatMul (to_yuv, flat_change)
    yuv_change = Reshape (flat_yuv_change, rgb_shape)
    luma_change, full_chroma_change = Split <axis = 1, split = [1, 2]> (yuv_change)
    chroma_change = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (full_chroma_change)
    flat_luma_change = Reshape (luma_change, flat_shape)
    flat_chroma_change = Reshape (chroma_change, flat_shape)
    sample_change = Concat <axis = 3> (flat_luma_change, flat_chroma_change)
    chroma_weight = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (weight)
    flat_weight = Reshape (weight, flat_shape)
    flat_chroma_weight = Reshape (chroma_weight, flat_shape)
    sample_weights = Concat <axis = 3> (flat_weight, flat_chroma_weight, flat_chroma_weight)"""


def _write_interpolation(name: str, grid: str) -> str:
    return f"""
        {name}_index, {name}_fraction = Split <axis = 1> ({name})
        {name}_steps = Sub ({name}_index, {grid})
        {name}_offset = Add ({name}_steps, {name}_fraction)
        {name}_distance = Abs ({name}_offset)
        {name}_proximity = Sub (one, {name}_distance)
        {name}_weights = Relu ({name}_proximity)"""


def _write_rounding(source: str, target: str) -> str:
    """To a whole level, so that the result does not depend on how the chip's cast rounds."""
    return f"""
        {target}_shifted = Add ({source}, half)
        {target}_floor = Floor ({target}_shifted)
        {target} = Clip ({target}_floor, zero, max_level)"""


class _GraphBuilder:
    """Collects nodes for `graph`. An operand is a tensor's name or a constant."""

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._graph, self._prefix = graph, f"ascend_{prefix}"

    def add_node(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        name = f"{self._prefix}_{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else f"{name}_{index}" for index, each in enumerate(operands)]
        for input_name, operand in zip(inputs, operands, strict=True):
            if not isinstance(operand, str):
                self._graph.initializer.append(numpy_helper.from_array(operand, input_name))
        self.nodes.append(helper.make_node(operator, inputs, [output or name], name, **attributes))
        return output or name

    def add_output(self, name: str, data_type: int, shape: list[int]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.add_node("Cast", name, to=data_type), data_type, shape)


def _infer_state_shapes(model: onnx.ModelProto, spec: ModelSpec, size: Size) -> list[list[int]]:
    """From one run, because the graph computes them from its input."""
    if not (tensors := spec.get_state_tensors()):
        return []
    feeds = {name: np.zeros((1, 1, 1, 1), np.float32) for name, _ in tensors}
    feeds[spec.input_name] = np.zeros((1, 3, size[1], size[0]), np.float32)
    return [list(state.shape) for state in _create_session(model).run([name for _, name in tensors], feeds)]


def _fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as directory:
        _create_session(model, path := str(Path(directory, "folded.onnx")))
        folded = onnx.load(path)
    # ONNX Runtime lists every domain that it knows, and ATC rejects more than one.
    version = next(opset.version for opset in folded.opset_import if not opset.domain)
    del folded.opset_import[:]
    folded.opset_import.append(helper.make_opsetid("", version))
    return folded


def _create_session(model: onnx.ModelProto, optimized_path: str = "") -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Higher levels introduce operators that only ONNX Runtime has.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = optimized_path, 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
