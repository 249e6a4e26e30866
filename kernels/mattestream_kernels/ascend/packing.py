"""Lays pieces out in a slot, so that they take as few copies and launches as their forms allow.

A round is what a slot holds at once: every launch's inputs, then every launch's output. Offsets are the same in pinned
memory and on the card. No output overlaps an input, since the blends run some pixels twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..jobs import Array
from . import limits
from .buffers import Region
from .forms import Form, Operand
from .pieces import Piece
from .sources import Constant, Source


@dataclass
class Launch:
    form: Form
    pieces: list[Piece]
    offsets: list[int] = field(default_factory=list)  # of each input, then of the output

    @property
    def rows(self) -> int:
        return self.form.get_row_count(sum(self.form.pad_item_count(piece.items) for piece in self.pieces))

    def iterate_piece_offsets(self, operand: Operand, start: int) -> Iterator[tuple[int, Piece]]:
        item_bytes = operand.row_bytes // self.form.items_per_row
        for piece in self.pieces:
            yield start, piece
            start += self.form.pad_item_count(piece.items) * item_bytes


class Round:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.launches = _group_launches(pieces)
        self.sources: dict[int, Source] = {}  # by offset, as are the next three
        self.constants: dict[int, Constant] = {}
        self.regions: dict[int, Region] = {}
        self.outs: dict[int, Array] = {}
        self._end = 0
        for launch in self.launches:
            self._place_inputs(launch)
        inputs_end = self._end
        for launch in self.launches:
            output = launch.form.output
            placed = launch.iterate_piece_offsets(output, self._reserve(launch, output))
            self.outs |= {offset: piece.out for offset, piece in placed}
        self.download = range(inputs_end, self._end)

    def _place_inputs(self, launch: Launch) -> None:
        sources = {piece: iter(piece.sources) for piece in launch.pieces}
        for operand in launch.form.inputs:
            start = self._reserve(launch, operand)
            if operand.shared_row:
                self._place(start, Source(np.frombuffer(operand.shared_row, np.uint8)))
            else:
                for offset, piece in launch.iterate_piece_offsets(operand, start):
                    self._place(offset, next(sources[piece]))

    def _place(self, offset: int, source: Source | Region) -> None:
        if isinstance(source, Region):
            self.regions[offset] = source
        elif isinstance(source, Constant):
            self.constants[offset] = source
        else:
            self.sources[offset] = source

    def _reserve(self, launch: Launch, operand: Operand) -> int:
        launch.offsets.append(self._end)
        self._end += operand.get_byte_count(launch.rows)
        return launch.offsets[-1]

    @property
    def uploads(self) -> Iterator[range]:
        """The inputs, in runs that only constants and device regions interrupt."""
        start = None
        for offset in sorted((*self.sources, *self.constants, *self.regions)):
            if offset in self.sources and start is None:
                start = offset
            elif offset not in self.sources and start is not None:
                yield range(start, offset)
                start = None
        if start is not None:
            yield range(start, self.download.start)


def pack_rounds(pieces: Iterable[Piece]) -> Iterator[Round]:
    """One round for an ordinary batch, and more for one that does not fit a slot."""
    selected: list[Piece] = []
    items: Counter[Form] = Counter()
    size = 0
    for piece in pieces:
        form, padded_items = piece.form, piece.form.pad_item_count(piece.items)
        slot_is_full = size + _get_added_bytes(form, items[form], padded_items) > limits.SLOT_BYTES
        launch_is_full = form.get_row_count(items[form] + padded_items) > form.max_row_count
        if slot_is_full or launch_is_full:
            yield Round(selected)
            selected, items, size = [], Counter(), 0
        selected.append(piece)
        size += _get_added_bytes(form, items[form], padded_items)
        items[form] += padded_items
    if selected:
        yield Round(selected)


def _get_added_bytes(form: Form, items: int, more: int) -> int:
    return form.get_byte_count(items + more) - (form.get_byte_count(items) if items else 0)


def _group_launches(pieces: Iterable[Piece]) -> list[Launch]:
    """One for each form. Constants come first, so that what is left to upload lies in long runs."""
    by_form = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: not piece.has_constant):
        by_form[piece.form].append(piece)
    return [Launch(form, group) for form, group in by_form.items()]
