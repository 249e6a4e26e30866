"""Runs `mattestream live` until its source ends or a signal arrives."""

import logging
import signal
import sys
from typing import Any

from ..engine import Engine
from ..process import configure_libraries
from .flags import load_settings
from .messages import escape_text


class _LineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"mattestream: {escape_text(record.getMessage())}"


def run_live(source: str, destination: str, values: Any) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for name in ("mattestream.adapters.live", "mattestream.media.live"):
        logging.getLogger(name).setLevel(logging.INFO)
    # SIGINT too: a shell ignores it in a background job.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    configure_libraries(load_settings({}))
    with Engine() as engine, engine.open_live(source, destination, **values) as stream:
        try:
            stream.wait()
        except KeyboardInterrupt:  # the normal way to end a live stream
            stream.close()
    summary = "{frames} frames written, {dropped} dropped, {failed} without a matte; {reconnects} reconnections."
    print(f"mattestream: {summary.format_map(stream.get_stats())}", file=sys.stderr)
