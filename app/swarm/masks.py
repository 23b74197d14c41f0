"""Sets of experts, layers or chunks: as arrays, as the bitmaps that peers send, and chosen by size."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]


def to_bitmap(mask: Mask) -> bytes:
    return np.packbits(mask, bitorder="little").tobytes().rstrip(b"\0")


def from_bitmap(bitmap: bytes, count: int) -> Mask:
    """A bitmap that is too short is filled up with zeros."""
    mask = np.zeros(count, np.bool_)
    bits = np.unpackbits(np.frombuffer(bitmap[: (count + 7) // 8], np.uint8), bitorder="little")[:count]
    mask[: len(bits)] = bits
    return mask


def union(bitmaps: Iterable[bytes], count: int) -> Mask:
    mask = np.zeros(count, np.bool_)
    for bitmap in bitmaps:
        mask |= from_bitmap(bitmap, count)
    return mask


def fill(order: Numbers, *budgets: tuple[Numbers, int]) -> Numbers:
    """Goes through `order`, and takes each item whose sizes still fit all the budgets."""
    taken, left = [order[:0]], [budget for _, budget in budgets]
    while True:
        for (sizes, _), room in zip(budgets, left, strict=True):
            order = order[sizes[order] <= max(room, 0)]
        if not len(order):
            return np.concatenate(taken)
        count = min(
            int(np.searchsorted(np.cumsum(sizes[order]), max(room, 0), side="right"))
            for (sizes, _), room in zip(budgets, left, strict=True)
        )
        taken.append(order[:count])
        left = [
            room - int(sizes[order[:count]].sum()) for (sizes, _), room in zip(budgets, left, strict=True)
        ]
        order = order[count:]


def across_layers(count: int, per_layer: int) -> Numbers:
    """Ranks every layer's first expert before any second one, so that all donors work on each layer."""
    layer, index = np.divmod(np.arange(count, dtype=np.int64), max(per_layer, 1))
    ranks: Numbers = index * (count // max(per_layer, 1)) + layer
    return ranks
