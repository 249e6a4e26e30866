import argparse
import os
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.load import start_baseline_server
from benchmarks.timing import describe_machine, get_cpu_seconds
from mattestream import Engine
from tests.needs import DATA
from tests.servers import DEFAULT_PROCESSES, Server, create_environment

from . import images, kernels, videos
from .cells import Cell, format_row, print_summary
from .material import SIZES, Material
from .sampling import sample_cells


class Context(NamedTuple):
    engine: Engine
    server: Server
    baseline_port: int
    clock: Any


def list_cells(size):
    return [Cell(*names, size) for module in (kernels, images, videos) for names in module.list_cells(size)]


def measure_size(context, size, cells):
    """Yields each cell and its measurement, or None if it failed. Cells of one feature share their inputs."""
    material = Material(size)
    with tempfile.TemporaryDirectory() as directory:
        clips = videos.Clips(material, Path(directory))
        get_image_trial = lru_cache(1)(lambda feature: images.Trial(feature, material, context))
        get_video_trial = lru_cache(1)(lambda feature: videos.Trial(feature, clips, context))

        def measure_cell(interface, feature):
            if interface == "kernels":
                return kernels.measure_kernel(feature, material)
            if feature in images.STREAM_CODECS:
                return images.measure_stream_codec(feature, material, context)
            if interface in images.INTERFACES:
                return images.INTERFACES[interface](get_image_trial(feature))
            return videos.INTERFACES[interface](get_video_trial(feature))

        for cell in cells:
            try:
                yield cell, measure_cell(cell.interface, cell.feature)
            except Exception:
                traceback.print_exc()
                yield cell, None


def select_cells():
    cells = [cell for size in SIZES for cell in list_cells(size)]
    parser = argparse.ArgumentParser(prog="make bench-wide ARGS=...")
    for field in Cell._fields:
        choices = list(dict.fromkeys(getattr(cell, field) for cell in cells))
        parser.add_argument(f"--{field}s", nargs="+", choices=choices, default=choices)
    parser.add_argument("--sample", type=float, default=1, metavar="FRACTION", help="of the cells, stratified")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--cpu-time", action="store_true", help="compare CPU time, which other load distorts less")
    parser.add_argument("--list", action="store_true", help="print the selected cells, and measure nothing")
    arguments = parser.parse_args()
    if not 0 < arguments.sample <= 1:
        parser.error(f"--sample is {arguments.sample}; expected a fraction above 0, up to 1")
    if not DATA.exists():
        parser.error(f"the test images are not in {DATA}")
    filters = arguments.interfaces, arguments.features, arguments.sizes
    matching = [cell for cell in cells if all(name in names for name, names in zip(cell, filters, strict=True))]
    if not (selected := sample_cells(matching, arguments.sample, arguments.seed)):
        parser.error("no cell matches")
    print(f"{describe_machine()}: {len(selected)} of {len(cells)} cells", flush=True)
    return selected, arguments


def main():
    cells, arguments = select_cells()
    if arguments.list:
        print(*cells, sep="\n")
        return
    os.environ.update(create_environment())
    results, failed_cells, start = {}, [], time.monotonic()
    with ExitStack() as resources:
        context = Context(
            resources.enter_context(Engine(device="cpu")),
            resources.enter_context(Server(processes=DEFAULT_PROCESSES)),
            resources.enter_context(start_baseline_server("-m", "benchmarks.wide.baseline_server")),
            get_cpu_seconds if arguments.cpu_time else time.perf_counter,
        )
        for size, group in groupby(cells, lambda cell: cell.size):
            for cell, result in measure_size(context, size, group):
                print(format_row(cell, result) if result else f" FAILED  {cell}", flush=True)
                if result:
                    results[cell] = result
                else:
                    failed_cells.append(cell)
    print_summary(results)
    print(f"\nThe run took {(time.monotonic() - start) / 60:.1f} minutes.")
    if failed_cells:
        sys.exit("\n".join(["These cells failed:", *map(str, failed_cells)]))


main()
