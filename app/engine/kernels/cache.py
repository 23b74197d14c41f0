"""What one layer remembers of a conversation: keys and values in 16 bits, or a recurrent state."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from app.engine.formats import padded
from app.engine.kernels.buffers import FloatRows, Floats, address_of, zeros
from app.engine.kernels.library import CCache, CRecurrence
from app.errors import PotluckError
from app.messages.engine import EngineCode

KEY_TILE = 64
MAX_HEAD_SIZE = 640
_NO_WINDOW = 1 << 30

Rotations = Callable[[int], Floats]  # RoPE's table for that many rotated dimensions


class CacheLayout(Protocol):
    """A kind of cache, with its sizes. Only the layer that uses a cache knows what is in it."""

    is_recurrent: ClassVar[bool]  # it cannot go back to every earlier position

    def cache_bytes(self, capacity: int) -> int: ...

    def grow(self, cache: Any, capacity: int, rotations: Rotations) -> Any:
        """A cache with room for so many positions, which holds all that `cache` did. That may be None."""

    def resume_points(self, cache: Any) -> set[int]:
        """The positions besides 0 from which a recurrent layer can go on. Others have none to name."""


@dataclass(frozen=True)
class Heads:
    is_recurrent: ClassVar[bool] = False

    count: int
    kv_count: int
    size: int
    scale: float
    value_size: int
    rotary: int  # how many of the first dimensions are rotated
    window: int | None = None  # how many positions a query sees, its own included

    def __post_init__(self) -> None:
        sizes_fit = 0 < self.rotary <= self.size <= MAX_HEAD_SIZE and 0 < self.value_size <= MAX_HEAD_SIZE
        if self.count % self.kv_count or self.rotary % 2 or not sizes_fit:
            raise PotluckError(EngineCode.HEADS_NOT_IMPLEMENTED())

    @property
    def output_width(self) -> int:
        return self.count * self.value_size

    @property
    def key_offset(self) -> int:
        return padded(self.count * self.size)

    @property
    def value_offset(self) -> int:
        return self.key_offset + padded(self.kv_count * self.size)

    @property
    def input_width(self) -> int:
        return self.value_offset + padded(self.kv_count * self.value_size)

    def cache_bytes(self, capacity: int) -> int:
        return capacity * self.kv_count * (2 * self.size + 2 * padded(self.value_size, 16) + 8)

    def grow(self, cache: "LayerCache | None", capacity: int, rotations: Rotations) -> "LayerCache":
        if cache and cache.capacity >= capacity:
            return cache
        return LayerCache(self, rotations(self.rotary), cache)

    def resume_points(self, cache: "LayerCache") -> set[int]:
        return set()


class LayerCache:
    """Has room for as many positions as `rotations` has rows. It starts as a copy of `earlier`."""

    def __init__(self, heads: Heads, rotations: Floats, earlier: "LayerCache | None" = None) -> None:
        self.capacity = capacity = len(rotations)
        if capacity % KEY_TILE or rotations.shape[1] != heads.rotary:
            raise ValueError("the rotations do not fit the cache")
        self.heads, self.input_width, self.output_width = heads, heads.input_width, heads.output_width
        self._rotations = rotations
        self._arrays: tuple[np.ndarray, ...] = (
            zeros((heads.kv_count, capacity // KEY_TILE, heads.size, KEY_TILE), np.int16, dense=True),
            zeros((heads.kv_count, capacity, padded(heads.value_size, 16)), np.int16, dense=True),
            zeros((heads.kv_count, capacity), np.float32, dense=True),
            zeros((heads.kv_count, capacity), np.float32, dense=True),
        )
        if earlier:
            for new, old in zip(self._arrays, earlier._arrays, strict=True):
                new[:, : old.shape[1]] = old
        pointers = map(address_of, (*self._arrays, rotations))
        sizes = heads.count, heads.kv_count, heads.size, heads.value_size, heads.rotary
        self.struct = CCache(*pointers, capacity, *sizes, heads.window or _NO_WINDOW, heads.scale)


@dataclass(frozen=True)
class DeltaHeads:
    is_recurrent: ClassVar[bool] = True

    key_count: int
    value_count: int
    key_size: int
    value_size: int
    taps: int  # of the filter over the last positions
    tiled: bool = False  # value head v uses key head v % key_count, instead of v // (value_count / key_count)

    def __post_init__(self) -> None:
        sizes = self.key_size, self.value_size
        if self.value_count % self.key_count or any(size % 16 or size > MAX_HEAD_SIZE for size in sizes):
            raise PotluckError(EngineCode.HEADS_NOT_IMPLEMENTED())

    @property
    def output_width(self) -> int:
        return self.value_count * self.value_size

    @property
    def channels(self) -> int:
        return 2 * self.key_count * self.key_size + self.output_width

    @property
    def input_width(self) -> int:
        return padded(self.channels) + 2 * padded(self.value_count)

    @property
    def state_floats(self) -> int:
        return self.output_width * self.key_size + (self.taps - 1) * padded(self.channels)

    def cache_bytes(self, capacity: int) -> int:
        return 2 * 4 * self.state_floats

    def grow(self, cache: "DeltaCache | None", capacity: int, rotations: Rotations) -> "DeltaCache":
        return cache or DeltaCache(self)

    def resume_points(self, cache: "DeltaCache") -> set[int]:
        return {cache.position, cache.marked}


class DeltaCache:
    """A state cannot be unwound, so one earlier copy of it is kept to go back to."""

    def __init__(self, heads: DeltaHeads) -> None:
        self.heads = heads
        self.state, self._copy = zeros((2, heads.state_floats), np.float32, dense=True)
        self.position = self.marked = 0

    def go_to(self, position: int, mark: bool) -> None:
        """`position` is 0, the marked one or the current one. With `mark`, it becomes the marked one."""
        if position == 0:
            self.state[:] = 0
        elif position == self.marked != self.position:
            self.state[:] = self._copy
        elif position != self.position:
            raise ValueError("the state cannot go to that position")
        if mark:
            self._copy[:] = self.state
        self.position, self.marked = position, position if mark else self.marked * (self.marked <= position)

    def struct(self, filters: FloatRows, rates: FloatRows, biases: FloatRows) -> CRecurrence:
        heads = self.heads
        found = filters.rows, filters.columns, rates.columns, biases.columns
        if found != (heads.taps, heads.channels, heads.value_count, heads.value_count):
            raise ValueError("the weights do not fit the state")
        state = address_of(self.state)
        history = state + 4 * heads.output_width * heads.key_size
        return CRecurrence(state, history, filters.address, rates.address, biases.address, *astuple(heads))
