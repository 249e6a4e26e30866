"""`acl.mdl`: offline models, descriptions and datasets. The fake `atc` writes the files, and ONNX Runtime runs them."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from . import memory, state
from .state import Context, Failure, api, find, get_current_context, register, require
from .streams import Stream, list_queued_tasks

_INVALID_PARAMETER, _READ_FAILURE, _PARSE_FAILURE = 100000, 100009, 100010


@dataclass(eq=False)
class Model:
    context: Context
    path: Path
    inputs: list  # each is (name, dtype, shape)
    outputs: list
    graph: bytes

    @cached_property
    def session(self):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        return onnxruntime.InferenceSession(self.graph, options)

    def run(self, input_spans, output_spans):
        arrays = zip(self.inputs, input_spans, strict=True)
        feeds = {tensor[0]: _round_to_float16(_view_tensor(tensor, span)) for tensor, span in arrays}
        is_corrupt = any(name in self.path.name for name in state.settings.wrong_models)
        for tensor, span, result in zip(self.outputs, output_spans, self.session.run(None, feeds), strict=True):
            _view_tensor(tensor, span)[...] = 1 - result if is_corrupt else _round_to_float16(result)


@dataclass(eq=False)
class Description:
    model: Model | None = None


@dataclass(eq=False)
class DataBuffer:
    address: int
    size: int


@dataclass(eq=False)
class Dataset:
    buffers: list = field(default_factory=list)


@api(gives_value=True)
def load_from_file(name):
    context, path = get_current_context(), Path(name)
    if not path.is_file():
        raise Failure(_READ_FAILURE, f"cannot read {path}")
    try:
        header_line, graph = path.read_bytes().split(b"\n", 1)
        header = json.loads(header_line)
    except ValueError:
        raise Failure(_PARSE_FAILURE, f"{path} is not an offline model") from None
    if header["soc_version"] != state.settings.soc_name:
        raise Failure(_PARSE_FAILURE, f"{path} was compiled for {header['soc_version']}")
    return register(Model(context, path, header["inputs"], header["outputs"], graph))


@api()
def unload(model_id):
    _find_model(model_id)
    _destroy(Model, model_id)


@api(gives_status=False)
def create_desc():
    return register(Description())


@api()
def get_desc(description, model_id):
    find(Description, description).model = _find_model(model_id)


@api()
def destroy_desc(description):
    _destroy(Description, description)


@api(gives_status=False)
def get_num_inputs(description):
    return len(find(Description, description).model.inputs)


@api(gives_status=False)
def get_num_outputs(description):
    return len(find(Description, description).model.outputs)


@api(gives_status=False)
def get_input_name_by_index(description, index):
    return find(Description, description).model.inputs[index][0]


@api(gives_status=False)
def get_input_size_by_index(description, index):
    return _get_size(find(Description, description).model.inputs[index])


@api(gives_status=False)
def get_output_size_by_index(description, index):
    return _get_size(find(Description, description).model.outputs[index])


@api(gives_status=False)
def create_dataset():
    return register(Dataset())


@api(gives_value=True)
def add_dataset_buffer(dataset, buffer):
    _find_idle(Dataset, dataset).buffers.append(find(DataBuffer, buffer))
    return dataset


@api()
def destroy_dataset(dataset):
    _destroy(Dataset, dataset)


@api(gives_status=False)
def create_data_buffer(address, size):
    return register(DataBuffer(address, size))


@api()
def update_data_buffer(handle, address, size):
    buffer = _find_idle(DataBuffer, handle)
    buffer.address, buffer.size = address, size


@api()
def destroy_data_buffer(buffer):
    _destroy(DataBuffer, buffer)


@api()
def set_dynamic_batch_size(model_id, dataset, index, batch_size):
    raise Failure(_INVALID_PARAMETER, f"unknown gear {batch_size}: the fake atc compiles static shapes only")


@api()
def execute_async(model_id, input_handle, output_handle, stream_handle):
    model, stream = _find_model(model_id), state.find_in_context(Stream, stream_handle)
    inputs, outputs = find(Dataset, input_handle), find(Dataset, output_handle)
    is_shared = any(model in task.resources for task in list_queued_tasks() if task not in stream.queued)
    require(not is_shared, "one model on two streams at once")
    reads, writes = _get_spans(model.inputs, inputs), _get_spans(model.outputs, outputs)
    for index, span in enumerate(writes):
        require(not any(map(span.overlaps, reads + writes[:index])), "a model output that overlaps another buffer")
    memory.require_tensor_layout(reads + writes)
    resources = (model, inputs, outputs, *inputs.buffers, *outputs.buffers)
    stream.enqueue(lambda: model.run(reads, writes), reads, writes, resources)
    state.counts["model_executions"] += 1


def _get_spans(tensors, dataset):
    require(len(dataset.buffers) == len(tensors), f"{len(dataset.buffers)} buffers for {len(tensors)} tensors")
    for tensor, buffer in zip(tensors, dataset.buffers, strict=True):
        require(buffer in state.live.values(), "a destroyed data buffer in a dataset")
        require(buffer.size >= _get_size(tensor), f"a short buffer for {tensor[0]}")
    return [memory.get_device_span(buffer.address, buffer.size) for buffer in dataset.buffers]


def _find_model(model_id):
    model = find(Model, model_id)
    require(model.context is get_current_context(), "a model of another context")
    return model


def _find_idle(kind, handle):
    resource = find(kind, handle)
    is_queued = any(resource in task.resources for task in list_queued_tasks())
    require(not is_queued, f"a {kind.__name__} changed or destroyed while queued work uses it")
    return resource


def _destroy(kind, handle):
    _find_idle(kind, handle)
    del state.live[handle]


def _get_size(tensor):
    _, dtype, shape = tensor
    return math.prod(shape) * np.dtype(dtype).itemsize


def _view_tensor(tensor, span):
    return np.ndarray(tensor[2], tensor[1], span.bytes)


def _round_to_float16(array):
    return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array
