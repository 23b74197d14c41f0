"""Looks for a newer release, if the owner wants that. It tells, and downloads nothing."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from app import VERSION
from app.schema.results import Release

_ADDRESS_FILE = Path(__file__).parents[1] / "release-url.txt"  # written when an installer is built
_LOOK_EVERY_S, _RETRY_S = 24 * 3600.0, 3600.0
_TICK_S = 600.0  # a timer stands still while the PC sleeps
_TIMEOUT_S = 20.0
_MAX_BYTES = 16_384
log = logging.getLogger(__name__)


def release_address() -> str:
    return _ADDRESS_FILE.read_text("utf-8").strip() if _ADDRESS_FILE.exists() else ""


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def newest_release(address: str) -> Release | None:
    """None if it cannot be learned. The request says nothing about this PC, not even its version."""
    import httpx2  # slow to import

    try:
        with httpx2.stream("GET", address, follow_redirects=True, timeout=_TIMEOUT_S) as response:
            body = b""
            for piece in response.raise_for_status().iter_bytes():
                if len(body := body + piece) > _MAX_BYTES:
                    raise ValueError("the answer is too long")
        return msgspec.json.decode(body, type=Release)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, RecursionError) as error:
        log.info("cannot look for a newer release: %r", error)
        return None


class UpdateCheck:
    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed, self._address = changed, release_address()
        self._stop: threading.Event | None = None
        self.newer: Release | None = None

    def set_wanted(self, wanted: bool) -> None:
        if wanted and self._address and not self._stop:
            self._stop = threading.Event()
            threading.Thread(target=self._watch, args=(self._stop,), name="releases", daemon=True).start()
        elif not wanted and self._stop:
            self._stop.set()
            self._stop = self.newer = None

    def _watch(self, stop: threading.Event) -> None:
        due = 0.0
        while not stop.is_set():
            if time.time() >= due:
                release = newest_release(self._address)
                due = time.time() + (_LOOK_EVERY_S if release else _RETRY_S)
                if release and not stop.is_set():
                    self.newer = release if _numbers(release.version) > _numbers(VERSION) else None
                    self._changed()
            stop.wait(_TICK_S)
