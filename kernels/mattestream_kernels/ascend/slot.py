"""The memory and the stream of one batch in flight."""

from ..jobs import Array
from . import limits
from .backgrounds import Backgrounds, Resident
from .context import Context
from .operators import Operators
from .packing import Round
from .runtime import Copy
from .sources import view_as


class Slot:
    """All of a round goes through one stream, so one `synchronize` reports whatever went wrong with it."""

    def __init__(self, context: Context, operators: Operators, backgrounds: Backgrounds) -> None:
        self._context, self._operators, self._backgrounds = context, operators, backgrounds
        self.stream = context.create_stream()
        self.uploaded = context.create_event()
        self.pinned = context.allocate_pinned_memory(limits.SLOT_BYTES)
        self.device_address = context.allocate_device_memory(limits.SLOT_BYTES)
        self._workspace = self._workspace_size = 0
        self._backgrounds_by_offset: dict[int, Resident] = {}  # the backgrounds that the last round left

    def stage_inputs(self, round_: Round) -> None:
        for offset, source in round_.sources.items():
            source.write(self.pinned[offset:])

    def enqueue(self, round_: Round, after: "Slot | None") -> None:
        # Uploads are serialized. They share the link anyway, and this orders every use of the resident backgrounds.
        if after is not None and after is not self:
            self.stream.wait_for_event(after.uploaded)
        self._place_backgrounds(round_)
        host, card = self.pinned.ctypes.data, self.device_address
        for span in round_.uploads:
            self.stream.copy_memory(Copy.UPLOAD, source=host + span.start, target=card + span.start, size=len(span))
        self.stream.record_event(self.uploaded)
        for offset, region in round_.regions.items():
            self.stream.copy_memory(Copy.ON_CARD, source=region.address, target=card + offset, size=region.size)
        for launch in round_.launches:
            operands, rows = (*launch.form.inputs, launch.form.output), launch.rows
            tensors = [
                operand.create_tensor(card + at, rows) for operand, at in zip(operands, launch.offsets, strict=True)
            ]
            self._operators.launch(launch.form.operator, tensors, self._get_workspace, self.stream.handle)
        span = round_.download
        self.stream.copy_memory(Copy.DOWNLOAD, source=card + span.start, target=host + span.start, size=len(span))

    def get_results(self, round_: Round) -> list[tuple[Array, Array]]:
        """Each `out` with its values, which last until the slot is staged again."""
        return [(out, view_as(self.pinned[offset:], out)) for offset, out in round_.outs.items()]

    def invalidate_backgrounds(self) -> None:
        """For a caller that overwrites the slot's device memory."""
        self._backgrounds_by_offset = {}

    def _place_backgrounds(self, round_: Round) -> None:
        """The blends cannot broadcast, so a background is copied beside each of its frames, unless it is there."""
        previous, self._backgrounds_by_offset = self._backgrounds_by_offset, {}
        for offset, constant in round_.constants.items():
            resident = self._backgrounds_by_offset[offset] = self._backgrounds.get_resident(
                constant, self.pinned[offset:], self.stream
            )
            if previous.get(offset) is not resident:
                self.stream.copy_memory(
                    Copy.ON_CARD, source=resident.address, target=self.device_address + offset, size=resident.size
                )

    def _get_workspace(self, size: int) -> int:
        # Queued work may still use the old one, which is kept. With doubling, all the old are smaller than the new.
        if size > self._workspace_size:
            power_of_two = 1 << (size - 1).bit_length()
            self._workspace, self._workspace_size = self._context.allocate_device_memory(power_of_two), power_of_two
        return self._workspace
