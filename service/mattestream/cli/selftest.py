"""`mattestream selftest`: plain text that can be pasted into a report."""

import platform
from importlib.metadata import version

from .. import __version__
from ..devices import open_backends
from ..engine import Engine


def print_report(choice: str) -> bool:
    print(f"mattestream {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "av")))
    devices, reason = open_backends(choice, Engine(device="cpu").cpu, run_self_test=False)
    print(reason)
    passed = True
    for device in devices:
        print(f"\n{device.name} ({device.description})")
        for check in device.run_self_test():
            verdict = f"FAILED: {check.failure}" if check.failure else "ok"
            print(f"  {check.name:38}{check.seconds * 1000:8.2f} ms  {verdict}")
            passed &= not check.failure
        device.close()
    print("\nAll checks passed." if passed else "\nSome checks failed.")
    return passed
