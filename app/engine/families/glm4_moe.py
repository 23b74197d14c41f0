"""Z.ai's GLM-4.5 and its successors: DeepSeek's experts behind ordinary attention, half of it rotated."""

from app.engine.families.config import Mixer
from app.engine.families.deepseek_v3 import GroupedExperts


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

    def mixer(self, layer: int) -> Mixer:
        norms = "each head" if self.use_qk_norm else ""
        return self.attention(layer, biases="qkv" * self.attention_bias, norms=norms)
