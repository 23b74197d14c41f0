"""Queries that grow with their position, so that attention stays sharp in a long context."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.rope import ln


@functools.lru_cache(256)
def _factor(beta: float, periods: int) -> float:
    return 1 + beta * ln(1 + periods)


@dataclass(frozen=True)
class QueryScaling:
    beta: float
    period: int  # the factor rises after each so many positions

    def apply(self, queries: Floats, position: int) -> None:
        """In place, to a row for each position from `position` on."""
        last = position + len(queries) - 1
        for periods in range(max(position // self.period, 1), last // self.period + 1):
            start = periods * self.period - position
            queries[max(start, 0) : start + self.period] *= np.float32(_factor(self.beta, periods))


def known_answer(kernels: Kernels) -> str:
    """It uses no kernel, so this checks the PC's NumPy and decimal arithmetic."""
    queries = np.arange(-320, 320, dtype=np.float32).reshape(20, 32) / np.float32(7)
    QueryScaling(0.1, 3).apply(queries, 1)
    return hashlib.sha256(queries.tobytes()).hexdigest()[:32]
