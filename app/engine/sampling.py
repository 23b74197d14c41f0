"""Chooses tokens. The same logits, settings and seed choose the same token on every machine."""

import decimal
import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.schema.requests import PENALTY_WINDOW, Sampling

_CERTAIN = 1 << 40  # the weight of the likeliest token; integer weights add up in any order


def _weights(kernels: Kernels, gaps: Floats) -> NDArray[np.int64]:
    return (kernels.exp(gaps) * np.float32(_CERTAIN)).astype(np.int64)


def likeliest(logits: Floats, count: int) -> NDArray[np.int64]:
    """Best first, and ties by number. Sorting integers is many times faster than a stable argsort."""
    count = min(count, len(logits))
    tokens = np.flatnonzero(logits >= np.partition(logits, -count)[-count])
    bits = (np.float32(0) - logits[tokens]).view(np.int32).astype(np.int64)  # the subtraction leaves no -0
    order = bits ^ (bits >> 31 & 0x7FFFFFFF)
    return np.sort(order << 32 | tokens)[:count] & 0xFFFFFFFF


def choose_token(
    kernels: Kernels, logits: Floats, history: Sequence[int], settings: Sampling, seed: int
) -> int:
    """`history` is every token so far, the prompt's too."""
    if settings.repetition_penalty != 1:
        logits, penalty = logits.copy(), np.float32(settings.repetition_penalty)
        recent = list(history[-PENALTY_WINDOW:])
        logits[recent] = np.where(logits[recent] > 0, logits[recent] / penalty, logits[recent] * penalty)
    if settings.temperature < 1e-6:
        return int(logits.argmax())

    candidates = likeliest(logits, settings.top_k or len(logits))
    weights = _weights(
        kernels, (logits[candidates] - logits[candidates[0]]) / np.float32(settings.temperature)
    )
    running = np.cumsum(weights)
    within_top_p = int(np.searchsorted(running, int(settings.top_p * int(running[-1])))) + 1
    within_min_p = int(np.count_nonzero(weights >= int(settings.min_p * _CERTAIN)))
    running = running[: min(within_top_p, within_min_p)]

    draw = int.from_bytes(hashlib.sha256(f"{seed} {len(history)}".encode()).digest()[:16], "little")
    return int(candidates[np.searchsorted(running, draw % int(running[-1]), side="right")])


def log_probability(kernels: Kernels, logits: Floats, token: int) -> float:
    gaps = logits - logits.max()
    context = decimal.Context(prec=17)
    return float(gaps[token]) - float(
        context.ln(context.divide(int(_weights(kernels, gaps).sum()), _CERTAIN))
    )
