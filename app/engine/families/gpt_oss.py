"""OpenAI's gpt-oss: attention sinks, a sliding window in every other layer, and biases everywhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.families.config import Count, DecoderConfig, Multiplier, PerToken, Positions, Windows
from app.engine.kernels.buffers import Expert
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import PROJECTIONS, Mixture, MixtureNames, Routing
from app.engine.tensors import Role, Source, TensorSpec, Weights

_YARN = {"rope_type": "yarn", "factor": 32.0, "truncate": False, "original_max_position_embeddings": 4096}


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {
        "head_dim": 64,
        "rms_norm_eps": 1e-5,
        "rope_theta": 150000.0,
        "max_position_embeddings": 131072,
    }
    SPELLINGS = {"num_experts": "num_local_experts"}
    STAGES_KEEP_ALL = True

    num_local_experts: Count = 128
    num_experts_per_tok: PerToken = 4
    sliding_window: Positions | None = 128
    layer_types: Windows = ()
    attention_bias: bool = True
    swiglu_limit: Multiplier = 7.0
    swiglu_alpha: Multiplier = 1.702

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        options.setdefault("num_experts_per_tok", options.pop("experts_per_token", 4))
        options.pop("initial_context_length", None)  # the RoPE settings say it too
        if "rope_scaling" not in options:
            options.setdefault("rope_parameters", _YARN)

    NAMES = MixtureNames(routers=("router",))

    def routing(self) -> Routing:
        return Routing(range(self.num_hidden_layers), self.num_local_experts, self.num_experts_per_tok)

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, sinks, o_proj
        x += mlp(post_attention_layernorm(x))    router, experts.{gate_up,down}_proj
        """
        common = layer, self.hidden_size, self.rms_norm_eps
        slides = self.layer_types[layer] == "sliding_attention" if self.layer_types else layer % 2 == 0
        heads = self.heads(self.sliding_window if slides else None)
        return (
            Attention(*common, heads, "qkvo" * self.attention_bias, sinks=True),
            InterleavedMixture(*common, self.intermediate_size, self.routing(), self.NAMES, router_bias=True),
        )

    def expert(self, weights: Weights, gate: str, up: str, down: str) -> Expert:
        matrices = weights.matrix(gate), weights.matrix(up), weights.matrix(down)
        return Expert(*matrices, self.swiglu_limit, self.swiglu_alpha)


@dataclass(frozen=True)
class InterleavedMixture(Mixture):
    """Gate and up rows alternate. In MXFP4 the matrices are stored as usual, and as floats transposed."""

    def projection_tensors(self, expert: int, part: str) -> Iterator[TensorSpec]:
        count, number = self.routing.experts, self.expert_number(expert)
        is_down, name, role = part == "down", f"{self.prefix}.experts.{expert}.{part}", PROJECTIONS[part]
        rows, columns = (self.width, self.inner) if is_down else (self.inner, self.width)
        stem = f"{self.prefix}.experts.{'down_proj' if is_down else 'gate_up_proj'}"
        stored, own = (rows, slice(None)) if is_down else (2 * rows, slice(int(part == "up"), None, 2))
        blocks = Source(
            f"{stem}_blocks", (count, stored, columns), expert * stored, lambda: np.arange(stored)[own]
        )
        floats = Source(
            stem, (count, columns, stored), expert * columns, edit=lambda slab: slab.T[own], slab=columns
        )
        yield TensorSpec(name, rows, columns, role, (blocks, floats), number)
        bias = Source(f"{stem}_bias", (count, stored), expert, edit=lambda row: row[:, own])
        yield TensorSpec(f"{name}.bias", 1, rows, Role.EXACT, (bias,), number)
