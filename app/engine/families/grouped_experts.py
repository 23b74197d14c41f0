"""DeepSeek's feed-forward half, which GLM shares: experts chosen by group, beside shared ones."""

from typing import Literal

from app.engine.families.config import Count, CountOrZero, DecoderConfig, Multiplier, PerToken, Width
from app.engine.kernels.buffers import Choice
from app.engine.layers import Sublayer
from app.engine.layers.feed_forward import FeedForward, Mixture, MixtureNames, Routing


class GroupedExperts(DecoderConfig, frozen=True, kw_only=True):
    SPELLINGS = {"num_local_experts": "n_routed_experts"}
    IF_NULL = {"n_shared_experts": 0, "n_group": 1, "topk_group": 1}

    moe_intermediate_size: Width = 2048
    n_routed_experts: Count = 256
    n_shared_experts: CountOrZero = 1
    num_experts_per_tok: PerToken = 8
    n_group: Count = 8
    topk_group: Count = 4
    routed_scaling_factor: Multiplier = 2.5
    norm_topk_prob: bool = True
    first_k_dense_replace: CountOrZero = 3
    attention_bias: bool = False
    scoring_func: Literal["sigmoid"] = "sigmoid"
    topk_method: Literal["noaux_tc"] = "noaux_tc"
    moe_layer_freq: Literal[1] = 1

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        shared = self.moe_intermediate_size * self.n_shared_experts
        return super().implied_options() | {"shared_expert_intermediate_size": (shared,)}

    NAMES = MixtureNames(shared="shared_experts")

    def routing(self) -> Routing:
        choice = Choice(
            sigmoid=True,
            normalized=self.norm_topk_prob,
            groups=self.n_group,
            kept_groups=self.topk_group,
            factor=self.routed_scaling_factor,
        )
        layers = range(self.first_k_dense_replace, self.num_hidden_layers)
        return Routing(layers, self.n_routed_experts, self.num_experts_per_tok, choice)

    def feed_forward(self, layer: int) -> Sublayer:
        common, inner = (layer, self.hidden_size, self.rms_norm_eps), self.moe_intermediate_size
        if layer < self.first_k_dense_replace:
            return FeedForward(*common, self.intermediate_size)
        return Mixture(*common, inner, self.routing(), self.NAMES, shared_inner=inner * self.n_shared_experts)
