"""The text model of Meta's Muse Glimmer: gated attention, norms on both sides, and layers without RoPE."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec

from app.engine.families.config import DecoderConfig, Multiplier, Positions, Windows
from app.engine.families.options import conflict, merge_rope, not_implemented
from app.engine.kernels.buffers import FloatRows
from app.engine.layers import Mixer, Sublayer, unit_weights
from app.engine.layers.attention import Attention
from app.engine.layers.gemma import GemmaFeedForward
from app.engine.model import EmbedAndHead
from app.engine.rope import Rope
from app.engine.state import Step
from app.engine.tensors import Weights

_NO_ROTATION = Rope(turning_share=0)


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {
        "num_key_value_heads": 2,
        "head_dim": 128,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
    }
    SPELLINGS = {"hidden_activation": "hidden_act"}

    attention_bias: bool = False
    sliding_window: Positions | None = 2048
    # Without these two, every fourth layer from the last has neither a window nor RoPE.
    layer_types: Windows = ()
    rotated_layers: tuple[bool, ...] = ()
    qk_scale_factor: Multiplier = 3.87
    qk_norm_weights: bool = False  # GGUF has that factor in the weights of these norms
    post_norm_eps: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1e-8
    output_multiplier: Multiplier = 0.19611613513818404
    final_logit_softcapping: Multiplier | None = 20.0

    def __post_init__(self) -> None:
        if len(self.rotated_layers) not in (0, self.num_hidden_layers):
            raise conflict("layer_rope_theta", "num_hidden_layers")
        super().__post_init__()

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        if thetas := options.pop("layer_rope_theta", None):
            if set(thetas) - {0, merge_rope(options).get("rope_theta", 10000)}:
                raise not_implemented("layer_rope_theta", thetas)
            options["rotated_layers"] = list(map(bool, thetas))

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += post_attention_layernorm(self_attn(input_layernorm(x)))          {q,k,v,gate,o}_proj
        x += post_feedforward_layernorm(mlp(pre_feedforward_layernorm(x)))    {gate,up,down}_proj
        """
        is_local = (self.num_hidden_layers - 1 - layer) % 4 > 0
        slides = self.layer_types[layer] == "sliding_attention" if self.layer_types else is_local
        rotates = self.rotated_layers[layer] if self.rotated_layers else is_local
        scale = self.qk_scale_factor / math.sqrt(self.head_dim)
        heads = self.heads(self.sliding_window if slides else None, scale)
        common = layer, self.hidden_size, self.rms_norm_eps
        attention = Attention(
            *common,
            heads if rotates else replace(heads, rope=_NO_ROTATION),
            "qkvo" * self.attention_bias,
            "each head",
            norms_from_zero=True,
            weighted_norms=self.qk_norm_weights,
            gate_apart=True,
            output_norm=True,
            output_epsilon=self.post_norm_eps,
        )
        return attention, GemmaFeedForward(
            *common,
            self.intermediate_size,
            norms_from_zero=True,
            gelu=False,
            output_epsilon=self.post_norm_eps,
        )

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        ends = replace(
            super().ends(weights, 1, self.output_multiplier), logit_cap=self.final_logit_softcapping
        )
        return _NormedEmbeddings(**vars(ends), ones=unit_weights(self.hidden_size))


@dataclass(frozen=True, eq=False, kw_only=True)
class _NormedEmbeddings(EmbedAndHead):
    ones: FloatRows

    def embed(self, step: Step, tokens: Sequence[int]) -> None:
        super().embed(step, tokens)
        step.kernels.normalize_heads(step.work.stream, step.rows, 0, 1, self.ones, self.epsilon)
