"""Rewrites MediaPipe's selfie_segmentation.tflite as an NCHW ONNX graph with the hub copy's tensor names."""

import numpy as np
import onnx
import tflite
from onnx import helper, numpy_helper

ELEMENTWISE = {"RELU": "Relu", "HARD_SWISH": "HardSwish", "LOGISTIC": "Sigmoid", "ADD": "Add", "MUL": "Mul"}
# Every pool in this network covers its whole input.
WITHOUT_SETTINGS = {**ELEMENTWISE, "AVERAGE_POOL_2D": "GlobalAveragePool"}
DTYPES = {tflite.TensorType.FLOAT16: np.float16, tflite.TensorType.FLOAT32: np.float32}


def convert(flatbuffer):
    return Converter(tflite.Model.GetRootAsModel(flatbuffer)).onnx_model().SerializeToString()


class Converter:
    def __init__(self, model):
        self.model, self.graph = model, model.Subgraphs(0)
        self.ends = {self.graph.Inputs(0): "pixel_values", self.graph.Outputs(0): "alphas"}
        self.stored_as = {}  # a DEQUANTIZE's output -> the float16 tensor behind it
        self.constants = []

    def onnx_model(self):
        nodes = [self.node(self.graph.Operators(index)) for index in range(self.graph.OperatorsLength())]
        source, result = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shape(tensor))
            for tensor, name in self.ends.items()
        )
        graph = helper.make_graph(filter(None, nodes), "selfie_segmentation", [source], [result], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)

    def node(self, operator):
        kind = tflite.opcode2name(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)

        def make(onnx_kind, *operands, **settings):
            return helper.make_node(onnx_kind, [self.name(inputs[0]), *operands], [self.name(output)], **settings)

        if kind == "DEQUANTIZE":
            self.stored_as[output] = inputs[0]
            return None
        if kind in WITHOUT_SETTINGS:
            return make(WITHOUT_SETTINGS[kind], *map(self.name, inputs[1:]))
        if kind == "RESIZE_BILINEAR":
            sizes = self.constant(np.array(self.shape(output), np.int64))
            return make("Resize", "", "", sizes, mode="linear", coordinate_transformation_mode="half_pixel")

        kernel = self.weights(inputs[1]).transpose((0, 3, 1, 2) if kind == "CONV_2D" else (3, 0, 1, 2))
        kernel_and_bias = self.constant(kernel), self.constant(self.weights(inputs[2]))
        if kind == "CUSTOM":  # Convolution2DTransposeBias
            return make("ConvTranspose", *kernel_and_bias, strides=[2, 2])
        options = {"CONV_2D": tflite.Conv2DOptions, "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions}[kind]()
        options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        return make(
            "Conv",
            *kernel_and_bias,
            strides=[options.StrideH(), options.StrideW()],
            auto_pad="SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "VALID",
            group=1 if kind == "CONV_2D" else len(kernel),
        )

    def name(self, tensor):
        return self.ends.get(tensor, f"tensor_{tensor}")

    def shape(self, tensor):
        batch, height, width, channels = self.graph.Tensors(tensor).ShapeAsNumpy().tolist()
        return [batch, channels, height, width]

    def weights(self, tensor):
        stored = self.graph.Tensors(self.stored_as.get(tensor, tensor))
        values = self.model.Buffers(stored.Buffer()).DataAsNumpy().view(DTYPES[stored.Type()])
        return values.reshape(stored.ShapeAsNumpy()).astype(np.float32)

    def constant(self, values):
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name
