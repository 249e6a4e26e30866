"""Compiles the fake runtime's libraries, once for each version of their source."""

import hashlib
import platform
import subprocess
import tempfile
from pathlib import Path

from tests import needs

SOURCES = Path(__file__).parent / "c"
CACHE = needs.ROOT / ".fake_acl_cache"
CANN_VERSION = "8.5.0-fake"


def core_library():
    f16c = ["-mf16c"] if platform.machine() == "x86_64" else []
    return _compile(CACHE / _digest() / "libfake_acl.so", ["fake_acl"], ["-O2", "-ffp-contract=off", *f16c])


def cann_home(missing, all_in_one):
    """A directory laid out as `$ASCEND_HOME_PATH`, whose libraries lack the `missing` functions."""
    home = CACHE / _digest(sorted(missing), all_in_one)
    operators = ["opapi_math", "opapi_cv"]
    libraries = {"opapi": operators} if all_in_one else {name: [name] for name in operators}
    hidden = [f"-D{name}{suffix}=absent_{name}{suffix}" for name in missing for suffix in ("", "GetWorkspaceSize")]
    for name, sources in {"nnopbase": ["nnopbase"], "ascendcl": ["ascendcl"], **libraries}.items():
        _compile(home / "lib64" / f"lib{name}.so", sources, hidden)
    if not (version_file := home / "share/info/runtime/version.info").exists():
        version_file.parent.mkdir(parents=True, exist_ok=True)
        version_file.write_text(f"Version={CANN_VERSION}\n")
    return home


def _digest(*variant):
    texts = [path.read_text() for path in (Path(__file__), *sorted(SOURCES.iterdir()))]
    return hashlib.sha256(repr((texts, platform.machine(), variant)).encode()).hexdigest()[:16]


def _compile(library, sources, flags):
    if not library.exists():
        compiler = needs.require_program("cc")
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as directory:  # another process may be building it too
            temporary = Path(directory, library.name)
            files = [SOURCES / f"{name}.c" for name in sources]
            subprocess.run([compiler, "-shared", "-fPIC", "-Wall", *flags, *files, "-o", temporary], check=True)
            temporary.replace(library)
    return library
