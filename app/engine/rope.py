"""Rotary position tables, made without the C library's functions, which differ between systems."""

import decimal
import math
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import numpy as np

from app.engine.kernels.buffers import Floats

Positive = Annotated[float, msgspec.Meta(ge=1e-9, le=1e12)]
_TAU = Decimal("6.283185307179586476925286766559")


class Rope(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    rope_theta: Annotated[float, msgspec.Meta(ge=1, le=1e12)] = 10000.0
    rope_type: Literal["default", "linear", "llama3"] = "default"
    factor: Positive = 1.0
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    original_max_position_embeddings: Positive = 8192.0

    def __post_init__(self) -> None:
        if self.high_freq_factor <= self.low_freq_factor:
            raise ValueError("high_freq_factor must be above low_freq_factor")

    def turns_per_position(self, head_size: int) -> list[float]:
        with decimal.localcontext(decimal.Context(prec=30)):
            log_theta = Decimal(self.rope_theta).ln()
            plain = [float((log_theta * -pair / head_size).exp() / _TAU) for pair in range(0, head_size, 2)]
        return [self._scaled(turns) for turns in plain]

    def _scaled(self, turns: float) -> float:
        if self.rope_type == "default":
            return turns
        kept = 0.0
        if self.rope_type == "llama3":
            # Fast rotations are kept, slow ones are stretched, and those between are blended.
            excess = turns * self.original_max_position_embeddings - self.low_freq_factor
            kept = min(max(excess / (self.high_freq_factor - self.low_freq_factor), 0.0), 1.0)
        return turns * kept + turns / self.factor * (1 - kept)


def rotation_table(turns_per_position: list[float], positions: int) -> Floats:
    """A row for each position: the cosines, then the sines."""
    turns = np.arange(positions, dtype=np.float64)[:, None] * np.array(turns_per_position)
    angle = (turns - np.rint(turns)) * math.tau
    square = angle * angle
    cosine = sine = np.ones_like(angle)
    for n in range(26, 0, -2):
        cosine = 1 - square * cosine / (n * (n - 1))
        sine = 1 - square * sine / (n * (n + 1))
    return np.concatenate([cosine, sine * angle], axis=1).astype(np.float32)
