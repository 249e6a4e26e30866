import subprocess

import pytest

from tests.images import RED, create_left_mask, create_solid, encode
from tests.servers import COMMAND, create_environment


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "我的 PHOTO.JPG").write_bytes(encode(create_solid(RED), "jpeg", quality=98))
    (tmp_path / "mask.png").write_bytes(encode(create_left_mask()))
    return tmp_path


@pytest.fixture
def run_command(directory):
    variables = create_environment(best_model="/nowhere.onnx")

    def run(*arguments, prefix=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 100} | options
        return subprocess.run([*prefix, *COMMAND, *arguments], cwd=directory, env=variables, **options)

    return run


@pytest.fixture(params=["local", "remote"])
def run(request, run_command):
    flags = ["--server", request.getfixturevalue("server").url] if request.param == "remote" else []
    return lambda *arguments, **options: run_command("run", *arguments, *flags, **options)
