"""A clock that moves only when a test says so."""

from app.clock import Clock


class FakeClock(Clock):
    """Pass the clock itself, or its `monotonic` or `time` where a function is wanted."""

    def __init__(self, now=1_800_000_000.0):
        self._started, self._elapsed = now, 0.0

    def monotonic(self):
        return 1000.0 + self._elapsed  # far from `time`, so that mixing the two up fails a test

    def time(self):
        return self._started + self._elapsed

    def advance(self, seconds):
        self._elapsed += seconds
