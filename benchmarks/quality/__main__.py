import argparse
from pathlib import Path

import cv2

from .blurring import print_blur_table
from .edges import print_edge_tables
from .keying import print_chroma_table
from .scenes import BACKGROUNDS, DATA, ROOT
from .scores import LEGEND
from .table import ROWS, print_rows

# These composite the test clips' subjects, whose edge colors are known too.
EXTRA_PARTS = {"edges": print_edge_tables, "chroma": print_chroma_table, "blur": print_blur_table}

parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description="Score mattes against ground truth.")
parser.add_argument("--only", nargs="+", choices=[*ROWS, *EXTRA_PARTS], default=list(ROWS))
parser.add_argument("--split", choices=BACKGROUNDS, default="report")
parser.add_argument("--datasets", type=Path, default=ROOT.parent / "datasets", help="see docs/mattes.md for its layout")
parser.add_argument(
    "--object-model", choices=("u2netp", "u2net", "isnet"), default="u2netp", help="must be in .models/"
)
parser.add_argument("--skip-plain", action="store_true", help="do not run the plain networks")
parser.add_argument("--worst", type=Path, metavar="DIRECTORY", help="write each row's ten worst results here")
arguments = parser.parse_args()

row_names, part_names = ([name for name in arguments.only if name in names] for names in (ROWS, EXTRA_PARTS))
for names, directory in ((row_names, arguments.datasets), (part_names, DATA)):
    if names and not directory.is_dir():
        parser.error(f"{names[0]} needs the directory {directory}; see docs/mattes.md")

cv2.setNumThreads(1)
if row_names:
    print_rows(row_names, arguments)
if part_names:
    print(LEGEND)
for name in part_names:
    EXTRA_PARTS[name](arguments.split)
