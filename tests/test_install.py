"""The package works outside the checkout. Its dependencies come from this environment."""

import site
import subprocess
import sys
import venv

import pytest

from tests import needs
from tests.smoke import check_run, check_serve


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_composites_image_and_video(source, tmp_path):
    if source == "wheel":
        run_pip("wheel", needs.ROOT, "--wheel-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        needs.require_program("git")
        if not (needs.ROOT / ".git").exists():
            pytest.skip("needs a git checkout")
        package = f"git+{needs.ROOT.as_uri()}"
    venv.create(prefix := tmp_path / "env")
    run_pip("--python", prefix / "bin/python", "install", package)
    (packages,) = prefix.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    script = "import mattestream, mattestream_kernels; print(mattestream.__file__, mattestream_kernels.__file__)"
    assert subprocess.check_output([prefix / "bin/python", "-c", script], cwd="/", text=True).count(str(prefix)) == 2
    check_serve(prefix / "bin/mattestream")
    check_run(prefix / "bin/mattestream", tmp_path)
