"""Keeps transfers under a rate."""

import threading
import time
from collections.abc import Callable

from app.clock import SYSTEM_CLOCK, Clock

_BURST_S = 0.05  # how far a transfer may catch up after a pause


class Throttle:
    """Shared by all transfers in one direction."""

    def __init__(self, rate: int = 0, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._rate = rate  # bytes a second; 0 is no limit
        self._free_at = 0.0
        self._lock = threading.Lock()

    @property
    def rate(self) -> int:
        return self._rate

    def set_rate(self, rate: int) -> None:
        with self._lock:
            if rate != self._rate:
                self._rate, self._free_at = rate, 0.0

    def spend(self, amount: int, sleep: Callable[[float], None] = time.sleep) -> None:
        """Returns when `amount` more bytes are within the rate."""
        with self._lock:
            if not self._rate:
                return
            now = self._clock.monotonic()
            self._free_at = max(self._free_at, now - _BURST_S) + amount / self._rate
            wait = self._free_at - now
        if wait > 0:
            sleep(wait)
