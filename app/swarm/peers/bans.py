"""The peers that this machine has blocked, for cheating or at its owner's request."""

import contextlib
import logging
import threading
from pathlib import Path
from typing import Any, cast

import msgspec

from app.clock import SYSTEM_CLOCK, Clock
from app.config.keys import Hex32
from app.errors import PotluckError
from app.events import EventBus
from app.files import read_record, write_record
from app.messages import codec
from app.messages.common import CommonCode
from app.messages.message import Message
from app.messages.net import NetCode
from app.swarm.events import BansChanged

MAX_BANS = 1000
log = logging.getLogger(__name__)


class Ban(msgspec.Struct, frozen=True):
    reason: str  # in English, which is all that release 0.1 writes and reads
    since: float
    coded: dict[str, Any] | None = None  # the same as a code with its arguments
    name: str = ""  # of the PC, if it was known
    lied: bool = False  # it computed a wrong result

    @property
    def message(self) -> Message:
        """The code if it still gives the stored English, since another release may have written it."""
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            if self.coded and str(message := codec.from_builtins(Message, self.coded)) == self.reason:
                return cast(Message, message)
        return CommonCode.VERBATIM(text=self.reason)


class _BanFile(msgspec.Struct):
    bans: dict[Hex32, Ban] = {}
    format: int = 1


class BanList:
    def __init__(self, folder: Path, events: EventBus, clock: Clock = SYSTEM_CLOCK) -> None:
        self._path, self._events, self._clock = folder / "banned.json", events, clock
        self._lock = threading.Lock()
        self.changes = 0
        self.entries = read_record(self._path, _BanFile).bans if self._path.exists() else {}

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def liars(self) -> dict[str, str]:
        """Their names, by key."""
        return {key: ban.name or key[:8] for key, ban in self.entries.items() if ban.lied}

    def ban(self, key: str, reason: Message, name: str = "", lied: bool = False) -> None:
        log.warning("banned %s: %s", key, reason)
        coded = msgspec.to_builtins(reason, enc_hook=codec.to_builtins)
        ban = Ban(str(reason), self._clock.time(), coded, name, lied)
        with self._lock:
            # Anyone can make new keys, so the list is bounded, and the oldest bans go first.
            self._replace(dict([*self.entries.items(), (key, ban)][-MAX_BANS:]))
        self._events.publish(BansChanged())

    def pardon(self, key: str) -> None:
        with self._lock:
            if key not in self.entries:
                raise PotluckError(NetCode.NOT_BLOCKED(key=key))
            self._replace({other: ban for other, ban in self.entries.items() if other != key})
        self._events.publish(BansChanged())

    def set_blocked(self, key: str, blocked: bool, name: str = "") -> None:
        """At the owner's request."""
        if blocked:
            self.ban(key, NetCode.BLOCKED_BY_OWNER(), name)
        else:
            self.pardon(key)

    def _replace(self, bans: dict[str, Ban]) -> None:
        self.entries = bans
        self.changes += 1
        with contextlib.suppress(OSError):  # on a full disk it still holds until the node stops
            write_record(self._path, _BanFile(bans))
