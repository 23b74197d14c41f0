"""Llama and the dense models that share its layout, such as SmolLM2 and the ternary Falcons."""

from app.engine.families.config import DecoderConfig
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward


class Config(DecoderConfig, frozen=True, kw_only=True):
    """It has the common options alone."""

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v,o}_proj
        x += mlp(post_attention_layernorm(x))    {gate,up,down}_proj
        """
        common = layer, self.hidden_size, self.rms_norm_eps
        return Attention(*common, self.heads()), FeedForward(*common, self.intermediate_size)
