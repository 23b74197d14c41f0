"""What a forward pass works on. Weights are shared and read-only; a KV cache belongs to one conversation."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from app.engine.formats import padded
from app.engine.kernels.buffers import Activations, ExpertBatch, Floats
from app.engine.kernels.cache import KEY_TILE, CacheLayout
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope, rotation_table

MAX_BATCH = 512
_SPARE_POSITIONS = 256


@dataclass(frozen=True)
class Shape:
    width: int
    vocabulary: int
    context: int
    heads: tuple[CacheLayout, ...]  # of each layer
    rope: Rope
    routed: tuple[int, ...] = ()  # the layers that have routed experts
    experts: int = 0  # in each of those
    experts_per_row: int = 1

    @property
    def layers(self) -> int:
        return len(self.heads)

    @property
    def is_recurrent(self) -> bool:
        return any(heads.is_recurrent for heads in self.heads)

    def cache_bytes(self, layers: Iterable[int], positions: int) -> int:
        return sum(self.heads[layer].cache_bytes(padded(positions, KEY_TILE)) for layer in layers)


def with_spare(positions: int) -> int:
    """So that a growing cache is seldom copied."""
    return positions + max(_SPARE_POSITIONS, positions // 4)


class Experts(Protocol):
    """Whoever computes the routed experts: this machine, donors, or both."""

    def run(self, layer: int, batch: ExpertBatch, rows: int) -> None:
        """Sets the batch's totals from its inputs and routing. Only layers with such experts are counted."""


class Workspace:
    """The buffers of the batch that is passing through the layers."""

    def __init__(self, shape: Shape, capacity: int = MAX_BATCH) -> None:
        self.stream = Activations(capacity, shape.width)
        self.batch = ExpertBatch(capacity, shape.width, shape.experts_per_row)
        self.normed = self.batch.inputs
        # A dense feed-forward network is one expert that every row chooses, with a weight of 1.
        self.dense = ExpertBatch(capacity, shape.width, 1, self.normed)
        self.dense.routing.gates[:] = 1
        self._buffers: dict[tuple[str, int], Activations] = {}

    def buffer(self, use: str, width: int) -> Activations:
        if (use, width) not in self._buffers:
            self._buffers[use, width] = Activations(self.stream.capacity, width)
        return self._buffers[use, width]


@dataclass(frozen=True)
class Extent:
    """How far a KV cache has read."""

    length: int = 0
    stops: tuple[int, ...] | None = None  # with recurrent layers: the only positions besides 0 to go on from


def resume_point(limit: int, extents: Sequence[Extent]) -> int:
    """The furthest position up to `limit` from which all of them can go on."""
    limit = min([limit, *(extent.length for extent in extents)])
    stops = [{0, *extent.stops} for extent in extents if extent.stops is not None]
    return max(stop for stop in set.intersection(*stops) if stop <= limit) if stops else limit


class KVCache:
    """What some layers remember of a conversation."""

    def __init__(self, shape: Shape, layers: Iterable[int]) -> None:
        self._shape, self.layers = shape, list(layers)
        self.caches: dict[int, Any] = {}  # each made by its layer's CacheLayout
        self._recurrent = [layer for layer in self.layers if shape.heads[layer].is_recurrent]
        self.capacity = self.length = 0

    def reserve(self, positions: int, tightly: bool = False) -> None:
        if positions <= self.capacity:
            return
        capacity = padded(positions if tightly else with_spare(positions), KEY_TILE)

        @functools.cache  # the layers share one table
        def rotations(rotary: int) -> Floats:
            rope = self._shape.rope
            return rotation_table(rope.turns_per_position(rotary), capacity, rope.magnitude)

        for layer in self.layers:
            self.caches[layer] = self._shape.heads[layer].grow(self.caches.get(layer), capacity, rotations)
        self.capacity = capacity

    @property
    def bytes(self) -> int:
        return self._shape.cache_bytes(self.layers, self.capacity)

    def extent(self) -> Extent:
        if not self._recurrent or not self.capacity:
            return Extent(self.length)
        points = (self._shape.heads[layer].resume_points(self.caches[layer]) for layer in self._recurrent)
        return Extent(self.length, tuple(set.intersection(*points)))


@dataclass
class Step:
    """One batch on its way through some layers."""

    kernels: Kernels
    work: Workspace
    memory: KVCache
    experts: Experts
    position: int
    rows: int
    marks: bool = False  # recurrent layers are to keep their state from before this step
    check: Callable[[], None] = lambda: None  # raises if the work is to stop

    def keep_last(self, rows: int) -> None:
        if rows < self.rows:
            stream = self.work.stream.values
            stream[:rows] = stream[self.rows - rows : self.rows]
            self.rows = rows
