"""What testing has shown of each driver, so that none is tested, or allowed to crash, twice."""

import hashlib
import logging
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec

from app.engine.gpu import shaders
from app.engine.gpu.admission import Speed
from app.engine.gpu.mailbox import DeviceInfo
from app.files import read_or_set_aside, write_record

LISTING = "listing"  # stands for all drivers, since a crash while they are listed does not say whose it was
log = logging.getLogger(__name__)


class Verdict(msgspec.Struct, frozen=True):
    outcome: Literal["faster", "slower", "wrong", "crashed", "unfinished"]
    speed: Speed | None = None  # unless it has failed

    @property
    def has_failed(self) -> bool:
        return self.outcome not in ("faster", "slower") or not self.speed


class _File(msgspec.Struct):
    format: int = 1
    drivers: dict[str, Verdict] = {}


def key_of(device: DeviceInfo) -> str:
    """A changed shader is tested anew too."""
    return f"{device.name}, {device.driver}, shader {shaders.digest()}"


def id_of(key: str) -> str:
    """Names a card with its driver to peers and in saved replies, without spelling out what they are."""
    return hashlib.sha256(key.encode()).hexdigest()[:16]


class Verdicts:
    """Any thread may read `by_key`, which is replaced whole."""

    def __init__(self, path: Path) -> None:
        self._path, self.exist, self._lock = path, path.exists(), threading.Lock()
        self.by_key = read_or_set_aside(path, _File).drivers

    @property
    def has_faster(self) -> bool:
        return any(verdict.outcome == "faster" for verdict in self.by_key.values())

    @property
    def wrong(self) -> dict[str, str]:
        return {id_of(key): key for key, verdict in self.by_key.items() if verdict.outcome == "wrong"}

    def set(self, key: str, verdict: Verdict | None) -> None:
        with self._lock:
            others = {other: old for other, old in self.by_key.items() if other != key}
            self._save(others | {key: verdict} if verdict else others)

    def keep_only(self, present: Collection[str]) -> None:
        """Failures are kept all the same, since a card or an older driver may come back."""
        with self._lock:
            kept = {key: old for key, old in self.by_key.items() if key in present or old.has_failed}
            self._save({key: old for key, old in kept.items() if key != LISTING})

    def _save(self, by_key: dict[str, Verdict]) -> None:
        if by_key != self.by_key or not self.exist:
            self.by_key, self.exist = by_key, True
            try:
                write_record(self._path, _File(drivers=by_key))
            except OSError as error:  # they still hold for this run
                log.warning("could not save %s: %s", self._path, error)
