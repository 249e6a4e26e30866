"""Real servers on loopback, for tests and benchmarks."""

import json
import os
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.needs import MODELS

COMMAND = [sys.executable, "-m", "mattestream"]
DEFAULT_PROCESSES = ""  # leaves the count to the server


def create_environment(**settings):
    """No test reaches the hub: the models are those of `make test-models`, or missing."""
    models = {"model_directory": MODELS, "object_model": "u2netp"} if MODELS.is_dir() else {}
    # No directory can be created here. A `Server` has its own.
    settings.setdefault("data_directory", os.devnull)
    settings.setdefault("processes", 1)  # on any machine
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MATTESTREAM_")}
    overrides = {f"MATTESTREAM_{name.upper()}": str(value) for name, value in (models | settings).items()}
    return inherited | {"HF_HUB_OFFLINE": "1"} | overrides


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.01)
    return result


def is_running(process):
    """An orphan that has exited stays a zombie if the machine's init process does not reap it."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def run_repeatedly(function, threads=1):
    """Calls `function` in a loop until the block ends."""
    stop = threading.Event()

    def loop():
        while not stop.is_set():
            function()

    with ThreadPoolExecutor(threads) as pool:
        loops = [pool.submit(loop) for _ in range(threads)]
        try:
            yield
        finally:
            stop.set()
    for each in loops:
        each.result()


class Server:
    """`with Server(api_key="k") as server:` runs `mattestream serve` until the block ends. Keywords are settings."""

    def __init__(self, *, env=None, command=COMMAND, **settings):
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name) / "log"
        self.scratch = Path(self._directory.name) / "tmp"
        self.scratch.mkdir()
        self.data_directory = Path(settings.setdefault("data_directory", Path(self._directory.name) / "data"))
        variables = (
            create_environment(**{"port": 0, "drain_delay": 0, **settings})
            | {"TMPDIR": str(self.scratch)}
            | (env or {})
        )
        with self._log.open("w") as log:
            self.process = psutil.Popen([*command, "serve"], env=variables, stderr=log, cwd="/")

    def __enter__(self):
        try:
            wait_until(
                lambda: re.search("Ready at|Warm-up failed", self.read_log()) or self.process.poll() is not None, 200
            )
            ready = re.search(r"Ready at (\S+:(\d+))", self.read_log())
            assert ready, self.read_log()
        except BaseException:
            self.__exit__()
            raise
        self.url, self.port = ready[1], int(ready[2])
        self.stream_url = f"ws://127.0.0.1:{self.port}/v1/stream"
        self.http = httpx.Client(base_url=self.url, timeout=120, verify=False, trust_env=False)
        return self

    def __exit__(self, error_type=None, *_):
        if error_type:
            print(f"The server's exit status is {self.process.poll()}. Its log ends:\n{self.read_log()[-4000:]}")
        if hasattr(self, "http"):
            self.http.close()
        if self.process.poll() is None:
            workers = self.process.children()
            self.process.kill()
            self.process.wait()
            wait_until(lambda: not any(map(is_running, workers)))
        self._directory.cleanup()

    def read_log(self):
        return self._log.read_text()

    def read_log_lines(self):
        return [json.loads(line) for line in self.read_log().splitlines()]

    def post(self, route, headers=None, **parts):
        """Bytes and paths go as files, and anything else as an option."""
        files = {name: part for name, part in parts.items() if isinstance(part, bytes | Path)}
        fields = {name: str(part) for name, part in parts.items() if name not in files}
        uploads = {name: part.read_bytes() if isinstance(part, Path) else part for name, part in files.items()}
        return self.http.post(f"/v1/{route}", files=uploads, data=fields, headers=headers)

    def get_metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"mattestream_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def list_processes(self):
        return [self.process, *self.process.children()]

    def get_cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.list_processes())

    def get_memory(self):
        return sum(process.memory_info().rss for process in self.list_processes())

    def get_peak_memory(self):
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self.list_processes())
        return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) << 10
