"""External test dependencies. A test skips if one is missing; in CI a skip is a failure."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
MODELS = ROOT / ".models"


def require_data(relative):
    if not (DATA / relative).exists():
        pytest.skip("needs the real test images in ../shared/data")
    return DATA / relative


def require_model(name):
    path = MODELS / f"{name}.onnx"
    if not path.exists():
        pytest.skip("needs the models: run `make test-models`")
    return path


def require_program(name):
    return shutil.which(name) or pytest.skip(f"needs `{name}` on the PATH")
