"""A real Postgres on a Unix socket, as in the Compose stacks."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager

from tests.needs import require_program
from tests.servers import wait_until

_NOBODY = 65534


@contextmanager
def run_postgres():
    """Yields the URL of an empty database."""
    user = {"user": _NOBODY, "group": _NOBODY} if os.geteuid() == 0 else {}  # Postgres does not run as root
    with tempfile.TemporaryDirectory(prefix="postgres-") as directory:
        if user:
            os.chown(directory, _NOBODY, _NOBODY)
        options = {"cwd": directory, "env": {}, "stdout": subprocess.DEVNULL, **user}
        subprocess.run(
            [require_program("initdb"), "-Upostgres", "-Atrust", "-EUTF8", "--no-sync", "data"], check=True, **options
        )
        command = [require_program("postgres"), "-D", "data", "-F", "-k", directory, "-c", "listen_addresses="]
        with subprocess.Popen(command, **options) as process:
            try:
                wait_until(
                    lambda: subprocess.run([require_program("pg_isready"), "-h", directory], **options).returncode == 0
                )
                yield f"postgresql://postgres@/postgres?host={directory}"
            finally:
                process.send_signal(signal.SIGQUIT)
