import argparse
from pathlib import Path

from benchmarks import ascend_counts
from benchmarks.timing import describe_machine
from tests.needs import DATA

from . import kernels, networks, scaling, serving, starting, videos
from .images import FrameGenerator

PARTS = {
    "kernels": kernels.measure,
    "serving": serving.measure,
    "networks": networks.measure,
    "videos": videos.measure,
    "starting": starting.measure,
    "scaling": scaling.measure,
    "ascend": lambda stills, arguments: ascend_counts.main(),
}

parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument(
    "--stills", type=Path, default=DATA / "stills", help="a directory with NAME.jpg, NAME_mask.png and background*.jpg"
)
parser.add_argument("--baseline", type=Path, default=DATA.parent / "baseline_server.py", help="the server to beat")
arguments = parser.parse_args()
if not list(arguments.stills.glob("*_mask.png")):
    parser.error(f"{arguments.stills} has no images with masks; give a directory with --stills")

print(describe_machine())
generator = FrameGenerator(arguments.stills)
for name in arguments.only:
    print()
    PARTS[name](generator, arguments)
