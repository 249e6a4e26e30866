"""Runs the programs that a deployment is made of, on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from tests.needs import ROOT, require_program

DEPLOY = ROOT / "deploy"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run(name, *arguments, env=None, input=None):
    """The program gets no variables but `env`, so the developer's own keys and clusters stay out."""
    return subprocess.run(
        [require_program(name), *arguments], env=env or {}, input=input, capture_output=True, text=True
    )


def output(name, *arguments, **options):
    done = run(name, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(name, *arguments, env=None):
    with subprocess.Popen([require_program(name), *arguments], env=env or {}) as process:
        try:
            yield process
        finally:
            process.kill()
