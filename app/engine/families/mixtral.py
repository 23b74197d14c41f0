"""Mistral's Mixtral: a few large experts, and perhaps a sliding window."""

from app.engine.families.config import Count, DecoderConfig, Mixer, PerToken, Positions
from app.engine.layers import Sublayer


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"rms_norm_eps": 1e-5, "rope_theta": 1e6, "max_position_embeddings": 131072}
    SPELLINGS = {"num_experts": "num_local_experts"}

    num_local_experts: Count = 8
    num_experts_per_tok: PerToken = 2
    sliding_window: Positions | None = None

    def routed_layers(self) -> range:
        return range(self.num_hidden_layers)

    def mixer(self, layer: int) -> Mixer:
        return self.attention(layer, self.sliding_window)

    def feed_forward(self, layer: int) -> Sublayer:
        spellings = {"blocks": ("block_sparse_moe", "mlp"), "apart": ("w1", "w3", "w2")}
        return self.mixture(layer, self.intermediate_size, self.num_local_experts, **spellings)
