"""One measurement, and the summary of many."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

MAX_BYTES_RATIO, MAX_DECIBEL_LOSS, LOSSLESS_DECIBELS = 1.1, 1, 45


class Cell(NamedTuple):
    interface: str
    feature: str
    size: str

    def __str__(self):
        return f"{self.interface:17}{self.feature:20}{self.size:7}"


@dataclass
class Measurement:
    ours: float  # seconds a frame
    theirs: float
    baseline: str
    bytes_ratio: float | None = None
    decibels: tuple | None = None  # ours and theirs, against Pillow's composite of the uncompressed images

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def is_worse_output(self):
        ours, theirs = self.decibels or (0, 0)
        return (self.bytes_ratio or 1) > MAX_BYTES_RATIO or ours < min(theirs - MAX_DECIBEL_LOSS, LOSSLESS_DECIBELS)


def format_row(cell, result):
    line = f"{result.ratio:6.2f}x  {cell}{result.ours * 1000:9.2f} ms{result.theirs * 1000:9.2f} ms {result.baseline:8}"
    line += f" size {result.bytes_ratio:.2f}" if result.bytes_ratio else ""
    return line + (" {:.1f} dB against {:.1f}".format(*result.decibels) if result.decibels else "")


def print_summary(results):
    """`results` maps each `Cell` to its `Measurement`."""
    rows = sorted(results.items(), key=lambda row: row[1].ratio)
    for heading, selected in (
        ("Under 1x", [row for row in rows if row[1].ratio < 1]),
        ("Larger or less accurate than the baseline's output", [row for row in rows if row[1].is_worse_output]),
    ):
        print(f"\n{heading}: {len(selected)}", *(format_row(*row) for row in selected), sep="\n")
    for heading in ("feature", "size", "interface", "overall"):
        print()
        groups = defaultdict(list)
        for cell, result in results.items():
            groups[getattr(cell, heading, heading)].append(result.ratio)
        for name, ratios in groups.items():
            under = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)} under 1x"
            print(f"{name:20} geometric mean {geometric_mean(ratios):5.2f}x, worst {min(ratios):.2f}x, {under}")
