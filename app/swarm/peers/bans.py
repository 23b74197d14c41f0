"""The peers that this machine no longer believes."""

import contextlib
import logging
import threading
import time
from pathlib import Path

import msgspec

from app.config.keys import Hex32
from app.errors import PotluckError
from app.events import EventBus
from app.files import read_record, write_record
from app.swarm.events import BansChanged

MAX_BANS = 1000
log = logging.getLogger(__name__)


class Ban(msgspec.Struct, frozen=True):
    reason: str
    since: float


class _BanFile(msgspec.Struct):
    bans: dict[Hex32, Ban] = {}
    format: int = 1


class BanList:
    def __init__(self, folder: Path, events: EventBus) -> None:
        self._path, self._events = folder / "banned.json", events
        self._lock = threading.Lock()
        self.changes = 0
        self.entries = read_record(self._path, _BanFile).bans if self._path.exists() else {}

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def ban(self, key: str, reason: str) -> None:
        log.warning("banned %s: %s", key, reason)
        with self._lock:
            # Keys cost nothing, so the oldest make way.
            self._replace(dict([*self.entries.items(), (key, Ban(reason, time.time()))][-MAX_BANS:]))
        self._events.publish(BansChanged())

    def pardon(self, key: str) -> None:
        with self._lock:
            if key not in self.entries:
                raise PotluckError(f"The key {key} is not blocked. `potluck status` lists those that are.")
            self._replace({other: ban for other, ban in self.entries.items() if other != key})
        self._events.publish(BansChanged())

    def set_blocked(self, key: str, blocked: bool) -> None:
        """At the owner's request."""
        if blocked:
            self.ban(key, "blocked by you")
        else:
            self.pardon(key)

    def _replace(self, bans: dict[str, Ban]) -> None:
        self.entries = bans
        self.changes += 1
        with contextlib.suppress(OSError):  # on a full disk it still holds until the node stops
            write_record(self._path, _BanFile(bans))
