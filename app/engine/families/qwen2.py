"""Alibaba's Qwen1.5, 2 and 2.5, and their descendants such as QwQ: queries, keys and values have biases."""

from app.engine.families.config import CountOrZero, DecoderConfig, Positions, Windows
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"max_position_embeddings": 32768}

    use_sliding_window: bool = False
    sliding_window: Positions | None = 4096
    max_window_layers: CountOrZero = 28
    layer_types: Windows = ()

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        # The first GGUF files of Qwen1.5 claim a parallel residual, which the model never had.
        always = "attention_bias", "qkv_bias", "use_qkv_bias", "use_parallel_residual"
        return super().implied_options() | dict.fromkeys(always, (True,))

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj with biases, o_proj
        x += mlp(post_attention_layernorm(x))    {gate,up,down}_proj
        """
        common, types = (layer, self.hidden_size, self.rms_norm_eps), self.layer_types
        slides = types[layer] == "sliding_attention" if types else layer >= self.max_window_layers
        heads = self.heads(self.sliding_window if self.use_sliding_window and slides else None)
        return Attention(*common, heads, biases="qkv"), FeedForward(*common, self.intermediate_size)
