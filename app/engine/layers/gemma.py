"""The second half of Gemma's layers, and the inputs that Gemma 4 gives each layer."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.kernels.buffers import Activations, ExpertBatch, FloatRows, Matrices, Matrix, Router
from app.engine.kernels.operations import Activation
from app.engine.layers import add_normed, norm_tensor
from app.engine.layers.feed_forward import PROJECTIONS, Mixture, load_network, network_tensors
from app.engine.model import EmbedAndHead, Run
from app.engine.state import SideInput, Step
from app.engine.tensors import Role, Source, TensorSpec, Weights

LAYER_EMBEDDINGS = "model.embed_tokens_per_layer.weight"
LAYER_PROJECTION = "model.per_layer_model_projection.weight"
LAYER_PROJECTION_NORM = "model.per_layer_projection_norm.weight"


def _totals(step: Step, batch: ExpertBatch, use: str) -> Activations:
    output = step.work.buffer(use, batch.width)
    output.values[: step.rows] = 0
    step.kernels.add_totals(batch, step.rows, 1, output)
    return output


@dataclass(frozen=True)
class ParallelMixture(Mixture):
    """Routed experts beside the dense network, to whose output they add. The router has a norm of its own."""

    @property
    def prefix(self) -> str:
        return f"model.layers.{self.layer}"

    def _prefixes(self) -> list[str]:
        return [self.prefix]

    NORMS = "pre_feedforward_layernorm_2", "post_feedforward_layernorm_1", "post_feedforward_layernorm_2"

    def tensors(self) -> Iterator[TensorSpec]:
        router, width, count = f"{self.prefix}.router", self.width, self.routing.experts
        for name in self.NORMS:
            yield norm_tensor(f"{self.prefix}.{name}.weight", width)
        scale = Source(f"{router}.scale", (width,), edit=lambda row: row / np.float32(math.sqrt(width)))
        yield TensorSpec(f"{router}.norm.weight", 1, width, Role.EXACT, (scale,))
        yield TensorSpec.whole(f"{router}.proj.weight", Role.EXACT, count, width)
        yield TensorSpec.whole(f"{router}.per_expert_scale", Role.EXACT, count)
        for expert in range(count):
            for part in PROJECTIONS:
                yield from self.projection_tensors(expert, part)

    def load(self, weights: Weights) -> Run:
        norm, dense_norm, routed_norm = (weights.floats(f"{self.prefix}.{n}.weight") for n in self.NORMS)
        router_norm, choices, scales = (
            weights.floats(f"{self.prefix}.router.{name}")
            for name in ("norm.weight", "proj.weight", "per_expert_scale")
        )
        router = Router(choices, self.routing.choice, scales=scales)
        slot = self.routing.layers.index(self.layer)

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            kernels.normalize(work.stream, rows, router_norm, self.epsilon, work.normed)
            kernels.route(router, work.batch, rows)
            kernels.normalize(work.stream, rows, norm, self.epsilon, work.normed)
            step.experts.run(slot, work.batch, rows)
            dense, routed = work.buffer("output", self.width), _totals(step, work.batch, "routed")
            kernels.normalize_heads(dense, rows, 0, 1, dense_norm, self.epsilon)
            kernels.normalize_heads(routed, rows, 0, 1, routed_norm, self.epsilon)
            kernels.add(routed, rows, dense)

        return run


@dataclass(frozen=True)
class GemmaFeedForward:
    layer: int
    width: int
    epsilon: float
    inner: int
    norms_from_zero: bool = False
    mixture: ParallelMixture | None = None
    layer_input: SideInput | None = None  # which the stream gates, and which is then added to it
    scaled: bool = False  # the stream is multiplied by a weight at the end
    gelu: bool = True  # or else SiLU
    output_epsilon: float | None = None  # of the second norm, if it has its own

    def tensors(self) -> Iterator[TensorSpec]:
        prefix, width = f"model.layers.{self.layer}", self.width
        for side in ("pre", "post"):
            yield norm_tensor(f"{prefix}.{side}_feedforward_layernorm.weight", width, self.norms_from_zero)
        yield from network_tensors(f"{prefix}.mlp", width, self.inner)
        if self.layer_input:
            # They are small, and their errors reach the stream in every layer.
            size = self.layer_input.width
            yield from TensorSpec.linear(f"{prefix}.per_layer_input_gate", Role.VALUE, size, width)
            yield from TensorSpec.linear(f"{prefix}.per_layer_projection", Role.VALUE, width, size)
            yield norm_tensor(f"{prefix}.post_per_layer_input_norm.weight", width)
        if self.scaled:
            yield TensorSpec.whole(f"{prefix}.layer_scalar", Role.EXACT, 1)
        if self.mixture:
            yield from self.mixture.tensors()

    def load(self, weights: Weights) -> Run:
        prefix = f"model.layers.{self.layer}"
        before, after = (
            weights.floats(f"{prefix}.{s}_feedforward_layernorm.weight") for s in ("pre", "post")
        )
        network = load_network(weights, f"{prefix}.mlp", self.width, gelu=self.gelu)
        output_epsilon = self.epsilon if self.output_epsilon is None else self.output_epsilon
        add_experts = self.mixture.load(weights) if self.mixture else None
        scale = float(weights.floats(f"{prefix}.layer_scalar").values[0, 0]) if self.scaled else 1.0
        add_input = self._load_input(weights, self.layer_input, scale) if self.layer_input else None

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            kernels.normalize(work.stream, rows, before, self.epsilon, work.normed)
            kernels.run_experts(network, work.dense, rows)
            output = _totals(step, work.dense, "output")
            if add_experts:
                add_experts(step)
            add_normed(step, output, after, output_epsilon, 1 if add_input else scale)
            if add_input:
                add_input(step)

        return run

    def _load_input(self, weights: Weights, side: SideInput, scale: float) -> Run:
        prefix = f"model.layers.{self.layer}"
        gate, outward = (
            weights.matrices(f"{prefix}.per_layer_{n}.weight") for n in ("input_gate", "projection")
        )
        norm = weights.floats(f"{prefix}.post_per_layer_input_norm.weight")

        def run(step: Step) -> None:
            kernels, work, rows = step.kernels, step.work, step.rows
            gates, gated = work.buffer("gates", side.width), work.side(side)
            kernels.quantize(work.stream, rows)
            kernels.multiply(gate, work.stream, rows, gates)
            kernels.gate(Activation.GELU, gates, rows, gated)
            kernels.quantize(gated, rows)
            kernels.multiply(outward, gated, rows, output := work.buffer("output", self.width))
            add_normed(step, output, norm, self.epsilon, scale)

        return run


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbedForEachLayer(EmbedAndHead):
    """Also gives each layer an input: a second embedding of the token, plus a projection of the first."""

    inputs: Sequence[SideInput]
    layer_embeddings: Matrix
    projection: Matrices
    projection_norm: FloatRows

    def embed(self, step: Step, tokens: Sequence[int]) -> None:
        super().embed(step, tokens)
        kernels, work, rows, size = step.kernels, step.work, step.rows, self.projection_norm.columns
        embedded, projected = (work.buffer(use, size * len(self.inputs)) for use in ("embedded", "projected"))
        kernels.embed(self.layer_embeddings, tokens, math.sqrt(size), embedded)
        kernels.quantize(work.stream, rows)
        kernels.multiply(self.projection, work.stream, rows, projected, 1 / self.embedding_factor)
        kernels.normalize_heads(projected, rows, 0, len(self.inputs), self.projection_norm, self.epsilon)
        kernels.add(embedded, rows, projected, math.sqrt(0.5))
        for layer, side in enumerate(self.inputs):
            work.side(side).values[:rows, :size] = projected.values[:rows, layer * size : (layer + 1) * size]
