"""Gemma's options from GGUF's metadata, in which windowed layers have keys of their own."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.engine.families.gemma3 import FULL, SLIDING
from app.engine.families.options import not_implemented

# Gemma 3's sizes are known by their numbers of layers.
_1B, _4B, _12B, _27B = 26, 34, 48, 62
_NEVER_TURNS = 1e20  # a pair whose frequency is divided by more


def take_gemma_options(
    family: str, given: dict[str, Any], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    """Takes Gemma's own keys out of `given`, and leaves one value in those that have one for each layer."""
    layers = min(given["block_count"], 1024)
    pattern = given.pop("attention.sliding_window_pattern", 6)  # a list, or a period
    if not isinstance(pattern, list):
        pattern = [(layer + 1) % pattern for layer in range(layers)]
    slides = [bool(so) and "attention.sliding_window" in given for so in pattern]
    if family == "gemma3" and layers == _1B and "rope.local.freq_base" in given:
        given.pop("final_logit_softcapping", None)  # Ollama's file has a false one, which Ollama ignores
    if "rope.global.freq_base" in given:  # Ollama's first spelling
        given["rope.freq_base"] = given.pop("rope.global.freq_base")
    options = {
        "layer_types": [SLIDING if so else FULL for so in slides],
        "rope_local_base_freq": given.pop("rope.freq_base_swa", given.pop("rope.local.freq_base", 10000.0)),
        "final_logit_softcapping": given.pop("final_logit_softcapping", None),
    }
    return options | (_gemma3(given, layers) if family == "gemma3" else _gemma4(given, slides, shapes))


def _gemma3(given: dict[str, Any], layers: int) -> dict[str, Any]:
    """No file states the scale of queries, and Ollama's lack RoPE's scaling."""
    size = given.setdefault("attention.key_length", 256)
    if (
        layers in (_4B, _12B, _27B)
        and "attention.sliding_window" in given
        and "rope.scaling.type" not in given
    ):
        given.setdefault("rope.scaling.factor", 8.0)
    by_width = given["embedding_length"] / given["attention.head_count"]
    return {"query_pre_attn_scalar": by_width if layers == _27B else size}


def _gemma4(given: dict[str, Any], slides: list[bool], shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    options: dict[str, Any] = {"global_head_dim": given["attention.key_length"]}
    for key in ("attention.value_length", "rope.dimension_count"):
        if (size := given.pop(key, options["global_head_dim"])) != options["global_head_dim"]:
            raise not_implemented(key, size)
    size = given["attention.key_length"] = given.pop("attention.key_length_swa")
    for key in ("attention.value_length_swa", "rope.dimension_count_swa"):
        if (stated := given.pop(key, size)) != size:
            raise not_implemented(key, stated)
    # A layer that is not as these imply has tensors of other shapes, and is refused for that.
    if isinstance(counts := given.get("attention.head_count_kv"), list):
        by_type = dict(zip(slides, counts, strict=False))
        given["attention.head_count_kv"] = by_type.get(True, counts[0])
        options["num_global_key_value_heads"] = by_type.get(False)
    if isinstance(widths := given.get("feed_forward_length"), list):
        given["feed_forward_length"], options["use_double_wide_mlp"] = widths[0], widths[-1] != widths[0]
    full = next((layer for layer, so in enumerate(slides) if not so), 0)
    return options | {
        "attention_k_eq_v": f"blk.{full}.attn_v.weight" not in shapes,
        "num_kv_shared_layers": given.pop("attention.shared_kv_layers", 0),
        "hidden_size_per_layer_input": given.pop("embedding_length_per_layer_input", 0),
        "vocab_size_per_layer_input": shapes.get("per_layer_token_embd.weight", shapes["token_embd.weight"])[
            0
        ],
        "enable_moe_block": "expert_count" in given,
    }


def read_proportional_rope(rope: dict[str, Any]) -> None:
    """The converters stop the slow pairs from turning, by a huge divisor."""
    divisors = rope.get("divisors", ())
    turning = sum(divisor < _NEVER_TURNS for divisor in divisors)
    if turning < len(divisors):
        rope["divisors"], rope["turning_share"] = divisors[:turning], (turning + 0.5) / len(divisors)
