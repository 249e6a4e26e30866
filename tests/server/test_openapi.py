import subprocess
import sys
from pathlib import Path

from tests.server import specification


def test_openapi_yaml_is_current():
    assert specification.PATH.read_text() == specification.generate_yaml(), "run `make openapi`"


def test_schemathesis_checks_pass(server, tmp_path):
    # Random bytes match the schema of a file, but are correctly rejected.
    checks = ["--checks=all", "--exclude-checks=positive_data_acceptance", "--max-examples=40", "--seed=1"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", specification.PATH, "--url", server.url, *checks]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 0, process.stdout
