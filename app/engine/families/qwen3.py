"""Alibaba's Qwen3, dense or with experts: each head's queries and keys are normed."""

from typing import Any

from app.engine.families.config import Count, DecoderConfig, Mixer, PerToken, Positions, Some, Width, Windows
from app.engine.kernels.buffers import Choice
from app.engine.layers import Sublayer


class _Common(DecoderConfig, frozen=True, kw_only=True):
    attention_bias: bool = False
    use_sliding_window: bool = False
    sliding_window: Positions | None = 4096

    def slides(self, layer: int) -> bool:
        return self.use_sliding_window

    def mixer(self, layer: int) -> Mixer:
        window = self.sliding_window if self.slides(layer) else None
        return self.attention(layer, window, biases="qkvo" * self.attention_bias, norms="each head")


class DenseConfig(_Common, frozen=True, kw_only=True):
    DEFAULTS = {"head_dim": 128, "max_position_embeddings": 32768}

    max_window_layers: Some = 28
    layer_types: Windows = ()

    def slides(self, layer: int) -> bool:
        is_listed = self.layer_types and self.layer_types[layer] == "sliding_attention"
        return self.use_sliding_window and bool(
            is_listed if self.layer_types else layer >= self.max_window_layers
        )


class MixtureConfig(_Common, frozen=True, kw_only=True):
    DEFAULTS = {"max_position_embeddings": 32768}
    SPELLINGS = {"num_local_experts": "num_experts"}

    num_experts: Some = 128
    num_experts_per_tok: PerToken = 8
    moe_intermediate_size: Width = 768
    norm_topk_prob: bool = False
    decoder_sparse_step: Count = 1
    mlp_only_layers: tuple[Some, ...] = ()

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        options.pop("max_window_layers", None)  # only the dense model heeds it

    def routed_layers(self) -> list[int]:
        layers = range(self.decoder_sparse_step - 1, self.num_hidden_layers, self.decoder_sparse_step)
        return sorted(set(layers).difference(self.mlp_only_layers)) if self.num_experts else []

    def feed_forward(self, layer: int) -> Sublayer:
        if layer not in self.routed_layers():
            return super().feed_forward(layer)
        choice = Choice(normalized=self.norm_topk_prob)
        return self.mixture(layer, self.moe_intermediate_size, self.num_experts, choice=choice)
