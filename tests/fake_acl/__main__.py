"""Runs a command on the fake runtime."""

import argparse
import os

from . import build, create_environment


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fake_acl", description=__doc__)
    parser.add_argument("--chips", type=int, default=1)
    parser.add_argument("command")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    variables = create_environment(arguments.chips, cache_directory=build.CACHE / "serve")
    os.execvpe(arguments.command, [arguments.command, *arguments.arguments], os.environ | variables)


if __name__ == "__main__":
    main()
