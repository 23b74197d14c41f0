"""Z.ai's GLM-4.5 and its successors: DeepSeek's experts behind ordinary attention, half of it rotated."""

from app.engine.families.grouped_experts import GroupedExperts
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention


class Config(GroupedExperts, frozen=True, kw_only=True):
    DEFAULTS = {
        "rms_norm_eps": 1e-5,
        "max_position_embeddings": 131072,
        "partial_rotary_factor": 0.5,
        "moe_intermediate_size": 1408,
        "n_routed_experts": 128,
        "routed_scaling_factor": 1.0,
        "n_group": 1,
        "topk_group": 1,
        "first_k_dense_replace": 1,
    }

    use_qk_norm: bool = False

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, perhaps {q,k}_norm, o_proj
        x += mlp(post_attention_layernorm(x))    gate, experts.E, shared_experts; dense in the first layers
        """
        common, biases = (layer, self.hidden_size, self.rms_norm_eps), "qkv" * self.attention_bias
        attention = Attention(*common, self.heads(), biases, norms="each head" if self.use_qk_norm else "")
        return attention, self.feed_forward(layer)
