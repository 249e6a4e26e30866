"""Each image option against the Pillow script for it: a 1080p JPEG and a PNG mask in, a JPEG out."""

from functools import partial

from benchmarks.wide.baseline import PillowBaseline, composite_files
from tests.images import decode, psnr
from tests.needs import DATA

from .comparison import compare_speed

CASES = {
    "crop": {"crop": True},
    "margin": {"crop": True, "margin": 50},
    "canvas_size": {"canvas_size": "1000x1000"},
    "canvas_size, enlarging": {"canvas_size": "2560x1440"},
    "scale, position": {"scale": 0.4, "position": "bottom-right"},
    "shadow": {"shadow": 0.4},
    "dpi": {"dpi": 300},
    "the product recipe": {"crop": True, "canvas_size": "1000x1000", "scale": 0.8, "shadow": 0.4},
}


def run_pillow(image, mask, options):
    library = PillowBaseline()
    result = composite_files(library, {"image": image, "mask": mask}, options)
    return library.encode(result, "jpeg", options.get("dpi"))


def measure_images(engine, use_cpu_time):
    files = [(DATA / "stills" / name).read_bytes() for name in ("portrait_1080p.jpg", "portrait_1080p_mask.png")]
    for name, options in CASES.items():
        ours = partial(engine.composite_image, files[0], mask=files[1], color="white", **options)
        baseline = partial(run_pillow, *files, options | {"color": "white"})
        assert psnr(decode(ours()), decode(baseline())) > 35, f"{name}: the results differ"
        compare_speed(f"{name}, against Pillow", ours, baseline, 9, use_cpu_time)
