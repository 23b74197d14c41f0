"""When a chatter asks a second machine: to check the first, or because the first is late."""

import math
import random
from collections import Counter, deque

from app.schema.results import Reply

NEW_KEY_CHECKS = 8  # until a key has passed this many, it is checked at the higher rate
NEW_KEY_RATE, STRANGER_RATE = 0.5, 0.02
_HERE_RATE = 0.1  # of checks, where the experts are on this PC's disk
HEDGE_FRACTION = 0.1  # of calls
_HEDGE_BURST = 8.0
_EARLIEST_HEDGE_S = 0.003  # about one slice of a scheduler, which any donor may lose
_UNPREDICTABLE = random.Random()  # seeded by the system; a donor sees too little of it to follow it


class VerifyPolicy:
    def __init__(self, percent: float | None, invited: bool, passed: Counter[str]) -> None:
        self._percent, self._passed = 0 if invited and percent is None else percent, passed
        self.made = self.impossible = 0

    @property
    def is_total(self) -> bool:
        return self._percent == 100

    def is_due(self, key: str) -> bool:
        if self._percent is not None:
            return _UNPREDICTABLE.random() * 100 < self._percent
        return _UNPREDICTABLE.random() < (
            NEW_KEY_RATE if self._passed[key] < NEW_KEY_CHECKS else STRANGER_RATE
        )

    def prefers_here(self) -> bool:
        return _UNPREDICTABLE.random() < _HERE_RATE

    def note_agreement(self, keys: list[str]) -> None:
        self.made += 1
        self._passed.update(keys)

    def describe(self, reply: Reply) -> None:
        reply.checks = self.made
        if reply.peers_used:
            reply.checked = "spot-checked" if self.made and not self.impossible else "unchecked"


class HedgePolicy:
    def __init__(self, milliseconds: float | None) -> None:
        self._fixed_s = None if milliseconds is None else (milliseconds / 1000 or math.inf)
        self._recent: deque[tuple[float, float]] = deque(maxlen=64)  # times taken, and times expected
        self._usual_overrun, self._usual_lateness_s = 4.0, math.inf
        self._allowance = _HEDGE_BURST
        self._calls = self.made = 0

    def note_call(self, elapsed_s: float, expected_s: float) -> None:
        self._allowance = min(self._allowance + HEDGE_FRACTION, _HEDGE_BURST)
        self._recent.append((elapsed_s, expected_s))
        self._calls += 1
        if self._calls % 16 == 0:
            quartile = len(self._recent) * 3 // 4
            self._usual_overrun = sorted(taken / guess for taken, guess in self._recent)[quartile]
            self._usual_lateness_s = sorted(taken - guess for taken, guess in self._recent)[quartile]

    def delay_s(self, expected_s: float) -> float:
        if self._allowance < 1:
            return math.inf
        if self._fixed_s is not None:
            return self._fixed_s
        # The first guesses at a donor may be a thousand times too low, which says nothing of later ones.
        usual_s = min(expected_s * self._usual_overrun, expected_s + self._usual_lateness_s)
        return max(_EARLIEST_HEDGE_S, 3 * expected_s, 3 * usual_s)

    def note_hedge(self) -> None:
        self._allowance -= 1
        self.made += 1
