"""Prepares the interpreter for a short life, before anything heavy is imported."""

import atexit
import gc
import os


def main() -> None:
    # NumPy does no large matrix products here, so its thread pool would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # looking for them reads every installed package
    # Imports make many objects and little garbage. Collecting rarely, and not at exit, saves a quarter of a run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from .cli import dispatch

    dispatch()


if __name__ == "__main__":
    main()
