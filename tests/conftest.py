import os

import pytest
from hypothesis import settings

from tests.servers import Server

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import ONNX Runtime themselves
os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads a model from its publisher

pytest_plugins = ["tests.interfaces"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """One server with default settings. No test may make it log an error."""
    with Server() as running:
        yield running
        assert [line for line in running.read_log_lines() if line["level"] == "error"] == []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test. {report.longrepr[2]}"
    return report


def pytest_addoption(parser):
    parser.addoption("--fuzz", type=int, default=1, help="try this many times more corrupt files")
