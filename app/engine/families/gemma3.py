"""The text model of Google's Gemma 3: GELU, norms on both sides of each half, and windows in most layers."""

import math
from dataclasses import replace
from typing import Any, Literal

from app.engine.families.config import Count, DecoderConfig, Multiplier, Positions, Windows
from app.engine.families.options import not_implemented, read_rope
from app.engine.kernels.cache import Heads
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.gemma import GemmaFeedForward
from app.engine.model import EmbedAndHead
from app.engine.rope import Rope
from app.engine.tensors import Weights

SLIDING, FULL = "sliding_attention", "full_attention"
# The configs of the multimodal models leave out whatever is at its default.
COMMON_DEFAULTS = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
    "rope_theta": 1000000.0,
}


class Common(DecoderConfig, frozen=True, kw_only=True):
    """What Gemma 4 has too. `rope_parameters` is for the layers without a window."""

    SPELLINGS = {"hidden_activation": "hidden_act", "_sliding_window_pattern": "sliding_window_pattern"}

    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"  # type: ignore[assignment]
    attention_bias: bool = False
    sliding_window: Positions | None = 4096
    sliding_window_pattern: Count = 6  # without `layer_types`, each layer of this number has no window
    layer_types: Windows = ()
    sliding_rope: Rope = Rope()
    final_logit_softcapping: Multiplier | None = None

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        if (both_ways := options.pop("use_bidirectional_attention", None)) and both_ways != "vision":
            raise not_implemented("use_bidirectional_attention", both_ways)
        sliding = {"rope_theta": options.pop("rope_local_base_freq", 10000.0)}
        tables = options.get("rope_parameters")
        if isinstance(tables, dict) and tables.keys() & {SLIDING, FULL}:
            sliding["rope_parameters"], options["rope_parameters"] = tables.get(SLIDING), tables.get(FULL)
        read_rope(cls, sliding)
        options["sliding_rope"] = sliding["rope_parameters"]

    def slides(self, layer: int) -> bool:
        if self.layer_types:
            return self.layer_types[layer] == SLIDING
        return (layer + 1) % self.sliding_window_pattern > 0

    def sliding_heads(self, scale: float) -> Heads:
        rotary = int(self.head_dim * self.sliding_rope.partial_rotary_factor)
        return replace(self.heads(self.sliding_window, scale), rotary=rotary, rope=self.sliding_rope)

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        ends = super().ends(weights, math.sqrt(self.hidden_size))
        return replace(ends, logit_cap=self.final_logit_softcapping)


class Config(Common, frozen=True, kw_only=True):
    DEFAULTS = COMMON_DEFAULTS | {"vocab_size": 262208, "num_hidden_layers": 26}
    NORMS_FROM_ZERO = True

    query_pre_attn_scalar: Multiplier = 256.0

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += post_attention_layernorm(self_attn(input_layernorm(x)))          {q,k,v,o}_proj, {q,k}_norm
        x += post_feedforward_layernorm(mlp(pre_feedforward_layernorm(x)))    {gate,up,down}_proj
        """
        common, scale = (
            (layer, self.hidden_size, self.rms_norm_eps),
            1 / math.sqrt(self.query_pre_attn_scalar),
        )
        heads = self.sliding_heads(scale) if self.slides(layer) else self.heads(scale=scale)
        biases = "qkvo" * self.attention_bias
        return (
            Attention(*common, heads, biases, "each head", norms_from_zero=True, output_norm=True),
            GemmaFeedForward(*common, self.intermediate_size, norms_from_zero=True),
        )
