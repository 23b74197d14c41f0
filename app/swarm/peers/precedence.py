"""Who comes first when this PC is full: its members, then PCs that have worked for it, then newcomers."""

import enum
import math
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from app.clock import Clock

CONTRIBUTOR_TOKENS = 64.0  # of work received, from which a PC is no longer a newcomer
# A newcomer that contributors have kept out for so long gets a turn of so long. A chatter asks for 60 s.
NEWCOMER_WAIT_S, NEWCOMER_TURN_S = 20.0, 60.0
NEWCOMER_TURN_EVERY_S = 300.0  # for all newcomers together, since keys cost nothing
_GIVEN_UP_S = 30.0  # a newcomer that has not asked for so long is no longer waiting
_MAX_WAITING = 256

Held = TypeVar("Held")


class Rank(enum.IntEnum):
    NEWCOMER = 0
    CONTRIBUTOR = 1
    MEMBER = 2


class Standing(NamedTuple):
    """The greater comes first. Only a higher rank takes away what another is using."""

    rank: Rank = Rank.NEWCOMER
    tokens: float = 0.0  # that a contributor has computed


class _Wait(NamedTuple):
    since: float
    asked_at: float


class Precedence:
    """For any thread."""

    def __init__(
        self, is_member: Callable[[str], bool], tokens: Callable[[str], float], clock: Clock
    ) -> None:
        self._is_member, self._tokens, self._clock = is_member, tokens, clock
        self._lock = threading.Lock()
        self._waiting: dict[str, _Wait] = {}  # newcomers, from the one that has waited longest
        self._turn_of, self._turn_began = "", -math.inf

    def standing(self, key: str) -> Standing:
        if self._is_member(key):
            return Standing(Rank.MEMBER)
        tokens = self._tokens(key)
        return Standing(Rank.CONTRIBUTOR, tokens) if tokens >= CONTRIBUTOR_TOKENS else Standing()

    def giving_way(
        self, key: str, holders: Mapping[Held, str], is_enough: Callable[[list[Held]], bool]
    ) -> list[Held] | None:
        """What must be taken from others so that `key` gets room, or None if it is to be refused.

        `holders` has all that is in use, oldest first, each with the key that uses it. The lowest standing
        gives way first, and of equals whoever came last.
        """
        own, standings = self.standing(key).rank, {held: self.standing(it) for held, it in holders.items()}
        lowest_first = sorted(standings, key=standings.__getitem__, reverse=True)[::-1]
        with self._lock:
            now = self._clock.monotonic()
            if own is Rank.NEWCOMER:
                takeable = [held for held in lowest_first if standings[held].rank is Rank.CONTRIBUTOR]
                has_other_newcomer = any(
                    standings[held].rank is Rank.NEWCOMER and user != key for held, user in holders.items()
                )
                if has_other_newcomer or not is_enough(takeable) or not self._gets_turn(key, now):
                    return None
            else:
                takeable = [
                    held
                    for held in lowest_first
                    if standings[held].rank < own
                    and (own is Rank.MEMBER or not self._has_turn(holders[held], now))
                ]
        if not is_enough(takeable):
            return None
        for spared in reversed(takeable[:]):
            if is_enough(fewer := [held for held in takeable if held is not spared]):
                takeable = fewer
        return takeable

    def _has_turn(self, key: str, now: float) -> bool:
        return key == self._turn_of and now - self._turn_began < NEWCOMER_TURN_S

    def _gets_turn(self, key: str, now: float) -> bool:
        if self._has_turn(key, now):
            return True
        waiting = self._waiting = {
            it: wait for it, wait in self._waiting.items() if now - wait.asked_at < _GIVEN_UP_S
        }
        if key in waiting or len(waiting) < _MAX_WAITING:
            waiting[key] = _Wait(waiting[key].since if key in waiting else now, now)
        is_next = key == next(iter(waiting)) and now - waiting[key].since >= NEWCOMER_WAIT_S
        if is_next and now - self._turn_began >= NEWCOMER_TURN_EVERY_S:
            self._turn_of, self._turn_began = key, now
            del waiting[key]
        return self._has_turn(key, now)
