import argparse
import tempfile
from pathlib import Path

from benchmarks.timing import describe_machine
from mattestream import Engine
from mattestream.process import configure_libraries
from mattestream.settings import Settings

from . import images, rembg, videos

PARTS = ("images", "videos", "rembg")

parser = argparse.ArgumentParser(prog="python -m benchmarks.recipes")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--rembg", type=Path, help="the rembg command, from `pip install 'rembg[cpu,cli]'` in another venv")
parser.add_argument("--cpu-time", action="store_true", help="compare CPU time, which other load distorts less")
arguments = parser.parse_args()
if "rembg" in arguments.only and not arguments.rembg:
    parser.error("give --rembg, or --only images videos")

print(describe_machine(), "- CPU time" if arguments.cpu_time else "- wall-clock time")
configure_libraries(Settings())
with Engine(device="cpu") as engine, tempfile.TemporaryDirectory() as directory:
    if "images" in arguments.only:
        images.measure_images(engine, arguments.cpu_time)
    if "videos" in arguments.only:
        videos.measure_videos(engine, Path(directory), arguments.cpu_time)
if "rembg" in arguments.only:
    rembg.measure_servers(arguments.rembg, arguments.cpu_time)
