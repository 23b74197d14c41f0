"""IBM's Granite Mixture-of-Experts models: Llama's attention, routed experts and four multipliers."""

from app.engine.families.config import Count, DecoderConfig, Mixer, Multiplier, PerToken
from app.engine.layers import Sublayer
from app.engine.model import EmbedAndHead
from app.engine.tensors import Weights


class Config(DecoderConfig, frozen=True, kw_only=True):
    num_local_experts: Count = 8
    num_experts_per_tok: PerToken = 2
    embedding_multiplier: Multiplier = 1.0
    attention_multiplier: Multiplier = 1.0
    residual_multiplier: Multiplier = 1.0
    logits_scaling: Multiplier = 1.0

    def routed_layers(self) -> range:
        return range(self.num_hidden_layers)

    def mixer(self, layer: int) -> Mixer:
        return self.attention(layer, scale=self.attention_multiplier, factor=self.residual_multiplier)

    def feed_forward(self, layer: int) -> Sublayer:
        """IBM spells the names in one way, and transformers 5 in another."""
        return self.mixture(
            layer,
            self.intermediate_size,
            self.num_local_experts,
            blocks=("block_sparse_moe",),
            routers=("router", "router.layer"),
            fused=(
                ("input_linear.weight", "output_linear.weight"),
                ("experts.gate_up_proj", "experts.down_proj"),
            ),
            factor=self.residual_multiplier,
        )

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        return super().ends(weights, self.embedding_multiplier, 1 / self.logits_scaling)
