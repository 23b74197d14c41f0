"""Microsoft's Phi-3, 3.5 and 4: Llama's layers, stored in fused tensors, and perhaps with LongRoPE."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from app.engine.families.config import DecoderConfig, Positions
from app.engine.families.options import conflict, merge_rope
from app.engine.layers import Mixer, Sublayer
from app.engine.layers.attention import Attention
from app.engine.layers.feed_forward import FeedForward
from app.engine.rope import ln
from app.engine.tensors import Source, TensorSpec


class Config(DecoderConfig, frozen=True, kw_only=True):
    DEFAULTS = {"max_position_embeddings": 4096, "rms_norm_eps": 1e-5}
    ROPE_TYPES = ("default", "longrope")

    sliding_window: Positions | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        rope = self.rope_parameters
        if rope.rope_type == "longrope" and 2 * len(rope.divisors) != self.heads().rotary:
            raise conflict("long_factor", "short_factor", "partial_rotary_factor")

    @classmethod
    def adapt(cls, options: dict[str, Any]) -> None:
        context, rope = options["max_position_embeddings"], merge_rope(options)
        if (options.get("sliding_window") or 0) >= context:
            options["sliding_window"] = None
        if rope.get("rope_type", rope.get("type")) in ("longrope", "su", "yarn"):  # it had all three names
            _choose_factors(rope, context)

    def implied_options(self) -> dict[str, tuple[object, ...]]:
        return super().implied_options() | {"full_attn_mod": (1,)}

    def sublayers(self, layer: int) -> tuple[Mixer, Sublayer]:
        """
        x += self_attn(input_layernorm(x))       qkv_proj, o_proj
        x += mlp(post_attention_layernorm(x))    gate_up_proj, down_proj
        """
        common, heads = (layer, self.hidden_size, self.rms_norm_eps), self.heads(self.sliding_window)
        return Attention(*common, heads), FeedForward(*common, self.intermediate_size)

    def tensors(self) -> Iterator[TensorSpec]:
        queries, keys = self.num_attention_heads * self.head_dim, self.num_key_value_heads * self.head_dim
        qkv, gate_up = ("qkv_proj", queries + 2 * keys), ("gate_up_proj", 2 * self.intermediate_size)
        # For each projection: the fused tensor's name and rows, and its own first row there.
        places = {
            "q_proj": (*qkv, 0),
            "k_proj": (*qkv, queries),
            "v_proj": (*qkv, queries + keys),
            "gate_proj": (*gate_up, 0),
            "up_proj": (*gate_up, self.intermediate_size),
        }
        for spec in super().tensors():
            if (part := spec.name.split(".")[-2]) in places:
                fused, rows, first = places[part]
                source = Source(spec.name.replace(part, fused), (rows, spec.columns), first)
                yield replace(spec, sources=(source,))
            else:
                yield spec


def _choose_factors(rope: dict[str, Any], context: int) -> None:
    """LongRoPE has divisors for short texts and for long ones. The model's context chooses, as in llama.cpp.

    transformers goes by the length of the text, so that a position's logits depend on what follows it.
    """
    original = rope.setdefault("original_max_position_embeddings", 4096)
    short, long = rope.pop("short_factor", ()), rope.pop("long_factor", ())
    stretch = rope.pop("factor", context / original)
    rope["rope_type"], rope["divisors"] = "longrope", long if context > original else short
    rope.setdefault("attention_factor", math.sqrt(1 + ln(stretch) / ln(original)) if stretch > 1 else 1.0)
