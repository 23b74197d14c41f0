"""Rotary position tables, made without the C library's functions, which differ between systems."""

import decimal
import itertools
import math
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import numpy as np

from app.engine.kernels.buffers import Floats
from app.errors import PotluckError
from app.messages.engine import EngineCode

Positive = Annotated[float, msgspec.Meta(ge=1e-9, le=1e12)]
Magnitude = Annotated[float, msgspec.Meta(ge=0, le=100)]
_TAU = Decimal("6.283185307179586476925286766559")


def ln(x: float | Decimal) -> float:
    return float(Decimal(x).ln(decimal.Context(prec=30)))


class Rope(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    rope_theta: Annotated[float, msgspec.Meta(gt=1, le=1e12)] = 10000.0
    rope_type: Literal["default", "linear", "llama3", "yarn", "longrope"] = "default"
    partial_rotary_factor: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    factor: Positive = 1.0
    original_max_position_embeddings: Positive = 8192.0
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    beta_fast: Positive = 32.0
    beta_slow: Positive = 1.0
    truncate: bool = True
    attention_factor: Magnitude | None = None
    mscale: Magnitude = 0.0
    mscale_all_dim: Magnitude = 0.0
    # What each frequency is divided by: LongRoPE's factors, and how GGUF stores Llama 3's scaling.
    divisors: Annotated[tuple[Positive, ...], msgspec.Meta(max_length=512)] = ()
    # Proportional RoPE: only this share of the pairs turns, the fastest ones.
    turning_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if self.high_freq_factor <= self.low_freq_factor:
            raise PotluckError(EngineCode.OPTIONS_CONFLICT(options=("low_freq_factor", "high_freq_factor")))

    def turns_per_position(self, rotary: int) -> list[float]:
        with decimal.localcontext(decimal.Context(prec=30)):
            log_theta = Decimal(self.rope_theta).ln()
            plain = [float((log_theta * -pair / rotary).exp() / _TAU) for pair in range(0, rotary, 2)]
        turning = int(self.turning_share * rotary // 2)
        plain[turning:] = [0.0] * (len(plain) - turning)
        if self.rope_type in ("default", "longrope"):
            divisors = itertools.chain(self.divisors, itertools.repeat(1.0))
            return [turns / divisor for turns, divisor in zip(plain, divisors, strict=False)]
        # Fast rotations are kept, slow ones are stretched, and those between are blended.
        kept = [min(max(part, 0.0), 1.0) for part in self._kept(plain)]
        return [
            turns * part + turns / self.factor * (1 - part) for turns, part in zip(plain, kept, strict=True)
        ]

    def _kept(self, plain: list[float]) -> list[float]:
        context = self.original_max_position_embeddings
        if self.rope_type == "llama3":
            band = self.high_freq_factor - self.low_freq_factor
            return [(turns * context - self.low_freq_factor) / band for turns in plain]
        if self.rope_type == "linear":
            return [0.0] * len(plain)
        # The pairs that turn this often within the original context.
        low, high = (
            len(plain) * ln(context / (turns * math.tau)) / ln(self.rope_theta)
            for turns in (self.beta_fast, self.beta_slow)
        )
        low, high = (math.floor(low), math.ceil(high)) if self.truncate else (low, high)
        low, high = max(low, 0), min(high, 2 * len(plain) - 1)
        return [1 - (pair - low) / (high - low or 0.001) for pair in range(len(plain))]

    def sharpening(self, weight: float) -> float:
        """YaRN's remedy for attention that is spread over more positions."""
        return 1 + 0.1 * weight * ln(self.factor) if self.factor > 1 and self.rope_type != "default" else 1.0

    @property
    def magnitude(self) -> float:
        """Of the cosines and sines."""
        if self.rope_type not in ("yarn", "longrope"):
            return 1.0
        if self.attention_factor is not None:
            return self.attention_factor
        if self.mscale and self.mscale_all_dim:
            return self.sharpening(self.mscale) / self.sharpening(self.mscale_all_dim)
        return self.sharpening(1)


def rotation_table(turns_per_position: list[float], positions: int, magnitude: float = 1.0) -> Floats:
    """A row for each position: the cosines, then the sines."""
    turns = np.arange(positions, dtype=np.float64)[:, None] * np.array(turns_per_position)
    angle = (turns - np.rint(turns)) * math.tau
    square = angle * angle
    cosine = sine = np.ones_like(angle)
    for n in range(26, 0, -2):
        cosine = 1 - square * cosine / (n * (n - 1))
        sine = 1 - square * sine / (n * (n + 1))
    table: Floats = (np.concatenate([cosine, sine * angle], axis=1) * magnitude).astype(np.float32)
    return table
