import os
import subprocess
import sys

import numpy as np

from mattestream_kernels import background_replace
from mattestream_kernels.cpu import loops

PROGRAM = """
import numpy
from mattestream_kernels.jit import jit

@jit
def add_amount(values, amount):
    for index in range(len(values)):
        values[index] += amount

add_amount(values := numpy.arange(3), 10)
print(values.tolist(), "loaded" if add_amount.stats.cache_hits else "compiled")
"""


def run_python(*arguments, **environment):
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | environment, text=True).strip()


def test_second_process_loads_the_cached_loop(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    assert [run_python(path), run_python(path)] == ["[10, 11, 12] compiled", "[10, 11, 12] loaded"]


def test_cached_loop_does_not_import_the_compiler_registries(tmp_path):
    (path := tmp_path / "program.py").write_text(f"{PROGRAM}import sys; print('numba.np.arraymath' in sys.modules)")
    assert [run_python(path).split()[-1] for _ in range(2)] == ["True", "False"]


def test_loop_runs_without_a_writable_cache_directory(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # root can write to any directory, but not under a file
    unwritable = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(tmp_path / "__pycache__"))
    assert run_python(path, **unwritable) == "[10, 11, 12] compiled"


def test_package_import_and_help_do_not_import_numba():
    program = """
import sys, mattestream_kernels
from mattestream.cli import app
app(["run", "--help"], standalone_mode=False)
print("numba" in sys.modules)
"""
    assert run_python("-c", program).endswith("\nFalse")


def test_one_compilation_serves_every_layout():
    image = np.full((8, 8, 3), 200, np.uint8)
    for view in (image, image[:, :4], image[::-1], np.broadcast_to(image[0], image.shape)):
        assert background_replace(view // 2, view, view[..., 0]).max() == 178
    assert len(loops.compile_kernel(loops.mix_images, (image.dtype,) * 4).signatures) == 1
