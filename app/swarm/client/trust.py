"""How much of each donor's work has been confirmed, which decides how much more is checked."""

import contextlib
from collections import Counter
from pathlib import Path
from typing import Annotated

import msgspec

from app.clock import Clock
from app.config.keys import Hex32
from app.files import read_or_set_aside, write_record

TRUST_FILE = "confirmed.json"
# Work is counted in tokens: that of one token in all of a model's layers, or in all of its chosen experts.
FULL_TRUST = 96.0
TOKENS_AN_HOUR = 32.0  # the most that count, so that no long prompt buys full trust
_HOUR_S, _SAVE_EVERY_S = 3600.0, 60.0
_MAX_KEYS = 1000
_Tokens = Annotated[float, msgspec.Meta(ge=0)]


class _Standing(msgspec.Struct, frozen=True):
    tokens: _Tokens = 0.0
    hour_began: float = 0.0  # in seconds since 1970
    tokens_in_hour: _Tokens = 0.0


class _TrustFile(msgspec.Struct):
    donors: dict[Hex32, _Standing] = {}
    format: int = 1


class DonorTrust:
    """For the thread that runs a reply. Others may read `passed`."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self._path, self._clock = folder / TRUST_FILE, clock
        self._donors = read_or_set_aside(self._path, _TrustFile).donors
        self._saved, self._saved_at = dict(self._donors), clock.monotonic()
        self.passed: Counter[str] = Counter()  # checks in this run, by key

    def tokens(self, key: str) -> float:
        return min(standing.tokens, FULL_TRUST) if (standing := self._donors.get(key)) else 0.0

    def credit(self, key: str, tokens: float) -> None:
        old, now = self._donors.pop(key, _Standing()), self._clock.time()
        if abs(now - old.hour_began) >= _HOUR_S:  # the clock may have been put back
            old = _Standing(old.tokens, now)
        gained = max(min(tokens, TOKENS_AN_HOUR - old.tokens_in_hour, FULL_TRUST - old.tokens), 0)
        self._donors[key] = _Standing(old.tokens + gained, old.hour_began, old.tokens_in_hour + gained)
        if len(self._donors) > _MAX_KEYS:
            del self._donors[next(iter(self._donors))]
        self.passed[key] += 1

    def forget(self, key: str) -> None:
        if self._donors.pop(key, None):
            self.save()

    def save_if_due(self) -> None:
        if self._clock.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        self._saved_at = self._clock.monotonic()
        if (donors := dict(self._donors)) != self._saved:
            with contextlib.suppress(OSError):  # what is lost only means more checks
                write_record(self._path, _TrustFile(donors))
                self._saved = donors
