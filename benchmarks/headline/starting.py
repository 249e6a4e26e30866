"""Start-up times, with the kernels and Python's bytecode already on disk."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.timing import report_result, time_interleaved
from tests.images import encode
from tests.servers import COMMAND, DEFAULT_PROCESSES, Server, create_environment


def serve():
    with Server(processes=DEFAULT_PROCESSES):
        pass


def measure(generator, arguments):
    with tempfile.TemporaryDirectory() as directory:
        for name, array in zip(
            ("in.jpg", "mask.png", "scene.jpg"), (*generator.get_frame(0), generator.background), strict=True
        ):
            Path(directory, name).write_bytes(encode(array, "png" if name == "mask.png" else "jpeg", quality=90))
        variables = {name: value for name, value in create_environment().items() if name != "PYTHONDONTWRITEBYTECODE"}

        def command(words):
            return lambda: subprocess.run(
                [*COMMAND, *words.split()], cwd=directory, env=variables, check=True, capture_output=True
            )

        work = {
            ("`mattestream run --help`", 0.5): command("run --help"),
            ("`mattestream run` on a 1080p still", 1): command(
                "run in.jpg -o out.jpg --mask mask.png --background scene.jpg"
            ),
            ("`mattestream serve` until ready", 2): serve,
        }
        for (name, target), taken in time_interleaved(work, 5).items():
            report_result(name, f"{taken:.2f} s", f"{target:g} s", taken <= target)
