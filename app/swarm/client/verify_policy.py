"""How often a donor's work is repeated on a second machine, and what a reply may then claim."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping

from app.errors import PotluckError
from app.jobs import Job
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from app.schema.results import Reply
from app.swarm.client.trust import FULL_TRUST, DonorTrust

NEW_KEY_RATE, TRUSTED_RATE = 0.5, 0.02  # of expert calls
_TRUSTED_WAIT_RATE = 0.5  # of the replies whose check is late, those that wait for it all the same
_FUTILE_CHECKS = 16  # in a row, after which the lowest rate holds, since even trying slows a call
_LOCAL_RATE = 0.1  # the share of checks that this PC makes itself, when the weights are on its disk
_NEVER = 1 << 60
_UNPREDICTABLE = random.Random()  # seeded by the system; a donor sees too little of it to follow it


class VerifyPolicy:
    """For one reply, or for those that share their expert calls."""

    def __init__(self, options: RunOptions, is_private: bool, trust: DonorTrust, job: Job) -> None:
        """Unless the options say otherwise, strangers are checked, and invited members are not."""
        self._percent, self._is_required = options.checked_percent(is_private), options.checked_only
        self._trust, self._job = trust, job
        self._made = self._impossible = 0
        self._passed: set[str] = set()
        self._futile: Counter[str] = Counter()

    @property
    def is_total(self) -> bool:
        """Whether every result is to be confirmed before its token is shown."""
        return self._percent == 100

    @property
    def has_confirmed_all(self) -> bool:
        return self.is_total and not self._impossible

    def _earned(self, key: str) -> float:
        """From 0 for a new key to 1."""
        return self._trust.tokens(key) / FULL_TRUST

    def call_rate(self, key: str) -> float:
        """Of expert calls. Every reply has a check of each donor, so a steady liar spoils no second one."""
        if self._percent is not None:
            return self._percent / 100
        if self._futile[key] >= _FUTILE_CHECKS:
            return TRUSTED_RATE
        if key not in self._passed:
            return 1.0
        return NEW_KEY_RATE / (1 + self._earned(key) * (NEW_KEY_RATE / TRUSTED_RATE - 1))

    def is_call_due(self, key: str) -> bool:
        return _UNPREDICTABLE.random() < self.call_rate(key)

    def calls_before_check(self, key: str) -> int:
        """How often `is_call_due` would say no in a row. Drawing it anew leaves the rate as it is."""
        if not 0 < (rate := self.call_rate(key)) < 1:
            return 0 if rate >= 1 else _NEVER
        return int(min(math.log1p(-_UNPREDICTABLE.random()) / math.log1p(-rate), _NEVER))

    def is_reply_due(self) -> bool:
        """Whether a reply's stages are checked."""
        return self._percent is None or _UNPREDICTABLE.random() < self._percent / 100

    def waits_for_late_check(self, key: str) -> bool:
        """It is drawn after the stage has done its work, so the donor cannot know."""
        rate = 1 - self._earned(key) * (1 - _TRUSTED_WAIT_RATE)
        return self._is_required or self._percent is not None or _UNPREDICTABLE.random() < rate

    def prefers_local(self) -> bool:
        """Strangers may collude, so some checks are made on this PC even though a replica is there."""
        return _UNPREDICTABLE.random() < _LOCAL_RATE

    def note_agreement(self, tokens_by_key: Mapping[str, float]) -> None:
        self._made += 1
        for key, tokens in tokens_by_key.items():
            self._trust.credit(key, tokens)
            self._passed.add(key)
            del self._futile[key]

    def note_impossible(self, keys: Iterable[str] = (), is_stopped: bool = False) -> None:
        """A check of these donors was due, and no second machine made it."""
        if self._is_required and not is_stopped:
            raise PotluckError(ClientCode.CHECK_LOST())
        self._futile.update(keys)
        if self.has_confirmed_all:
            self._job.notify(ClientCode.CANNOT_CHECK())
        self._impossible += 1

    def describe(self, reply: Reply) -> None:
        reply.checks = self._made
        if reply.peers_used:
            reply.checked = "spot-checked" if self._made and not self._impossible else "unchecked"
