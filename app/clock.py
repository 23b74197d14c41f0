"""The time, as an argument to the policies that depend on it, so that their tests need not wait."""

import time


class Clock:
    def monotonic(self) -> float:
        """Seconds from an arbitrary start, for timeouts."""
        return time.monotonic()

    def time(self) -> float:
        """Seconds since 1970, for dates and for times that are stored."""
        return time.time()


SYSTEM_CLOCK = Clock()
