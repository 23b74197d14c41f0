"""Alibaba's Qwen3, dense or with experts: each head's queries and keys are normed."""

from app.engine.families.config import Count, CountOrZero, DecoderConfig, PerToken, Positions, Width, Windows
from app.engine.kernels.buffers import Choice
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward, Mixture, Routing


class _Common(DecoderConfig, frozen=True, kw_only=True):
    STAGES_KEEP_ALL = True

    attention_bias: bool = False
    use_sliding_window: bool = False
    sliding_window: Positions | None = 4096

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        return super().implied_options() | dict.fromkeys(("use_qk_norm", "qk_norm"), (True,))

    def attention(self, layer: int, slides: bool) -> Attention:
        heads = self.heads(self.sliding_window if self.use_sliding_window and slides else None)
        biases = "qkvo" * self.attention_bias
        return Attention(layer, self.hidden_size, self.rms_norm_eps, heads, biases, norms="each head")


class DenseConfig(_Common, frozen=True, kw_only=True):
    DEFAULTS = {"head_dim": 128, "max_position_embeddings": 32768}

    max_window_layers: CountOrZero = 28
    layer_types: Windows = ()

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, {q,k}_norm, o_proj
        x += mlp(post_attention_layernorm(x))    {gate,up,down}_proj
        """
        types = self.layer_types
        slides = types[layer] == "sliding_attention" if types else layer >= self.max_window_layers
        feed_forward = FeedForward(layer, self.hidden_size, self.rms_norm_eps, self.intermediate_size)
        return self.attention(layer, slides), feed_forward


class MixtureConfig(_Common, frozen=True, kw_only=True):
    DEFAULTS = {"intermediate_size": 6144, "max_position_embeddings": 32768}
    SPELLINGS = {"num_local_experts": "num_experts"}

    num_experts: CountOrZero = 128
    num_experts_per_tok: PerToken = 8
    moe_intermediate_size: Width = 768
    norm_topk_prob: bool = False
    decoder_sparse_step: Count = 1
    mlp_only_layers: tuple[CountOrZero, ...] = ()

    def routing(self) -> Routing:
        sparse = range(self.decoder_sparse_step - 1, self.num_hidden_layers, self.decoder_sparse_step)
        layers = sorted(set(sparse).difference(self.mlp_only_layers)) if self.num_experts else []
        return Routing(
            layers, self.num_experts, self.num_experts_per_tok, Choice(normalized=self.norm_topk_prob)
        )

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       {q,k,v}_proj, {q,k}_norm, o_proj
        x += mlp(post_attention_layernorm(x))    gate, experts.E.{gate,up,down}_proj; or dense
        """
        common, attention = (layer, self.hidden_size, self.rms_norm_eps), self.attention(layer, slides=True)
        if layer not in (routing := self.routing()).layers:
            return attention, FeedForward(*common, self.intermediate_size)
        return attention, Mixture(*common, self.moe_intermediate_size, routing)
