"""A fake ATC. It validates its flags and the graph, and writes a JSON header and the graph as the `.om` file."""

import argparse
import json
import os
import sys
from pathlib import Path

import onnx

_OPSETS = range(11, 19)
# Operators that make a shape depend on data, or that constant folding should have removed.
_DYNAMIC_OPERATORS = {"Shape", "NonZero", "If", "Loop", "Scan"}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="atc", allow_abbrev=False)
    parser.add_argument("--framework", required=True, choices=["5"])
    parser.add_argument("--model", required=True, type=Path)
    parser.add_argument("--output", required=True)
    parser.add_argument("--soc_version", required=True, choices=["Ascend310P1", "Ascend310P3"])
    parser.add_argument("--input_format", required=True, choices=["NCHW"])
    parser.add_argument("--input_shape", required=True)
    parser.add_argument("--precision_mode_v2", choices=["fp16", "mixed_float16", "origin"])
    return parser.parse_args()


def describe_tensor(tensor):
    tensor_type = tensor.type.tensor_type
    shape = [dimension.dim_value for dimension in tensor_type.shape.dim]
    if not shape or min(shape) < 1:
        sys.exit(f"E10001: {tensor.name} has the dynamic shape {shape}")
    return tensor.name, onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type).name, shape


def main():
    arguments = parse_arguments()
    model = onnx.load(arguments.model)
    if (domains := [opset.domain for opset in model.opset_import]) != [""]:
        sys.exit(f"E16005: the model has {len(domains)} opset domains; expected only the default one")
    if model.opset_import[0].version not in _OPSETS:
        sys.exit(f"E16005: opset {model.opset_import[0].version} is not supported")
    rejected = _DYNAMIC_OPERATORS | set(json.loads(os.environ["FAKE_ACL"])["unsupported_operators"])
    for node in model.graph.node:
        if node.domain or node.op_type in rejected:
            sys.exit(f"E19010: no parser is registered for the operator {node.op_type}")
    onnx.checker.check_model(model)
    inputs, outputs = (list(map(describe_tensor, tensors)) for tensors in (model.graph.input, model.graph.output))
    expected = {f"{name}:{','.join(map(str, shape))}" for name, _, shape in inputs}
    if set(arguments.input_shape.split(";")) != expected:
        sys.exit(f"E10016: --input_shape does not match the graph's inputs {sorted(expected)}")
    header = json.dumps({"soc_version": arguments.soc_version, "inputs": inputs, "outputs": outputs})
    Path(f"{arguments.output}.om").write_bytes(header.encode() + b"\n" + model.SerializeToString())
    print("ATC run success")


if __name__ == "__main__":
    main()
