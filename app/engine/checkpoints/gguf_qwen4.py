"""What a GGUF file of `qwen4exp` has beyond those of Qwen3.5: its options, and its tensors' names."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from app.engine.families.options import not_implemented
from app.engine.families.qwen4_exp import Config
from app.engine.tensors import Role, Source, TensorSpec

_TABLE = "per_layer_token_embd.weight"
_TABLE_PARTS = 128  # as in the published checkpoint
_OPTIONS = {
    "hyper_connection.count": "hc_count",
    "hyper_connection.low_rank": "hc_lowrank",
    "attention.indexer.head_count": "indexer_n_heads",
    "attention.indexer.key_length": "indexer_head_dim",
    "attention.indexer.top_k": "indexer_budget",
    "ple.conv_kernel": "ple_conv_kernel_size",
}
_CONNECTIONS = {
    "attn_hyper_connection": "hc_attn",
    "mlp_hyper_connection": "hc_ffn",
    "hyper_connection_mixer": "output_hc",
}
_OF_CONNECTION = {
    "hc_norm": "norm",
    "input_mix_weight_down": "down",
    "input_mix_weight_up": "up",
    "block_inject_weight": "inject",
}
# By the two words before `weight` in a pack's name.
_NAMES = {
    **{f"{a}.{b}": f"{_CONNECTIONS[a]}_{_OF_CONNECTION[b]}" for a in _CONNECTIONS for b in _OF_CONNECTION},
    **{f"ple.norm_{part}": f"ple_norm_{part}" for part in ("key", "query", "conv")},
    **{f"ple.{part}_proj": f"ple_{part}" for part in ("key", "value")},
    **{f"indexer.{initial}_proj": f"indexer.{initial}_proj" for initial in "qk"},
    **{f"indexer.{initial}_layernorm": f"indexer.{initial}_norm" for initial in "qk"},
}


def take_qwen4_options(given: dict[str, Any], shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    options = {name: given.pop(key) for key, name in _OPTIONS.items() if key in given}
    ratios = given.pop("attention.compress_ratios")
    if len(used := set(ratios if isinstance(ratios, list) else [ratios]) - {0}) != 1:
        raise not_implemented("attention.compress_ratios", ratios)
    options |= {"indexer_compress_ratio": used.pop(), "output_gate_type": "sigmoid"}
    if not (layers := given.pop("ple.layers", None)):
        return options
    if len(layers) > 1:
        raise not_implemented("ple.layers", layers)
    multipliers, sizes = given.pop("ple.layer_multipliers"), given.pop("ple.head_vocab_sizes")
    implied = {
        "ple.ngram_size": len(multipliers),
        "ple.heads_per_ngram": len(sizes) / (len(multipliers) - 1),
        "ple.head_offsets": list(itertools.accumulate(sizes[:-1], initial=0)),
    }
    for key, value in implied.items():
        if (stated := given.pop(key, value)) != value:
            raise not_implemented(key, stated)
    options["ngrams"] = {
        "layer": layers[0],
        "multipliers": multipliers,
        "sizes": sizes,
        "rows": shapes[_TABLE][0],
        "columns": given.pop("embedding_length_per_layer_input", shapes[_TABLE][-1]),
        "parts": _TABLE_PARTS,
        "end_token": given.pop("ple.eos_token_id", 0),
    }
    return options


def qwen4_sources(spec: TensorSpec, config: Config) -> list[Source]:
    """Empty for a tensor that Qwen3.5 has too."""
    if spec.role is Role.LOOKUP:
        return [replace(spec.sources[-1], name=_TABLE)]
    prefix = "" if spec.layer is None else f"blk.{spec.layer}."
    if spec.name.endswith("ple.filters"):
        return [replace(spec.sources[0], name=f"{prefix}ple_conv1d.weight")]
    if not (name := _NAMES.get(".".join(spec.name.split(".")[-3:-1]))):
        return []
    sources = [Source(f"{prefix}{name}.weight", (spec.rows, spec.columns))]  # norms have their 1 added
    stem, _, part = name.rpartition("_")
    if prefix and part in ("down", "inject"):  # which the converter may have joined
        shape, first = (
            (config.hc_lowrank + config.hc_count, spec.columns),
            config.hc_lowrank * (part == "inject"),
        )
        sources.append(Source(f"{prefix}{stem}_down_inject.weight", shape, first))
    return sources
