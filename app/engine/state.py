"""What a forward pass works on. Weights are shared and read-only; a memory belongs to one conversation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from app.engine.formats import padded
from app.engine.kernels.buffers import Activations, ExpertBatch
from app.engine.kernels.cache import KEY_TILE, DeltaCache, DeltaHeads, Heads, LayerCache
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope, rotation_table

MAX_BATCH = 512
_SPARE_POSITIONS = 256


@dataclass(frozen=True)
class Shape:
    width: int
    vocabulary: int
    context: int
    heads: tuple[Heads | DeltaHeads, ...]  # of each layer
    rope: Rope
    routed: tuple[int, ...] = ()  # the layers that have routed experts
    experts: int = 0  # in each of those
    experts_per_row: int = 1

    @property
    def layers(self) -> int:
        return len(self.heads)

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
    """How far a memory has read."""

    length: int = 0
    stops: tuple[int, ...] | None = None  # the only places besides 0 that it can go on from, if any matter


def resume_point(limit: int, memories: Sequence[Extent]) -> int:
    """The furthest position up to `limit` from which all of them can go on."""
    limit = min([limit, *(memory.length for memory in memories)])
    stops = [{0, *memory.stops} for memory in memories if memory.stops is not None]
    return max(stop for stop in set.intersection(*stops) if stop <= limit) if stops else limit


class KVCache:
    """What some layers remember of a conversation."""

    def __init__(self, shape: Shape, layers: Iterable[int]) -> None:
        self._shape, self.layers = shape, list(layers)
        self.caches: dict[int, LayerCache] = {}
        self.states = {n: DeltaCache(h) for n in self.layers if isinstance(h := shape.heads[n], DeltaHeads)}
        self.capacity = self.length = 0

    def reserve(self, positions: int, tightly: bool = False) -> None:
        if positions <= self.capacity:
            return
        capacity = padded(positions if tightly else with_spare(positions), KEY_TILE)
        rope, rotations = self._shape.rope, None
        for layer in self.layers:
            earlier = self.caches.get(layer)
            if isinstance(heads := self._shape.heads[layer], Heads) and (
                not earlier or earlier.capacity < capacity
            ):
                if rotations is None:
                    rotations = rotation_table(
                        rope.turns_per_position(heads.rotary), capacity, rope.magnitude
                    )
                self.caches[layer] = LayerCache(heads, rotations, earlier)
        self.capacity = capacity

    @property
    def bytes(self) -> int:
        return self._shape.cache_bytes(self.layers, self.capacity)

    def extent(self) -> Extent:
        stops = [{state.position, state.marked} for state in self.states.values()]
        return Extent(self.length, tuple(set.intersection(*stops)) if stops else None)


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
