"""Bounds how often something is done."""

import threading
import time

from app.clock import SYSTEM_CLOCK, Clock


class RateLimit:
    def __init__(self, per_second: float, burst: int, clock: Clock = SYSTEM_CLOCK) -> None:
        self._per_second, self._burst, self._clock = per_second, burst, clock
        self._left, self._counted_at = float(burst), self._clock.monotonic()
        self._lock = threading.Lock()

    def take(self) -> bool:
        with self._lock:
            now = self._clock.monotonic()
            self._left = min(self._burst, self._left + (now - self._counted_at) * self._per_second)
            self._counted_at = now
            if self._left < 1:
                return False
            self._left -= 1
            return True

    def wait_and_take(self) -> None:
        while not self.take():
            time.sleep(1 / self._per_second)
