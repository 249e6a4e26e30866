"""The examples in the docs run as pasted, in a directory that contains the samples and a clip."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mattestream.options import Options
from mattestream.settings import Settings
from tests import needs
from tests.clips import ffmpeg
from tests.servers import create_environment

PAGES = [*needs.ROOT.glob("*.md"), *(needs.ROOT / "docs").glob("*.md")]
TEXT = {page.name: page.read_text() for page in PAGES}
RELEASED = {"released": (needs.ROOT / "tests/released/examples.md").read_text()}
EXAMPLE_PAGES = (
    "README.md",
    "api.md",
    "jobs.md",
    "stream.md",
    "cli.md",
    "client.md",
    "python.md",
    "kernels.md",
    "switching.md",
    "released",
)
EXAMPLES = [
    pytest.param(language, code, id=f"{name}-{number}")
    for name in EXAMPLE_PAGES
    for number, (language, code) in enumerate(re.findall(r"```(sh|python)\n(.*?)```", (TEXT | RELEASED)[name], re.S))
    if not code.startswith(("make ", "uv "))
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example_produces_output(server, tmp_path, language, code):
    needs.require_program("curl")
    needs.require_model("selfie")
    shutil.copytree(needs.ROOT / "samples", tmp_path / "samples")
    shutil.copytree(needs.ROOT / "samples", tmp_path / "photos", ignore=shutil.ignore_patterns("mask.png"))
    ffmpeg("-loop 1 -i", tmp_path / "samples/photo.jpg", "-t 0.2 -pix_fmt yuv420p", tmp_path / "clip.mp4")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    command = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
    variables = create_environment() | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    code = code.replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")
    printed = subprocess.check_output([*command, code], cwd=tmp_path, env=variables)
    results = [path.read_bytes() for path in tmp_path.glob("out*") if path.is_file()]
    assert printed or results
    assert not any(result.startswith(b"{") for result in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_and_setting_is_documented():
    assert [name for name in Options.model_fields if f"`{name}`" not in TEXT["api.md"]] == []
    assert [name for name in Settings.model_fields if f"`{name}`" not in TEXT["settings.md"] + TEXT["limits.md"]] == []
