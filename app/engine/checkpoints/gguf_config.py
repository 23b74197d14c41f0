"""A config.json from GGUF's metadata. A key that nothing here takes is refused, like any unknown option."""

from collections.abc import Collection, Mapping
from typing import Any

# GGUF's name for each architecture that we run. Mixtral is a `llama` with experts.
ARCHITECTURES = {
    "llama": "llama",
    "bitnet": "bitnet",
    "granitemoe": "granitemoe",
    "olmoe": "olmoe",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "qwen35moe": "qwen3_5_moe",
    "glm4moe": "glm4_moe",
    "deepseek2": "deepseek_v3",
    "gpt-oss": "gpt_oss",
}
_OPTIONS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "attention.clamp_kqv": "clip_qkv",
    "attention.scale": "attention_multiplier",
    "attention.q_lora_rank": "q_lora_rank",
    "attention.kv_lora_rank": "kv_lora_rank",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
    "expert_shared_count": "n_shared_experts",
    "expert_group_count": "n_group",
    "expert_group_used_count": "topk_group",
    "expert_weights_scale": "routed_scaling_factor",
    "expert_weights_norm": "norm_topk_prob",
    "leading_dense_block_count": "first_k_dense_replace",
    "full_attention_interval": "full_attention_interval",
    "ssm.conv_kernel": "linear_conv_kernel_dim",
    "ssm.state_size": "linear_key_head_dim",
    "ssm.group_count": "linear_num_key_heads",
    "ssm.time_step_rank": "linear_num_value_heads",
}
_ROPE = {
    "rope.freq_base": "rope_theta",
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
    "rope.scaling.yarn_truncate": "truncate",
    "rope.scaling.yarn_attn_factor": "attention_factor",
}
_HARMLESS = (
    "vocab_size",
    "rope.dimension_sections",
    "rope.dimension_section_order",
    "rope.scaling.finetuned",
)
_COUNTS = ("num_local_experts", "num_experts_per_tok", "n_group", "topk_group", "sliding_window")  # 0 is none
_SIGMOID = 2


def options_from(
    architecture: str, metadata: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, Any]:
    """Raises KeyError, TypeError or ArithmeticError if the metadata is incomplete or absurd."""
    given = {
        key.removeprefix(f"{architecture}."): v
        for key, v in metadata.items()
        if key.startswith(f"{architecture}.")
    }
    options = {name: given.pop(key) for key, name in _OPTIONS.items() if key in given}
    rope = {name: given.pop(key) for key, name in _ROPE.items() if key in given}
    if rope.get("rope_type") == "none":
        del rope["rope_type"]
    options["num_hidden_layers"] -= given.pop("nextn_predict_layers", 0)
    options.setdefault("head_dim", options["hidden_size"] // options["num_attention_heads"])
    options |= {
        "vocab_size": shapes["token_embd.weight"][0],
        "tie_word_embeddings": "output.weight" not in shapes,
    }
    family, parts = ARCHITECTURES[architecture], {name.split(".", 2)[-1] for name in shapes}
    options["attention_bias"] = not parts.isdisjoint(("attn_k.bias", "attn_kv_a_mqa.bias"))
    rotary, value_size = (
        given.pop(key, options["head_dim"]) for key in ("rope.dimension_count", "attention.value_length")
    )

    if family == "deepseek_v3":
        _latent(options, rope, given, rotary, value_size)
    elif value_size != options["head_dim"]:
        options["attention.value_length"] = value_size
    elif rotary != options["head_dim"]:
        rope["partial_rotary_factor"] = (rotary + 0.5) / options["head_dim"]  # it is rounded down
    if family == "llama" and options.get("num_local_experts"):
        family = "mixtral"
    _quirks(family, options, rope, given, parts)
    leftovers = {key: value or False for key, value in given.items() if key not in _HARMLESS}
    options = {key: value for key, value in options.items() if value != 0 or key not in _COUNTS}
    return options | leftovers | {"model_type": family, "rope_parameters": rope}


def _latent(
    options: dict[str, Any], rope: dict[str, Any], given: dict[str, Any], rotary: int, value_size: int
) -> None:
    options["qk_nope_head_dim"] = given.pop("attention.key_length_mla", options["head_dim"]) - rotary
    options["v_head_dim"] = given.pop("attention.value_length_mla", value_size)
    options["qk_rope_head_dim"], options["q_lora_rank"] = rotary, options.get("q_lora_rank") or None
    if multiplier := given.pop("rope.scaling.yarn_log_multiplier", 0):
        rope["mscale"] = rope["mscale_all_dim"] = round(10 * multiplier, 6)


def _quirks(
    family: str, options: dict[str, Any], rope: dict[str, Any], given: dict[str, Any], parts: Collection[str]
) -> None:
    """What llama.cpp knows of an architecture without being told."""
    if family in ("deepseek_v3", "glm4_moe"):
        is_sigmoid = given.pop("expert_gating_func", _SIGMOID) == _SIGMOID and "exp_probs_b.bias" in parts
        options["scoring_func"] = "sigmoid" if is_sigmoid else "softmax"
        options |= {key: options.get(key) or 1 for key in ("n_group", "topk_group", "routed_scaling_factor")}
        options.setdefault("norm_topk_prob", False)
        options.setdefault("first_k_dense_replace", 0)
    if family == "glm4_moe":
        options["use_qk_norm"] = "attn_q_norm.weight" in parts
        rope.setdefault("partial_rotary_factor", 1.0)
    elif family == "qwen3_moe":
        options.setdefault("norm_topk_prob", True)
    elif family == "bitnet":
        options["hidden_act"] = given.pop("hidden_activation", "silu")
    elif family == "gpt_oss":
        options["intermediate_size"] = options.pop("moe_intermediate_size", options["intermediate_size"])
        rope.setdefault("truncate", False)
    elif family == "qwen3_5_moe":
        options["linear_value_head_dim"] = given.pop("ssm.inner_size") // options["linear_num_value_heads"]
        options["tiled_value_heads"] = True
        rope.setdefault("partial_rotary_factor", 1.0)
        recurrent = given.pop("attention.recurrent_layers", [])[: options["num_hidden_layers"]]
        options["layer_types"] = ["linear_attention" if is_so else "full_attention" for is_so in recurrent]
