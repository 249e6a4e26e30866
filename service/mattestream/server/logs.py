"""Logs one JSON object per line to standard error."""

import json
import logging
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # Libraries stay at WARNING: their debug output includes headers, and therefore API keys.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("mattestream", "mattestream_kernels"):
        logging.getLogger(package).setLevel(level.upper())
    logging.captureWarnings(True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # unused by the formatter
    logging.logAsyncioTasks, logging._srcfile = False, None  # type: ignore[attr-defined]  # as the logging HOWTO advises
