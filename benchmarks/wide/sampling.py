"""Chooses a representative part of the cells."""

import math
import random


def sample_cells(cells, fraction, seed):
    """A systematic sample, so each interface, and each feature within it, keeps its share to within one cell."""
    rng = random.Random(seed)
    ordered = sorted(cells, key=lambda cell: (cell.interface, cell.feature, rng.random()))
    offset = rng.random()
    selected = {
        cell
        for index, cell in enumerate(ordered)
        if math.floor(offset + (index + 1) * fraction) > math.floor(offset + index * fraction)
    }
    return [cell for cell in cells if cell in selected]
