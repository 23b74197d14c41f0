"""Mistral's Mixtral: a few large experts, and perhaps a sliding window."""

from app.engine.families.config import Count, DecoderConfig, PerToken, Positions
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import Mixture, MixtureNames, Routing


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"rms_norm_eps": 1e-5, "rope_theta": 1e6, "max_position_embeddings": 131072}
    SPELLINGS = {"num_experts": "num_local_experts"}
    STAGES_KEEP_ALL = True

    num_local_experts: Count = 8
    num_experts_per_tok: PerToken = 2
    sliding_window: Positions | None = None

    # Mistral's spelling comes first, then that of transformers 5.
    NAMES = MixtureNames(blocks=("block_sparse_moe", "mlp"), apart=("w1", "w3", "w2"))

    def routing(self) -> Routing:
        return Routing(range(self.num_hidden_layers), self.num_local_experts, self.num_experts_per_tok)

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))                    {q,k,v,o}_proj
        x += block_sparse_moe(post_attention_layernorm(x))    gate, experts.E.{w1,w3,w2}
        """
        common = layer, self.hidden_size, self.rms_norm_eps
        return (
            Attention(*common, self.heads(self.sliding_window)),
            Mixture(*common, self.intermediate_size, self.routing(), self.NAMES),
        )
