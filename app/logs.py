"""The rotating log. Nothing that is logged may hold the text of a chat."""

import contextlib
import logging
import logging.handlers
import sys
from pathlib import Path

LOG_BYTES = 1 << 20


class _LogFile(logging.handlers.RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A line that the disk does not take is lost, without a traceback on the terminal."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def start_log(path: Path) -> logging.Handler:
    handler = _LogFile(path, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger("app").addHandler(handler)
    logging.getLogger("app").setLevel(logging.INFO)
    return handler


def end_log(handler: logging.Handler) -> None:
    logging.getLogger("app").removeHandler(handler)
    with contextlib.suppress(OSError):
        handler.close()
