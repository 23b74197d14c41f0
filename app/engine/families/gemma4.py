"""The text model of Google's Gemma 4: dense, with routed experts, or with layer inputs and shared caches."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from app.engine.families.config import Count, CountOrZero, PerToken, Width
from app.engine.families.gemma3 import COMMON_DEFAULTS, FULL, Common
from app.engine.families.options import conflict, not_implemented
from app.engine.kernels.buffers import Expert
from app.engine.kernels.cache import MAX_HEAD_SIZE, Heads
from app.engine.layers import Mixer, Sublayer, norm_tensor
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import Routing
from app.engine.layers.gemma import (
    LAYER_EMBEDDINGS,
    LAYER_PROJECTION,
    LAYER_PROJECTION_NORM,
    EmbedForEachLayer,
    GemmaFeedForward,
    ParallelMixture,
)
from app.engine.model import EmbedAndHead
from app.engine.state import Shape, SideInput
from app.engine.tensors import Role, TensorSpec, Weights

_FULL_ROPE = {"rope_type": "proportional", "partial_rotary_factor": 0.25}
_OF_FULL_LAYERS = {"head_dim": "global_head_dim", "num_key_value_heads": "num_global_key_value_heads"}


class Config(Common, frozen=True, kw_only=True):
    DEFAULTS = COMMON_DEFAULTS | {"vocab_size": 262144, "num_hidden_layers": 30, "sliding_window": 512}
    SPELLINGS = Common.SPELLINGS | {
        "expert_intermediate_size": "moe_intermediate_size",
        "num_local_experts": "num_experts",
        "num_experts_per_tok": "top_k_experts",
    }

    # Of the layers without a window.
    global_head_dim: Annotated[int, msgspec.Meta(ge=2, le=MAX_HEAD_SIZE, multiple_of=2)] = 512
    num_global_key_value_heads: Count | None = None
    attention_k_eq_v: bool = False

    num_kv_shared_layers: CountOrZero = 0  # the last layers, which use the caches of earlier ones
    use_double_wide_mlp: bool = False  # in those
    hidden_size_per_layer_input: Annotated[int, msgspec.Meta(ge=0, le=1024)] = 256
    vocab_size_per_layer_input: Annotated[int, msgspec.Meta(ge=0, le=1 << 21)] = 262144
    enable_moe_block: bool = False
    num_experts: Count | None = None
    top_k_experts: PerToken | None = None
    moe_intermediate_size: Width | None = None

    def __post_init__(self) -> None:
        if self.hidden_size_per_layer_input and self.vocab_size_per_layer_input < self.vocab_size:
            raise conflict("vocab_size_per_layer_input", "vocab_size")
        if self.enable_moe_block and not (
            self.num_experts and self.top_k_experts and self.moe_intermediate_size
        ):
            raise conflict("enable_moe_block", "num_experts", "top_k_experts", "moe_intermediate_size")
        super().__post_init__()

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        if str(options.get("model_type")).startswith("gemma4_unified"):
            options.setdefault("hidden_size_per_layer_input", 0)
        options.setdefault("rope_parameters", {FULL: _FULL_ROPE})
        super().adapt(options)
        rope = options["rope_parameters"]
        if isinstance(rope, dict) and rope.get("rope_type") == "proportional":
            options["rope_parameters"] = rope = rope | {
                "rope_type": "linear" if "factor" in rope else "default"
            }
            rope["turning_share"] = rope.pop("partial_rotary_factor", 1.0)
        if "per_layer_config" in options:
            _read_per_layer_config(options)
        elif not options.get("attention_k_eq_v"):
            options.pop("num_global_key_value_heads", None)  # as in transformers

    def slides(self, layer: int) -> bool:
        return layer < self.num_hidden_layers - 1 and super().slides(layer)

    def routing(self) -> Routing:
        if not self.enable_moe_block:
            return Routing()
        return Routing(range(self.num_hidden_layers), self.num_experts or 0, self.top_k_experts or 0)

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += post_attention_layernorm(self_attn(input_layernorm(x)))          {q,k,v,o}_proj, {q,k}_norm
        x += post_feedforward_layernorm(mlp(pre_feedforward_layernorm(x)))    plus router and experts
        x += post_per_layer_input_norm(per_layer_projection(gelu(per_layer_input_gate(x)) * input))
        x *= layer_scalar
        """
        common, routing = (layer, self.hidden_size, self.rms_norm_eps), self.routing()
        is_wide = self.use_double_wide_mlp and layer >= self._first_borrower
        return self._attention(layer), GemmaFeedForward(
            *common,
            self.intermediate_size * (1 + is_wide),
            mixture=ParallelMixture(*common, self.moe_intermediate_size or 0, routing)
            if routing.layers
            else None,
            layer_input=self._layer_input(layer),
            scaled=True,
        )

    def _attention(self, layer: int) -> Attention:
        heads, owner = self._heads(layer), self._cache_owner(layer)
        users = range(self.num_hidden_layers - 1, self._first_borrower - 1, -1)
        last = next((user for user in users if self.slides(user) == self.slides(layer)), None)
        shares = None
        if last is not None and owner == self._cache_owner(last):
            width = heads.input_width - heads.key_offset
            shares = SideInput(f"keys and values of {owner}", width, range(owner + 1, last + 1))
        return Attention(
            layer,
            self.hidden_size,
            self.rms_norm_eps,
            heads,
            "qkvo" * self.attention_bias,
            "each head",
            output_norm=True,
            value_norm=True,
            keys_as_values=self.attention_k_eq_v and not self.slides(layer),
            shares=shares,
            borrows=None if owner == layer else owner,
        )

    def _heads(self, layer: int) -> Heads:
        if self.slides(layer):
            return self.sliding_heads(scale=1)
        size, shared = self.global_head_dim, self.num_global_key_value_heads or self.num_key_value_heads
        rotary = int(size * self.rope_parameters.partial_rotary_factor)
        return Heads(self.num_attention_heads, shared, size, 1, size, rotary)

    @property
    def _first_borrower(self) -> int:
        return self.num_hidden_layers - self.num_kv_shared_layers

    def _cache_owner(self, layer: int) -> int:
        """A layer without a cache uses that of the last layer of its type that has one."""
        for owner in range(min(layer, self._first_borrower - 1), -1, -1):
            if self.slides(owner) == self.slides(layer):
                return owner
        raise conflict("num_kv_shared_layers", "layer_types")

    def _layer_input(self, layer: int) -> SideInput | None:
        size = self.hidden_size_per_layer_input
        return SideInput(f"input of {layer}", size, range(layer + 1)) if size else None

    def _layer_inputs(self) -> list[SideInput]:
        return list(filter(None, map(self._layer_input, range(self.num_hidden_layers))))

    def shape(self) -> Shape:
        layers = range(self.num_hidden_layers)
        shared = dict.fromkeys(filter(None, (self._attention(layer).shares for layer in layers)))
        owners = tuple(map(self._cache_owner, layers))
        return replace(super().shape(), side_inputs=(*shared, *self._layer_inputs()), cache_owners=owners)

    def tensors(self) -> Iterator[TensorSpec]:
        if size := self.hidden_size_per_layer_input:
            width = size * self.num_hidden_layers
            yield TensorSpec.whole(LAYER_EMBEDDINGS, Role.EMBEDDING, self.vocab_size_per_layer_input, width)
            yield TensorSpec.whole(LAYER_PROJECTION, Role.VALUE, width, self.hidden_size)
            yield norm_tensor(LAYER_PROJECTION_NORM, size)
        yield from super().tensors()

    def unused_tensors(self) -> Iterator[TensorSpec]:
        """The first checkpoints have weights for keys and values in every layer."""
        for layer in range(self._first_borrower, self.num_hidden_layers):
            yield from replace(self._attention(layer), borrows=None).tensors()

    def ends(self, weights: Weights, embedding_factor: float = 1, logit_factor: float = 1) -> EmbedAndHead:
        ends = super().ends(weights)
        if not self.hidden_size_per_layer_input:
            return ends
        return EmbedForEachLayer(
            **vars(ends),
            inputs=self._layer_inputs(),
            layer_embeddings=weights.matrix(LAYER_EMBEDDINGS),
            projection=weights.matrices(LAYER_PROJECTION),
            projection_norm=weights.floats(LAYER_PROJECTION_NORM),
        )

    def expert(self, weights: Weights, gate: str, up: str, down: str) -> Expert:
        return Expert(weights.matrix(gate), weights.matrix(up), weights.matrix(down), gelu=True)


def _read_per_layer_config(options: dict[str, Any]) -> None:
    """Newer configs list the layers whose options differ. We run those in which it is the full layers."""
    given = msgspec.convert(options.pop("per_layer_config"), dict[str, dict[str, Any]])
    table = {int(layer): own for layer, own in given.items()}  # the numbers have leading zeros
    full = [layer for layer, kind in enumerate(options.get("layer_types", ())) if kind == FULL]
    own = table.get(full[0], {}) if full else {}
    if own.keys() - _OF_FULL_LAYERS.keys() or table not in ({}, dict.fromkeys(full, own)):
        raise not_implemented("per_layer_config", table)
    options |= {name: own.get(key, options[key]) for key, name in _OF_FULL_LAYERS.items()}
