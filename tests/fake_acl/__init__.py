"""A strict fake of CANN: a fake `acl` module, a fake `atc`, and operator libraries with the real signatures.

The back end reaches it as it reaches the real one, through PYTHONPATH, PATH and ASCEND_HOME_PATH.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

from . import build

SITE = Path(__file__).parent / "site"


def create_environment(
    chips: int = 1,
    *,
    fault_at_synchronize: dict[int, int] | None = None,
    fault_code: int = 507015,
    fail_allocation: int | None = None,
    fail_phase_one: int | None = None,
    wrong_arithmetic: tuple[int, ...] = (),
    missing: tuple[str, ...] = (),
    all_in_one: bool = False,
    workspace_bytes: int = 0,
    fail_call: dict[str, int] | None = None,
    invalid_error_text: bool = False,
    soc_name: str = "Ascend310P3",
    cache_directory: Path | None = None,
    wrong_models: tuple[str, ...] = (),
    unsupported_operators: tuple[str, ...] = (),
) -> dict[str, str]:
    """The variables that put a new process on the fake runtime. A misuse or a leak ends that process with status 70.

    chips: how many there are, which may be 0.
    fault_at_synchronize: `{K: N}` breaks chip K at its Nth synchronize, for good. The back end makes one for a batch.
    fault_code: what a broken chip returns. With 507046, a timeout, its queued work is still there.
    fail_allocation, fail_phase_one: the Nth such call in the process returns 207001 or 561003.
    wrong_arithmetic: the chips whose blends come out wrong, with no error.
    missing: functions that the libraries lack, such as "aclnnSWhere".
    all_in_one: the older `libopapi.so` in place of the split libraries.
    workspace_bytes: what each launch asks for.
    fail_call: `{"execute_async": N}` fails the Nth call of that function.
    invalid_error_text: CANN's error messages are not UTF-8.
    cache_directory: holds compiled models. By default there are none.
    wrong_models: the models, by part of the file name, whose outputs are wrong, with no error.
    unsupported_operators: the ONNX operators that the fake `atc` rejects.
    """
    settings = {
        "core_library": str(build.core_library()),
        "chips": chips,
        "fault_at_synchronize": fault_at_synchronize or {},
        "fault_code": fault_code,
        "fail_allocation": fail_allocation,
        "fail_phase_one": fail_phase_one,
        "wrong_arithmetic": wrong_arithmetic,
        "workspace_bytes": workspace_bytes,
        "fail_call": fail_call or {},
        "invalid_error_text": invalid_error_text,
        "soc_name": soc_name,
        "wrong_models": wrong_models,
        "unsupported_operators": unsupported_operators,
    }
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, (str(SITE), os.environ.get("PYTHONPATH")))),
        "ASCEND_HOME_PATH": str(build.cann_home(missing, all_in_one)),
        "ASCEND_CACHE_PATH": str(cache_directory or os.devnull),
        "PATH": os.pathsep.join((str(SITE.parent / "bin"), os.environ["PATH"])),
        "FAKE_ACL_PYTHON": sys.executable,
        "FAKE_ACL": json.dumps(settings),
    }


@contextmanager
def installed(chips: int = 1, **faults: Any) -> Iterator[Any]:
    """A fresh fake runtime in this process, as the `acl` module. A misuse raises at once, and again on leaving."""
    with (
        mock.patch.dict(os.environ, create_environment(chips, **faults)),
        mock.patch("sys.path", [str(SITE), *sys.path]),
    ):
        acl = import_module("acl")
        acl.state.misuse_ends_process = False
        try:
            yield acl
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "acl"]:
                del sys.modules[name]
            acl.state.retire()
    assert not acl.state.misuses, f"CANN was misused: {acl.state.misuses}"
