"""Rewrites RVM's decoder so that ONNX Runtime keeps it in the blocked channel layout, NCHWc. The result is the same."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_IMAGE_CHANNEL_COUNT = 3
_BLOCK_SIZE = 8


def optimize_decoder(graph: onnx.GraphProto) -> None:
    """In place. The input's width and height must then be multiples of 16."""
    producers = {name: node for node in graph.node for name in node.output}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    replacements: dict[str, list[onnx.NodeProto]] = {}
    for node in graph.node:
        weight = weights.get(node.input[1]) if node.op_type == "Conv" else None
        concat = producers.get(node.input[0]) if weight else None
        if not (
            weight and concat and concat.op_type == "Concat" and weight.dims[1] % _BLOCK_SIZE == _IMAGE_CHANNEL_COUNT
        ):
            continue
        replacements[node.output[0]] = _split_convolution(graph, node, concat, numpy_helper.to_array(weight))
        replacements[concat.output[0]] = []
        trim = producers[concat.input[0]]
        if trim.op_type == "Slice":  # removes the excess of an odd size after upsampling
            replacements[trim.output[0]] = [helper.make_node("Identity", trim.input[:1], trim.output)]
            if len(concat.input) == 2:
                resize = producers[trim.input[0]]
                channel_count = weight.dims[1] - _IMAGE_CHANNEL_COUNT
                replacements[resize.output[0]] = _resize_in_blocked_layout(graph, resize, channel_count)
    nodes = [new for node in graph.node for new in replacements.get(node.output[0], [node])]
    del graph.node[:]
    graph.node.extend(nodes)


def _split_convolution(
    graph: onnx.GraphProto, convolution: onnx.NodeProto, concat: onnx.NodeProto, weight: NDArray[np.float32]
) -> list[onnx.NodeProto]:
    """Each decoder stage appends the image to its features, and a count such as 35 channels falls back to im2col."""
    *features, image = concat.input
    output = convolution.output[0]
    nodes = [helper.make_node("Concat", features, [f"{output}_features"], axis=1)] if len(features) > 1 else []
    inputs = (nodes[0].output[0] if nodes else features[0], image)
    for index, part in enumerate(np.split(weight, [-_IMAGE_CHANNEL_COUNT], axis=1)):
        graph.initializer.append(numpy_helper.from_array(part, f"{output}_weight{index}"))
        bias = convolution.input[2:] if index else []
        nodes.append(helper.make_node("Conv", [inputs[index], f"{output}_weight{index}", *bias], [f"{output}_{index}"]))
        nodes[-1].attribute.extend(convolution.attribute)
    return [*nodes, helper.make_node("Add", [f"{output}_0", f"{output}_1"], [output])]


def _resize_in_blocked_layout(
    graph: onnx.GraphProto, resize: onnx.NodeProto, channel_count: int
) -> list[onnx.NodeProto]:
    """The blocked kernel needs `half_pixel` and a convolution's output, so an identity convolution precedes it."""
    source, blocked = resize.input[0], f"{resize.input[0]}_blocked"
    graph.initializer.append(
        numpy_helper.from_array(np.ones((channel_count, 1, 1, 1), np.float32), f"{blocked}_weight")
    )
    return [
        helper.make_node("Conv", [source, f"{blocked}_weight"], [blocked], group=channel_count),
        helper.make_node(
            "Resize",
            [blocked, *resize.input[1:]],
            resize.output,
            mode="linear",
            coordinate_transformation_mode="half_pixel",
        ),
    ]
