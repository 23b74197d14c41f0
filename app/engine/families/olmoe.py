"""Ai2's OLMoE: queries and keys are normed across all heads, and may be clipped."""

from app.engine.families.config import Count, DecoderConfig, Multiplier, PerToken
from app.engine.kernels.buffers import Choice
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import Mixture, Routing


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"rms_norm_eps": 1e-5, "max_position_embeddings": 4096}
    SPELLINGS = {"num_local_experts": "num_experts"}

    num_experts: Count = 64
    num_experts_per_tok: PerToken = 8
    norm_topk_prob: bool = False
    attention_bias: bool = False
    clip_qkv: Multiplier | None = None

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        return super().implied_options() | {"use_qk_norm": (True,)}

    def routing(self) -> Routing:
        choice = Choice(normalized=self.norm_topk_prob)
        return Routing(range(self.num_hidden_layers), self.num_experts, self.num_experts_per_tok, choice)

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, {q,k}_norm, o_proj
        x += mlp(post_attention_layernorm(x))    gate, experts.E.{gate,up,down}_proj
        """
        common, biases = (layer, self.hidden_size, self.rms_norm_eps), "qkvo" * self.attention_bias
        return (
            Attention(*common, self.heads(), biases, norms="all heads", clip=self.clip_qkv),
            Mixture(*common, self.intermediate_size, self.routing()),
        )
