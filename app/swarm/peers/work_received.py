"""How much each other PC has computed for this one. This PC counts that itself, from the answers it took."""

import contextlib
import math
import threading
from pathlib import Path
from typing import Annotated

import msgspec

from app.clock import Clock
from app.config.keys import Hex32
from app.events import EventBus
from app.files import read_or_set_aside, write_record
from app.swarm.events import BansChanged
from app.swarm.peers.bans import BanList

HALF_LIFE_S = 30 * 24 * 3600.0
MAX_KEYS = 1000
_SAVE_EVERY_S = 60.0


class _Work(msgspec.Struct, frozen=True):
    tokens: Annotated[float, msgspec.Meta(ge=0, le=1e18)]
    at: float  # when it was worth so much, in seconds since 1970

    def worth(self, now: float) -> float:
        return self.tokens * math.pow(0.5, max(now - self.at, 0) / HALF_LIFE_S)


class _WorkFile(msgspec.Struct):
    pcs: dict[Hex32, _Work] = {}
    format: int = 1


class WorkReceived:
    """For any thread. Work is in tokens: one of them through all of a model's layers counts as 1."""

    def __init__(self, folder: Path, bans: BanList, events: EventBus, clock: Clock) -> None:
        self._path, self._bans, self._clock = folder / "received.json", bans, clock
        self._pcs = self._in_file = read_or_set_aside(self._path, _WorkFile).pcs  # replaced whole
        self._saved_at, self._lock = -math.inf, threading.Lock()
        events.on(BansChanged, lambda event: self._forget_blocked())

    def tokens(self, key: str) -> float:
        work = self._pcs.get(key)
        return work.worth(self._clock.time()) if work and key not in self._bans else 0.0

    def add(self, key: str, tokens: float) -> None:
        with self._lock:
            if not tokens or key in self._bans:
                return
            now = self._clock.time()
            pcs = self._pcs | {key: _Work(self.tokens(key) + tokens, now)}
            if len(pcs) > MAX_KEYS:
                del pcs[min(pcs, key=lambda other: pcs[other].worth(now))]
            self._pcs = pcs
        if self._clock.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def _forget_blocked(self) -> None:
        """So a key that is unblocked begins at nothing."""
        with self._lock:
            self._pcs = {key: work for key, work in self._pcs.items() if key not in self._bans}
        self.save()

    def save(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # it is tried again at the next save
            if self._pcs != self._in_file:
                self._saved_at = self._clock.monotonic()
                write_record(self._path, _WorkFile(self._pcs))
                self._in_file = self._pcs
