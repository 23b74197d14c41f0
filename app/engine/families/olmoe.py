"""Ai2's OLMoE: queries and keys are normed across all heads, and may be clipped."""

from app.engine.families.config import Count, DecoderConfig, Mixer, Multiplier, PerToken
from app.engine.kernels.buffers import Choice
from app.engine.layers import Sublayer


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"rms_norm_eps": 1e-5, "max_position_embeddings": 4096}
    SPELLINGS = {"num_local_experts": "num_experts"}

    num_experts: Count = 64
    num_experts_per_tok: PerToken = 8
    norm_topk_prob: bool = False
    attention_bias: bool = False
    clip_qkv: Multiplier | None = None

    def routed_layers(self) -> range:
        return range(self.num_hidden_layers)

    def mixer(self, layer: int) -> Mixer:
        return self.attention(
            layer, biases="qkvo" * self.attention_bias, norms="all heads", clip=self.clip_qkv
        )

    def feed_forward(self, layer: int) -> Sublayer:
        choice = Choice(normalized=self.norm_topk_prob)
        return self.mixture(layer, self.intermediate_size, self.num_experts, choice=choice)
