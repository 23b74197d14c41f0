"""One layer's keys and values, in 16 bits."""

import ctypes
from dataclasses import dataclass

import numpy as np

from app.engine.formats import padded
from app.engine.kernels.buffers import Floats, address_of, zeros
from app.engine.kernels.library import CCache

KEY_TILE = 64
MAX_HEAD_SIZE = 512


@dataclass(frozen=True)
class Heads:
    count: int
    kv_count: int
    size: int
    scale: float

    def __post_init__(self) -> None:
        if self.count % self.kv_count or self.size % 2 or not 0 < self.size <= MAX_HEAD_SIZE:
            raise ValueError("attention heads of this shape cannot be run")


class LayerCache:
    """Has room for as many positions as `rotations` has rows. It starts as a copy of `earlier`."""

    def __init__(self, heads: Heads, rotations: Floats, earlier: "LayerCache | None" = None) -> None:
        self.capacity = capacity = len(rotations)
        if capacity % KEY_TILE or rotations.shape[1] != heads.size:
            raise ValueError("the rotations do not fit the cache")
        self.output_width = heads.count * heads.size
        self.qkv_width = padded(self.output_width) + 2 * padded(heads.kv_count * heads.size)
        self._rotations = rotations
        self._arrays: tuple[np.ndarray, ...] = (
            zeros((heads.kv_count, capacity // KEY_TILE, heads.size, KEY_TILE), np.int16, dense=True),
            zeros((heads.kv_count, capacity, padded(heads.size, 16)), np.int16, dense=True),
            zeros((heads.kv_count, capacity), np.float32, dense=True),
            zeros((heads.kv_count, capacity), np.float32, dense=True),
        )
        if earlier:
            for new, old in zip(self._arrays, earlier._arrays, strict=True):
                new[:, : old.shape[1]] = old
        pointers = map(address_of, (*self._arrays, rotations))
        self._struct = CCache(*pointers, capacity, heads.count, heads.kv_count, heads.size, heads.scale)
        self.address = ctypes.addressof(self._struct)
