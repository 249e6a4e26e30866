"""Progress bars with speed and remaining time on a terminal, and nothing in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from .messages import escape_text

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressDisplay:
    def __init__(self, file_count: int) -> None:
        self._bars = _create_bars() if sys.stderr.isatty() else None
        self._files_bar = (
            self._bars.add_task(f"{file_count} files", total=file_count, speed="")
            if self._bars and file_count > 1
            else None
        )

    def __enter__(self) -> Self:
        if self._bars:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def advance_file_count(self) -> None:
        if self._bars and self._files_bar is not None:
            self._bars.update(self._files_bar, advance=1, speed=f"{self._bars.tasks[0].speed or 0:.1f} files/s")

    @contextmanager
    def track_video(self, name: str, counts_frames: bool) -> Iterator[Callable[[float, float], None]]:
        """Yields a callback for the amount done and the total. With `counts_frames`, each call is one frame."""
        if not (bars := self._bars):
            yield lambda done, total: None
            return
        bar, frame_count = bars.add_task(escape_text(name), total=None, speed=""), 0

        def on_progress(done: float, total: float) -> None:
            nonlocal frame_count
            frame_count += done > 0
            speed = frame_count / max(bars.tasks[-1].elapsed or 0, 0.1)
            bars.update(bar, completed=done, total=total or None, speed=f"{speed:.0f} fps" if counts_frames else "")

        try:
            yield on_progress
        finally:
            if self._files_bar is not None:
                bars.remove_task(bar)


def _create_bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[speed]}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        transient=True,
    )
