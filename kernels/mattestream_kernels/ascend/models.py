"""Loads and executes the offline models (`.om` files) that ATC compiles, through `acl.mdl`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..jobs import Array
from . import limits
from .buffers import Region
from .context import Context, Stream
from .runtime import Copy, get_tensor_stride
from .slot import Slot
from .sources import view_as

Binding = Array | Region  # an array is uploaded or downloaded; a region stays on the device


class OfflineModel(NamedTuple):
    model_id: int
    input_sizes: dict[str, int]  # bytes, by name, in index order
    output_sizes: list[int]  # ATC renames outputs, so they are bound by index


class Execution(NamedTuple):
    model: OfflineModel
    inputs: Mapping[str, Binding]
    outputs: Sequence[Binding]


def load_model(context: Context, path: Path) -> OfflineModel:
    mdl = context.runtime.acl.mdl
    model_id = context.create_handle("mdl.load_from_file", str(path), destructor="mdl.unload")
    description = context.create_object("mdl.create_desc", destructor="mdl.destroy_desc")
    context.call("mdl.get_desc", description, model_id)
    input_sizes = {
        mdl.get_input_name_by_index(description, index): mdl.get_input_size_by_index(description, index)
        for index in range(mdl.get_num_inputs(description))
    }
    output_sizes = [
        mdl.get_output_size_by_index(description, index) for index in range(mdl.get_num_outputs(description))
    ]
    context.destroy_handle("mdl.destroy_desc", description)
    return OfflineModel(model_id, input_sizes, output_sizes)


class ModelRound:
    """Executions that share one upload and one download. Their host arrays are staged in a slot."""

    def __init__(self, context: Context, stream: Stream, executions: Sequence[Execution]) -> None:
        for execution in executions:
            _validate_bindings(execution)
        self._context, self._stream, self._executions = context, stream, executions
        self._offsets: dict[int, int] = {}  # by the id of an array, so one that executions share is uploaded once
        self._end = 0
        self._inputs = self._place_arrays([binding for each in executions for binding in each.inputs.values()])
        self._upload_size = self._end
        self._outputs = self._place_arrays([binding for each in executions for binding in each.outputs])
        if self._end > limits.SLOT_BYTES:
            raise MemoryError(f"A round of {self._end} bytes exceeds SLOT_BYTES={limits.SLOT_BYTES}.")
        self._handles: list[tuple[str, int]] = []

    def write_inputs(self, slot: Slot) -> None:
        slot.invalidate_backgrounds()
        for array in self._inputs:
            view_as(slot.pinned[self._offsets[id(array)] :], array)[...] = array

    def enqueue(self, slot: Slot) -> None:
        host, device, split = slot.pinned.ctypes.data, slot.device_address, self._upload_size
        if split:
            self._stream.copy_memory(Copy.UPLOAD, source=host, target=device, size=split)
        for model, inputs, outputs in self._executions:
            input_dataset = self._create_dataset([inputs[name] for name in model.input_sizes], device)
            self._stream.execute_model(model.model_id, input_dataset, self._create_dataset(outputs, device))
        if self._end > split:
            self._stream.copy_memory(Copy.DOWNLOAD, source=device + split, target=host + split, size=self._end - split)

    def wait_for_completion(self) -> None:
        """After a failure the datasets may still be in use, so the context destroys them when it closes."""
        self._stream.synchronize()
        for destructor, handle in reversed(self._handles):
            self._context.destroy_handle(destructor, handle)

    def read_outputs(self, slot: Slot) -> None:
        for array in self._outputs:
            array[...] = view_as(slot.pinned[self._offsets[id(array)] :], array)

    def _place_arrays(self, bindings: Sequence[Binding]) -> list[Array]:
        arrays = {id(binding): binding for binding in bindings if not isinstance(binding, Region)}
        for key, array in arrays.items():
            self._offsets[key] = self._end
            self._end += get_tensor_stride(array.nbytes)
        return list(arrays.values())

    def _create_dataset(self, bindings: Sequence[Binding], slot_address: int) -> int:
        """A queued dataset must not be rebound, so each execution has its own. They hold no device memory."""
        dataset = self._create_object("mdl.create_dataset", destructor="mdl.destroy_dataset")
        for binding in bindings:
            address = binding.address if isinstance(binding, Region) else slot_address + self._offsets[id(binding)]
            buffer = self._create_object(
                "create_data_buffer", address, _get_size(binding), destructor="destroy_data_buffer"
            )
            self._context.call("mdl.add_dataset_buffer", dataset, buffer)
        return dataset

    def _create_object(self, name: str, *arguments: int, destructor: str) -> int:
        handle = self._context.create_object(name, *arguments, destructor=destructor)
        self._handles.append((destructor, handle))
        return handle


def _validate_bindings(execution: Execution) -> None:
    model, inputs, outputs = execution
    actual = {name: _get_size(binding) for name, binding in inputs.items()}, list(map(_get_size, outputs))
    if actual != (expected := (model.input_sizes, model.output_sizes)):
        raise ValueError(f"the input and output sizes are {actual} bytes; the model expects {expected}")


def _get_size(binding: Binding) -> int:
    return binding.size if isinstance(binding, Region) else binding.nbytes
