"""The rotating log. Nothing that is logged may hold the text of a chat."""

import logging
import logging.handlers
from pathlib import Path

LOG_BYTES = 1 << 20


def start_log(path: Path) -> logging.Handler:
    handler = logging.handlers.RotatingFileHandler(
        path, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8", delay=True
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger("app").addHandler(handler)
    logging.getLogger("app").setLevel(logging.INFO)
    return handler


def end_log(handler: logging.Handler) -> None:
    logging.getLogger("app").removeHandler(handler)
    handler.close()
