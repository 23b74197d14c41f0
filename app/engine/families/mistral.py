"""Mistral's dense models: Llama's layers with a sliding window, and in Ministral 3 with growing queries."""

from typing import Annotated, Any

import msgspec

from app.engine.families.config import DecoderConfig, Positions, Windows
from app.engine.families.options import merge_rope
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward
from app.engine.layers.query_scaling import QueryScaling


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096}

    sliding_window: Positions | None = None
    layer_types: Windows = ()

    def query_scaling(self) -> QueryScaling | None:
        return None

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v,o}_proj
        x += mlp(post_attention_layernorm(x))    {gate,up,down}_proj
        """
        common = layer, self.hidden_size, self.rms_norm_eps
        slides = not self.layer_types or self.layer_types[layer] == "sliding_attention"
        heads = self.heads(self.sliding_window if slides else None)
        attention = Attention(*common, heads, query_scaling=self.query_scaling())
        return attention, FeedForward(*common, self.intermediate_size)


class Ministral3Config(Config, frozen=True, kw_only=True):
    DEFAULTS = {
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 262144,
        "rms_norm_eps": 1e-5,
    }

    llama_4_scaling_beta: Annotated[float, msgspec.Meta(ge=0, le=100)]

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        rope = merge_rope(options)
        rope.pop("max_position_embeddings", None)  # transformers repeats it there
        if "llama_4_scaling_beta" in rope:
            options["llama_4_scaling_beta"] = rope.pop("llama_4_scaling_beta")

    def query_scaling(self) -> QueryScaling:
        period = max(int(self.rope_parameters.original_max_position_embeddings), 1)
        return QueryScaling(self.llama_4_scaling_beta, period)
