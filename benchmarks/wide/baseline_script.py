"""`baseline.py` as a script over a directory, on every core.

python -m benchmarks.wide.baseline_script DIRECTORY OPTIONS_JSON
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .baseline import LIBRARIES

directory, options = Path(sys.argv[1]), json.loads(sys.argv[2])
library = LIBRARIES[options["library"]]()
images = sorted((directory / "images").iterdir())


def read(path):
    return library.decode(path.read_bytes()) if path.exists() else None


scene, overlay, fitted = read(directory / "background"), read(directory / "overlay"), []


def work(path):
    image = read(path)
    if scene is not None and not fitted:
        fitted.append(library.fit_background(scene, image))
    result = library.compose(
        image, read(directory / "masks" / path.name), fitted[0] if fitted else None, overlay, options
    )
    (directory / f"theirs-{path.name}").write_bytes(library.encode(result, options["format"]))


with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
    list(threads.map(work, images))
