"""Which chunk a fetch asks of which peer, and when it gives up. No I/O."""

import math
import threading
from collections.abc import Iterator

import numpy as np

from app.clock import Clock
from app.swarm.masks import Mask

OVERDUE_S = 2.0  # after this long, an idle peer is asked for the same chunk
BACKOFF_S = 1.0  # before a peer that failed is tried again
ATTEMPTS = 3  # failures in a row, after which a peer is given up
GRACE_S = 3.0  # for a peer to turn up with a chunk that nobody has
_BUSY_WEIGHT = 0.1  # of a failure, since a busy peer is likely to answer soon
_NOT_ASKED = -math.inf


class ChunkQueue:
    """The chunks that are still missing, and when each was asked for. Any thread may use it."""

    def __init__(self, missing: Mask, clock: Clock) -> None:
        self.missing, self.left, self._clock = missing, int(missing.sum()), clock
        self._asked_at = np.full(len(missing), _NOT_ASKED)
        self._lock = threading.Lock()

    def take(self, held: Mask) -> Iterator[int]:
        """The chunks to ask of a peer that holds these. Each counts as asked for once it is yielded.

        Only a peer that has nothing else to do gets the chunks that another is late with.
        """
        wanted = self.missing & held
        has_fresh = (wanted & (self._asked_at == _NOT_ASKED)).any()
        asked_before = _NOT_ASKED if has_fresh else self._clock.monotonic() - OVERDUE_S
        for index in np.flatnonzero(wanted & (self._asked_at <= asked_before)).tolist():
            with self._lock:
                if is_free := self.missing[index] and self._asked_at[index] <= asked_before:
                    self._asked_at[index] = self._clock.monotonic()
            if is_free:
                yield index

    def put_back(self, indices: list[int]) -> None:
        with self._lock:
            self._asked_at[indices] = _NOT_ASKED

    def mark_done(self, index: int) -> None:
        with self._lock:
            self.left -= bool(self.missing[index])
            self.missing[index] = False


class RetryPolicy:
    """Counts the failures of each peer, by its key. Any thread may use it."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._active_at = clock, clock.monotonic()
        self._failures: dict[str, tuple[float, float]] = {}  # how many in a row, and when the last was
        self._reconnect_by: dict[str, float] = {}
        self._lock = threading.Lock()

    def may_ask(self, key: str) -> bool:
        with self._lock:
            failures, failed_at = self._failures.get(key, (0, -math.inf))
        return failures < ATTEMPTS and self._clock.monotonic() - failed_at >= BACKOFF_S

    def answered(self, key: str) -> None:
        with self._lock:
            self._failures.pop(key, None)
            self._reconnect_by.pop(key, None)

    def refused(self, key: str, busy: bool) -> None:
        with self._lock:
            self._count(key, _BUSY_WEIGHT if busy else 1)

    def disconnected(self, key: str, reconnect_s: float | None) -> None:
        """A peer on the internet gets `reconnect_s` to come back. Its failures count only after that."""
        with self._lock:
            now = self._clock.monotonic()
            counts = reconnect_s is None or now > self._reconnect_by.setdefault(key, now + reconnect_s)
            self._count(key, counts)

    def _count(self, key: str, weight: float) -> None:
        self._failures[key] = self._failures.get(key, (0, 0))[0] + weight, self._clock.monotonic()

    def should_give_up(self, is_fetching: bool) -> bool:
        """True once no peer has been fetched from for a while, and none is expected back."""
        with self._lock:
            now = self._clock.monotonic()
            if is_fetching:
                self._active_at = now
            return now > max([self._active_at + GRACE_S, *self._reconnect_by.values()])
