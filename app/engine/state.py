"""What a forward pass works on. Weights are shared and read-only; this belongs to one conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from app.engine.formats import padded
from app.engine.kernels.buffers import Activations, ExpertBatch
from app.engine.kernels.cache import KEY_TILE, Heads, LayerCache
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope, rotation_table

MAX_BATCH = 512
_SPARE_POSITIONS = 256


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    vocabulary: int
    context: int
    heads: Heads
    rope: Rope
    experts: int = 0  # routed, in each layer
    experts_per_row: int = 1


class Experts(Protocol):
    """Whoever computes the routed experts: this machine, donors, or both."""

    def run(self, layer: int, batch: ExpertBatch, rows: int) -> None:
        """Sets the batch's totals from its inputs and routing."""


class State:
    """The cache, and the buffers of the batch that is passing through the layers."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._turns = shape.rope.turns_per_position(shape.heads.size)
        rotations = rotation_table(self._turns, KEY_TILE)
        self.caches = [LayerCache(shape.heads, rotations) for _ in range(shape.layers)]
        self.stream = Activations(MAX_BATCH, shape.width)
        self.batch = ExpertBatch(MAX_BATCH, shape.width, shape.experts_per_row)
        self.normed = self.batch.inputs
        self.qkv = Activations(MAX_BATCH, self.caches[0].qkv_width)
        self.attended = Activations(MAX_BATCH, self.caches[0].output_width)
        # A dense layer is one expert that every row chooses, with a weight of 1.
        self.batch.routing.gates[:] = 1

    def reserve(self, positions: int) -> None:
        if positions > self.caches[-1].capacity:
            capacity = padded(positions + max(_SPARE_POSITIONS, positions // 4), KEY_TILE)
            rotations = rotation_table(self._turns, capacity)
            for layer, cache in enumerate(self.caches):
                if cache.capacity < capacity:
                    self.caches[layer] = LayerCache(self.shape.heads, rotations, cache)


@dataclass
class Step:
    """One batch on its way through a model."""

    kernels: Kernels
    state: State
    experts: Experts
    position: int
    rows: int
    wanted: int  # logits are needed for this many of the last rows
    check: Callable[[], None]  # raises if the work is to stop

    def after_attention(self, layer: int) -> None:
        """Once the last layer's cache is written, rows whose logits nobody wants have done their part."""
        self.check()
        if self.wanted < self.rows and layer == self.state.shape.layers - 1:
            stream = self.state.stream.values
            stream[: self.wanted] = stream[self.rows - self.wanted : self.rows]
            self.rows = self.wanted


class Model(Protocol):
    def forward(self, step: Step, tokens: Sequence[int], logits: Activations) -> None: ...
