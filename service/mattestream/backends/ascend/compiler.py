"""Compiles a model with ATC. CANN forbids starting a process while a chip is in use, so a server never does this."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import onnx

from mattestream_kernels import DeviceUnavailable
from mattestream_kernels.ascend.cann import Target

from ...frame import Size
from ...models.registry import ModelSpec
from .bindings import list_input_sizes
from .cache import CacheEntry
from .graphs import build_guided_filter, build_network

ATC_TIMEOUT_SECONDS = 3600
_MAX_LOG_CHARACTERS = 2000


class CompilationError(RuntimeError):
    """A graph cannot be prepared, or ATC rejects it."""


def compile_model(target: Target, spec: ModelSpec, path: Path, sizes: Sequence[Size] = ()) -> Iterator[Path]:
    """Yields each offline model once it is in the cache. A failure is recorded there, for the server's log."""
    entry = CacheEntry(target, spec, path)
    builders: dict[Path, Callable[[], onnx.ModelProto]] = {}
    if spec.output == "coefficients":
        builders |= {entry.get_filter_path(is_yuv): partial(build_guided_filter, is_yuv) for is_yuv in (False, True)}
    for size in sizes or list_input_sizes(spec):
        builders[entry.get_network_path(size)] = partial(build_network, spec, path, size)
    entry.directory.mkdir(parents=True, exist_ok=True)
    with (entry.directory.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # replicas share the cache
        for output, build_graph in builders.items():
            try:
                if not output.exists():
                    _run_atc(target, build_graph, output)
            except CompilationError as error:
                entry.rejection_path.write_text(str(error))
                raise
            yield output
        entry.rejection_path.unlink(missing_ok=True)
        entry.evict_old_versions()


def _run_atc(target: Target, build_graph: Callable[[], onnx.ModelProto], output: Path) -> None:
    if not (atc := shutil.which("atc")):
        raise DeviceUnavailable("`atc` is not on PATH. Install the CANN toolkit, and source its set_env.sh.")
    try:
        model = build_graph()
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        raise CompilationError(f"the graph of {output.name} cannot be prepared: {error}") from error
    shapes = {tensor.name: tensor.type.tensor_type.shape.dim for tensor in model.graph.input}
    input_shape = ";".join(f"{name}:{','.join(str(each.dim_value) for each in dims)}" for name, dims in shapes.items())
    # ATC leaves files in its working directory. On the cache's file system, the rename is atomic.
    with tempfile.TemporaryDirectory(prefix=".", dir=output.parent) as directory:
        onnx.save(model, Path(directory, "graph.onnx"))
        command = [atc, "--framework=5", "--model=graph.onnx", "--output=graph", f"--soc_version={target.soc_name}"]
        try:
            process = subprocess.run(
                [*command, "--input_format=NCHW", f"--input_shape={input_shape}"],
                cwd=directory,
                env=_get_atc_environment(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=ATC_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise CompilationError(f"ATC did not compile {output.name} within {ATC_TIMEOUT_SECONDS} s") from None
        if process.returncode or not (result := Path(directory, "graph.om")).exists():
            log = " ".join(process.stdout.decode(errors="replace").split())[-_MAX_LOG_CHARACTERS:]
            raise CompilationError(f"ATC rejected {output.name} with status {process.returncode}: {log}")
        with result.open("rb") as file:
            os.fsync(file.fileno())
        result.replace(output)


def _get_atc_environment() -> dict[str, str]:
    """ATC runs the `python3` on PATH, and needs packages that only CANN's interpreter has, not this venv."""
    venv_bin = Path(sys.prefix, "bin") if sys.prefix != sys.base_prefix else None
    directories = (directory for directory in os.get_exec_path() if Path(directory) != venv_bin)
    return os.environ | {"PATH": os.pathsep.join(directories)}
