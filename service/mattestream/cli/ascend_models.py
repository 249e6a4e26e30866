"""`mattestream models --device ascend`: compiles the models for this host's chip."""

from collections.abc import Iterable

from mattestream_kernels import DeviceUnavailable
from mattestream_kernels.ascend import query_target

from ..backends.ascend.compiler import CompilationError, compile_model
from ..errors import ModelUnavailableError, UnavailableError
from ..models.store import ModelEntry
from .messages import format_error


def compile_models(entries: Iterable[ModelEntry]) -> bool:
    """Returns whether all were compiled. One model's failure does not stop the others."""
    succeeded = True
    try:
        target = query_target()
        for entry in entries:
            try:
                entry.fetch_file()
                spec, path = entry.locate_file()
                if spec.output != "probability":  # a segmenter always runs on the CPU
                    for output in compile_model(target, spec, path):
                        print(f"{spec.name}: {output}", flush=True)
            except CompilationError as error:
                print(f"{spec.name} will run on the CPU: {error}", flush=True)
                succeeded = False
            except ModelUnavailableError as error:
                print(format_error(error), flush=True)
                succeeded = False
    except DeviceUnavailable as error:
        raise UnavailableError(f"ascend is unavailable: {error}") from None
    return succeeded
