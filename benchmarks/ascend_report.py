"""For a host with an Ascend card: runs the conformance suite and the headline benchmark, and writes a report."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import needs
from tests.engines import CARD_VARIABLE
from tests.servers import COMMAND, create_environment

STEP_TIMEOUT_SECONDS = 4 * 3600


def list_steps(stills_directory):
    python = [sys.executable, "-m"]
    return {
        "driver": ["npu-smi", "info"],
        "models": [*python, "tests.fetch_models"],
        "selftest": [*COMMAND, "selftest", "--device", "ascend"],
        "compile": [*COMMAND, "models", "--device", "ascend", "rvm", "modnet", "u2netp"],
        "conformance": [*python, "pytest", "tests/backends/test_conformance.py", "-k", "ascend", "-q"],
        "benchmark": [*python, "benchmarks.headline", "--only", "networks", "serving", "--stills", stills_directory],
    }


def run_step(command):
    """Returns the exit status, or the reason why there is none, and the output."""
    variables = create_environment() | {CARD_VARIABLE: "1"}
    try:
        process = subprocess.run(
            command,
            cwd=needs.ROOT,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=STEP_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        return "timeout", (error.output or b"").decode(errors="replace")
    except OSError as error:
        return "not started", str(error)
    return process.returncode, process.stdout.decode(errors="replace")


def copy_samples(directory):
    for source, target in (("photo.jpg", "photo.jpg"), ("mask.png", "photo_mask.png"), ("background.jpg",) * 2):
        shutil.copy(needs.ROOT / "samples" / source, Path(directory, target))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ascend_report", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("ascend-report.md"))
    parser.add_argument("--only", nargs="+", choices=list_steps(""), default=list_steps(""))
    arguments, statuses = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory, arguments.output.open("w") as report:
        copy_samples(directory)
        print("# mattestream on Ascend", file=report)
        if "FAKE_ACL" in os.environ:
            print("\nThis ran on the fake CANN, not on a card.", file=report)
        for name in arguments.only:
            status, output = run_step(command := list_steps(directory)[name])
            statuses.append(status)
            print(heading := f"{name}: {f'failed ({status})' if status else 'passed'}", flush=True)
            print(f"\n## {heading}\n\n```\n$ {shlex.join(command)}\n{output.strip()}\n```", file=report, flush=True)
    print(f"Wrote {arguments.output}")
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
