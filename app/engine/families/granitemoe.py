"""IBM's Granite Mixture-of-Experts models: Llama's attention, routed experts and four multipliers."""

from app.engine.families.config import Count, DecoderConfig, Multiplier, PerToken
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import Mixture, MixtureNames, Routing
from app.engine.model import EmbedAndHead
from app.engine.tensors import Weights


class Config(DecoderConfig, frozen=True, kw_only=True):
    num_local_experts: Count = 8
    num_experts_per_tok: PerToken = 2
    embedding_multiplier: Multiplier = 1.0
    attention_multiplier: Multiplier = 1.0
    residual_multiplier: Multiplier = 1.0
    logits_scaling: Multiplier = 1.0

    # IBM spells the names in one way, and transformers 5 in another.
    NAMES = MixtureNames(
        blocks=("block_sparse_moe",),
        routers=("router", "router.layer"),
        fused=(
            ("input_linear.weight", "output_linear.weight"),
            ("experts.gate_up_proj", "experts.down_proj"),
        ),
    )

    def routing(self) -> Routing:
        return Routing(range(self.num_hidden_layers), self.num_local_experts, self.num_experts_per_tok)

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += factor * self_attn(input_layernorm(x))                    {q,k,v,o}_proj
        x += factor * block_sparse_moe(post_attention_layernorm(x))    router, {input,output}_linear
        """
        common, factor = (layer, self.hidden_size, self.rms_norm_eps), self.residual_multiplier
        return (
            Attention(*common, self.heads(scale=self.attention_multiplier), factor=factor),
            Mixture(*common, self.intermediate_size, self.routing(), self.NAMES, factor=factor),
        )

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        return super().ends(weights, self.embedding_multiplier, 1 / self.logits_scaling)
