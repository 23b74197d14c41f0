"""IBM's Granite Mixture-of-Experts models: Llama's attention, routed experts and four multipliers."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Annotated

import msgspec

from app.engine.families.config import Count, DecoderConfig, Multiplier
from app.engine.families.parts import Attention, Vocabulary
from app.engine.kernels.buffers import Activations
from app.engine.state import Shape, Step
from app.engine.tensors import Role, Source, TensorSpec, Weights


def _router_name(layer: int) -> str:
    return f"model.layers.{layer}.block_sparse_moe.router.weight"


class Config(DecoderConfig, frozen=True, kw_only=True):
    num_local_experts: Count = 8
    num_experts_per_tok: Annotated[int, msgspec.Meta(ge=1, le=64)] = 2
    embedding_multiplier: Multiplier = 1.0
    attention_multiplier: Multiplier = 1.0
    residual_multiplier: Multiplier = 1.0
    logits_scaling: Multiplier = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_experts_per_tok > self.num_local_experts:
            raise ValueError("num_experts_per_tok is above num_local_experts")

    def shape(self) -> Shape:
        plain = super().shape()
        return dataclasses.replace(
            plain,
            heads=dataclasses.replace(plain.heads, scale=self.attention_multiplier),
            experts=self.num_local_experts,
            experts_per_row=self.num_experts_per_tok,
        )

    def tensors(self) -> Iterator[TensorSpec]:
        yield from Vocabulary.tensors(self)
        for layer in range(self.num_hidden_layers):
            yield from Attention.tensors(self, layer)
            yield from self._mixture_tensors(layer)

    def _mixture_tensors(self, layer: int) -> Iterator[TensorSpec]:
        """A checkpoint fuses all of a layer's experts, each with its gate rows before its up rows.

        The first spelling of each name is IBM's, and the second that of transformers 5.
        """
        count, width, inner = self.num_local_experts, self.hidden_size, self.intermediate_size
        prefix = f"model.layers.{layer}.block_sparse_moe"
        router = Source((f"{prefix}.router.layer.weight", _router_name(layer)), (count, width))
        yield TensorSpec(_router_name(layer), count, width, Role.EXACT, router)
        inward = (
            (f"{prefix}.input_linear.weight", f"{prefix}.experts.gate_up_proj"),
            (count, 2 * inner, width),
        )
        outward = (f"{prefix}.output_linear.weight", f"{prefix}.experts.down_proj"), (count, width, inner)
        for expert in range(count):
            name, number = f"{prefix}.experts.{expert}", layer * count + expert
            gate, up = Source(*inward, 2 * expert * inner), Source(*inward, (2 * expert + 1) * inner)
            yield TensorSpec(f"{name}.gate", inner, width, Role.GATE, gate, number)
            yield TensorSpec(f"{name}.up", inner, width, Role.UP, up, number)
            yield TensorSpec(
                f"{name}.down", width, inner, Role.DOWN, Source(*outward, expert * width), number
            )

    def model(self, weights: Weights) -> "GraniteMoe":
        return GraniteMoe(self, weights)


class GraniteMoe:
    def __init__(self, config: Config, weights: Weights) -> None:
        self._config = config
        self._vocabulary = Vocabulary(config, weights)
        self._layers = [
            (Attention(config, weights, layer), weights.floats(_router_name(layer)))
            for layer in range(config.num_hidden_layers)
        ]

    def forward(self, step: Step, tokens: Sequence[int], logits: Activations) -> None:
        kernels, state, config = step.kernels, step.state, self._config
        self._vocabulary.embed(step, tokens, config.embedding_multiplier)
        for layer, (attention, router) in enumerate(self._layers):
            attention.run(step, config.residual_multiplier)
            kernels.route(router, state.batch, step.rows)
            step.experts.run(layer, state.batch, step.rows)
            kernels.add_totals(state.batch, step.rows, config.residual_multiplier, state.stream)
        self._vocabulary.predict(step, logits, 1 / config.logits_scaling)
