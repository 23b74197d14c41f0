"""Which donors have failed as stages during a reply, and when each may be tried again."""

from collections import Counter

from app.clock import SYSTEM_CLOCK, Clock
from app.errors import PotluckError
from app.messages.message import Message
from app.swarm.client.connection import blame
from app.swarm.peers.view import Neighbour

_RETRY_S = 1.0
_MAX_FAILURES = 3  # of one donor, with no progress between them


class StageLostError(PotluckError):
    def __init__(self, peer: Neighbour, trouble: Message, busy: bool = False) -> None:
        super().__init__(blame(peer, trouble))
        self.peer, self.trouble, self.busy = peer, trouble, busy


class StageFailures:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._last: dict[str, tuple[Message, bool, float]] = {}  # by key: why, whether only busy, and when
        self._counts: Counter[str] = Counter()

    def note_failure(self, key: str, why: Message, busy: bool) -> None:
        self._last[key] = why, busy, self._clock.monotonic()
        self._counts[key] += 1

    def note_progress(self) -> None:
        self._counts.clear()

    def failed_keys(self) -> list[str]:
        return list(self._last)

    def may_retry(self, key: str, silent_s: float) -> bool:
        """Only once the donor has given a sign of life since. Its last one came `silent_s` ago."""
        _, busy, failed_at = self._last[key]
        rested_s = self._clock.monotonic() - failed_at
        is_alive = rested_s - silent_s > _RETRY_S / 2
        return is_alive and rested_s >= _RETRY_S and (busy or self._counts[key] < _MAX_FAILURES)

    def is_worth_awaiting(self, key: str, within_s: float) -> bool:
        """Whether it has only said "busy", lately and not often."""
        _, busy, failed_at = self._last[key]
        return busy and self._counts[key] < _MAX_FAILURES and self._clock.monotonic() - failed_at < within_s

    def causes(self) -> list[Message]:
        return [why for why, _, _ in self._last.values()]
