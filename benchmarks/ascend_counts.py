"""Counts the Ascend back end's copies, launches and allocations on the fake runtime. It measures no time."""

from collections import Counter
from contextlib import closing

import numpy as np

from mattestream_kernels.device import open_devices
from mattestream_kernels.jobs import Blend
from tests import fake_acl

FRAMES = {"RGB": [(1080, 1920, 3)], "YUV 4:2:0": [(1080, 1920), (540, 960), (540, 960)]}
CALLS = ("uploads", "card_copies", "downloads", "launches", "allocations")


def warm_batch_counts(planes: list[tuple[int, ...]], frames: int, *, constant_background: bool) -> Counter[str]:
    """What the second of two equal batches asks of CANN."""
    backgrounds = [np.zeros(shape, np.uint8) for shape in planes]
    jobs = [
        Blend.plan(back, np.ones_like(back), np.ones(back.shape[:2], np.uint8), constant_background=constant_background)
        for _ in range(frames)
        for back in backgrounds
    ]
    with fake_acl.installed() as acl, closing(*open_devices("ascend")) as chip:
        chip.run(jobs)
        acl.state.counts.clear()
        chip.run(jobs)
        return Counter(acl.state.counts)


def main() -> None:
    print("Calls to CANN for each 1080p frame once warm, counted on the stand-in\n")
    print("| frames | background | batch |", " | ".join(CALLS).replace("_", " "), "| MB uploaded |")
    print("| --- " * (4 + len(CALLS)) + "|")
    for name, planes in FRAMES.items():
        for background in ("constant", "changing"):
            for frames in (1, 8):
                counts = warm_batch_counts(planes, frames, constant_background=background == "constant")
                totals = [*(counts[call] for call in CALLS), counts["bytes of uploads"] / 1e6]
                per_frame = (f"{total / frames:.3g}" for total in totals)
                print(f"| {name} | {background} | {frames} |", " | ".join(per_frame), "|")


if __name__ == "__main__":
    main()
