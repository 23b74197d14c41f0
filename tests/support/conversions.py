"""Every family as a small GGUF file, in the layouts that llama.cpp's converter and Ollama's write.

The names and keys here are spelled out, so that they check the product's tables instead of repeating them.
"""

import re
from dataclasses import dataclass, field

import gguf
import numpy as np

from tests.support.checkpoints import TEMPLATE, byte_tokenizer
from tests.support.families import YARN, config_of, family_tensors, save_checkpoint

_PLAIN_YARN = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}
# For each architecture: a case of `families`, without the options that GGUF cannot state.
ARCHITECTURES = {
    "llama": ("linear", {"head_dim": 24}),
    "mixtral": ("mixtral", {"sliding_window": None}),
    "bitnet": ("bitnet", {"hidden_act": "silu"}),
    "granitemoe": ("granitemoe", {}),
    "olmoe": ("olmoe", {}),
    "qwen3": ("qwen3", {"use_sliding_window": False}),
    "qwen3moe": ("qwen3_moe", {"use_sliding_window": False, "mlp_only_layers": []}),
    "qwen35moe": ("qwen3_5_moe", {}),
    "qwen35": ("qwen3_5", {}),
    "qwen2": ("qwen2", {"use_sliding_window": False}),
    "mistral3": ("ministral3", {"sliding_window": None}),
    "phi3": ("phi3", {}),
    "qwen4exp": ("qwen4_exp", {"norm_topk_prob": True}),
    "muse-glimmer": (
        "muse_glimmer",
        {
            "layer_rope_theta": [10000, 0, 10000],
            "qk_scale_factor": 0.5,
            "post_norm_eps": 1e-8,
            "attention_bias": False,
        },
    ),
    "glm4moe": ("glm4_moe", {}),
    "deepseek2": ("deepseek_v3", {"rope_scaling": _PLAIN_YARN}),
    "gpt-oss": ("gpt_oss", {"swiglu_limit": 7.0}),
    "gemma3": ("gemma3", {"query_pre_attn_scalar": 24}),
    "gemma4": ("gemma4", {}),
    "gemma4moe": ("gemma4_moe", {"sliding_window": 5}),
}
_KEYS = {
    "num_hidden_layers": "block_count",
    "max_position_embeddings": "context_length",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length attention.value_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "rope_theta": "rope.freq_base",
    "rope_type": "rope.scaling.type",
    "factor": "rope.scaling.factor",
    "original_max_position_embeddings": "rope.scaling.original_context_length",
    "beta_fast": "rope.scaling.yarn_beta_fast",
    **dict.fromkeys(("num_local_experts", "num_experts", "n_routed_experts"), "expert_count"),
    **dict.fromkeys(("num_experts_per_tok", "top_k_experts"), "expert_used_count"),
    "moe_intermediate_size": "expert_feed_forward_length",
    "shared_expert_intermediate_size": "expert_shared_feed_forward_length",
    "n_shared_experts": "expert_shared_count",
    "n_group": "expert_group_count",
    "topk_group": "expert_group_used_count",
    "routed_scaling_factor": "expert_weights_scale",
    "first_k_dense_replace": "leading_dense_block_count",
    "q_lora_rank": "attention.q_lora_rank",
    "kv_lora_rank": "attention.kv_lora_rank",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_kv_shared_layers": "attention.shared_kv_layers",
    "hidden_size_per_layer_input": "embedding_length_per_layer_input",
    "clip_qkv": "attention.clamp_kqv",
    "embedding_multiplier": "embedding_scale",
    "attention_multiplier": "attention.scale",
    "residual_multiplier": "residual_scale",
    "logits_scaling": "logit_scale",
    "linear_conv_kernel_dim": "ssm.conv_kernel",
    "linear_key_head_dim": "ssm.state_size",
    "linear_num_key_heads": "ssm.group_count",
    "linear_num_value_heads": "ssm.time_step_rank",
}
_DELTA_KEYS = {"ssm.inner_size": 128, "rope.dimension_count": 16, "full_attention_interval": 2}
_GEMMA4_KEYS = {
    **dict.fromkeys(("attention.key_length", "attention.value_length", "rope.dimension_count"), 32),
    **dict.fromkeys(
        ("attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"), 16
    ),
    "attention.sliding_window": 5,
    "rope.freq_base": 3000.0,
    "rope.freq_base_swa": 100.0,
}
_OWN_KEYS = {
    "gemma3": {
        "attention.sliding_window": 20,
        "attention.sliding_window_pattern": 2,
        "rope.freq_base_swa": 100.0,
    },
    "gemma4": _GEMMA4_KEYS
    | {
        "attention.sliding_window_pattern": [True, False, True, True, False],
        "feed_forward_length": [64, 64, 64, 128, 128],
    },
    "gemma4moe": _GEMMA4_KEYS
    | {"attention.sliding_window_pattern": [True, True, False], "attention.head_count_kv": [2, 2, 1]},
    "qwen35": _DELTA_KEYS,
    "qwen35moe": _DELTA_KEYS,
    "qwen4exp": _DELTA_KEYS
    | {
        "hyper_connection.count": 3,
        "hyper_connection.low_rank": 24,
        "attention.indexer.head_count": 8,
        "attention.indexer.key_length": 24,
        "attention.indexer.top_k": 12,
        "attention.compress_ratios": [3, 0, 3],
        "attention.recurrent_layers": [False, True, False],
        "ple.layers": [1],
        "ple.ngram_size": 4,
        "ple.heads_per_ngram": 2,
        "ple.conv_kernel": 3,
        "ple.eos_token_id": 257,
        "ple.image_token_id": 3,
        "ple.layer_multipliers": [13614853445791729, 5571881201155727, 18527984430271499, 34850246584093643],
        "ple.head_vocab_sizes": [101, 103, 107, 109, 113, 127],
        "ple.head_offsets": [0, 101, 204, 311, 420, 533],
        "embedding_length_per_layer_input": 12,
    },
    "muse-glimmer": {
        "attention.sliding_window": 20,
        "attention.sliding_window_pattern": 2,
        "logit_scale": 0.75,
        "final_logit_softcapping": 2.0,
    },
    "mistral3": {"rope.scaling.yarn_log_multiplier": 0.5, "attention.temperature_scale": 0.25},
    "phi3": {"rope.dimension_count": 12, "attention.sliding_window": 30, "rope.scaling.attn_factor": 2**0.5},
    "glm4moe": {"rope.dimension_count": 16, "expert_gating_func": 2},
    "deepseek2": {
        "attention.head_count_kv": 1,
        "attention.key_length": 80,
        "attention.value_length": 64,
        "attention.key_length_mla": 48,
        "attention.value_length_mla": 32,
        "rope.dimension_count": 16,
        "rope.scaling.yarn_log_multiplier": 0.1,
        "expert_gating_func": 2,
        "expert_weights_norm": True,
    },
    "gpt-oss": {"attention.sliding_window": 12, "expert_feed_forward_length": 64},
}
# Regular expressions for a name within a layer, and what it becomes. The first that fits is used.
_NAMES = {
    "input_layernorm": "attn_norm",
    "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
    "per_layer_input_gate": "inp_gate",
    "per_layer_projection": "proj",
    "post_per_layer_input_norm": "post_norm",
    r"self_attn\.gate_proj": "attn_gate",
    r"attn_hyper_connection\.(hc_|input_mix_weight_|block_)(norm|down|up|inject)\w*": r"hc_attn_\2",
    r"mlp_hyper_connection\.(hc_|input_mix_weight_|block_)(norm|down|up|inject)\w*": r"hc_ffn_\2",
    r"ple\.(key|value)_proj": r"ple_\1",
    r"ple\.(norm_\w+|conv1d)": r"ple_\1",
    r"self_attn\.indexer\.([qk])_layernorm": r"indexer.\1_norm",
    r"self_attn\.indexer\.index_qk_proj": "indexer.qk_proj",
    "layer_scalar": "layer_output_scale.weight",
    r"router\.proj": "ffn_gate_inp",
    r"router\.scale": "ffn_gate_inp.scale",
    r"router\.per_expert_scale": "ffn_down_exps.scale",
    r"experts\.(gate_up|down)_proj": r"ffn_\1_exps.weight",
    r"self_attn\.([qkv]|qkv)_proj": r"attn_\1",
    r"self_attn\.o_proj": "attn_output",
    r"self_attn\.(q_norm|k_norm)": r"attn_\1",
    r"self_attn\.attn_sub_norm": "attn_sub_norm",
    r"self_attn\.(q_a|q_b|kv_b)_proj": r"attn_\1",
    r"self_attn\.(q_a|kv_a)_layernorm": r"attn_\1_norm",
    r"self_attn\.kv_a_proj_with_mqa": "attn_kv_a_mqa",
    r"self_attn\.sinks": "attn_sinks.weight",
    r"linear_attn\.in_proj_qkv": "attn_qkv",
    r"linear_attn\.in_proj_z": "attn_gate",
    r"linear_attn\.in_proj_a": "ssm_alpha",
    r"linear_attn\.in_proj_b": "ssm_beta",
    r"linear_attn\.out_proj": "ssm_out",
    r"linear_attn\.(conv1d|norm)": r"ssm_\1",
    r"linear_attn\.A_log": "ssm_a",
    r"linear_attn\.dt_bias": "ssm_dt.bias",
    r"mlp\.ffn_sub_norm": "ffn_sub_norm",
    r"mlp\.gate_up_proj": "ffn_up",
    r"mlp\.(gate|up|down)_proj": r"ffn_\1",
    r"mlp\.shared_expert_gate": "ffn_gate_inp_shexp",
    r"mlp\.shared_experts?\.(gate|up|down)_proj": r"ffn_\1_shexp",
    r"mlp\.gate\.e_score_correction_bias": "exp_probs_b.bias",
    r"\w+\.(gate|router)\b": "ffn_gate_inp",
    r"mlp\.experts\.(gate_up|down)_proj_bias": r"ffn_\1_exps.bias",
    r"\w+\.experts\.(gate_up|down)_proj": r"ffn_\1_exps.weight",
    r"\w+\.input_linear": "ffn_gate_up_exps",
    r"\w+\.output_linear": "ffn_down_exps",
}
_ENDS = {
    "model.hyper_connection_mixer.hc_norm": "output_hc_norm",
    "model.hyper_connection_mixer.input_mix_weight_down": "output_hc_down",
    "model.hyper_connection_mixer.input_mix_weight_up": "output_hc_up",
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
}
_ENDS |= {
    "model.embed_tokens_per_layer": "per_layer_token_embd",
    "model.per_layer_model_projection": "per_layer_model_proj",
    "model.per_layer_projection_norm": "per_layer_proj_norm",
}


@dataclass
class Conversion:
    """Tests change `keys` (those under the architecture's name), `others` and `tensors`, then write it."""

    architecture: str
    config: dict
    original: dict
    keys: dict
    tensors: dict
    others: dict = field(default_factory=dict)
    kinds: dict = field(default_factory=dict)  # of the tensors that are given as quantized bytes

    def save_original(self, folder):
        return save_checkpoint(folder, self.config, self.original)

    def rename(self, pattern, replacement):
        self.tensors = {re.sub(pattern, replacement, name): it for name, it in self.tensors.items()}

    def fuse(self, parts, into, join):
        """In every layer, `join` makes one tensor of those whose names have the parts."""
        for name in [name for name in self.tensors if f".{parts[0]}." in name]:
            pieces = [self.tensors.pop(name.replace(parts[0], part)) for part in parts]
            self.tensors[name.replace(parts[0], into)] = join(pieces)

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = gguf.GGUFWriter(path, self.architecture)
        tokenizer = {
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": "gpt-2",
            "tokenizer.ggml.tokens": list(map(byte_tokenizer().id_to_token, range(258))),
            "tokenizer.ggml.token_type": [1] * 256 + [3, 3],
            "tokenizer.ggml.eos_token_id": 257,
            "tokenizer.chat_template": TEMPLATE,
        }
        own = {f"{self.architecture}.{key}": value for key, value in self.keys.items()}
        for key, value in (tokenizer | own | self.others).items():
            if value is not None:
                items = gguf.GGUFValueType.UINT64 if key.endswith("ple.layer_multipliers") else None
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value), items)
        for name, values in self.tensors.items():
            writer.add_tensor(name, np.ascontiguousarray(values), raw_dtype=self.kinds.get(name))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def convert(name, tile=True, **options):
    """As llama.cpp's converter does. Without `tile`, Qwen3.5's value heads stay in their original order."""
    case, own = ARCHITECTURES[name]
    architecture, config = (
        {"mixtral": "llama", "gemma4moe": "gemma4"}.get(name, name),
        config_of(case, **own | options),
    )
    stated = config | (config.get("rope_scaling") or {})
    keys = {key: stated[option] for option in _KEYS if option in stated for key in _KEYS[option].split()}
    original, tensors = family_tensors(config), {}
    if shards := [values for name, values in original.items() if ".shard_" in name]:
        tensors["per_layer_token_embd.weight"] = np.concatenate(shards)
    for hub_name, values in original.items():
        if ".shard_" in hub_name:
            continue
        converted = _gguf_name(architecture, hub_name)
        values = (
            _tiled(converted, values, config)
            if architecture.startswith(("qwen35", "qwen4")) and tile
            else values
        )
        tensors |= _laid_out(architecture, converted, values, config)
    for length in ("long", "short") if "long_factor" in stated else ():
        tensors[f"rope_factors_{length}.weight"] = np.array(stated[f"{length}_factor"], np.float32)
    if architecture == "gemma4":
        tensors["rope_freqs.weight"] = np.array([1] * 4 + [1e30] * 12, np.float32)
    for layer in range(3) if architecture == "muse-glimmer" else ():
        for initial, weight in (("q", config["qk_scale_factor"]), ("k", 1)):
            tensors[f"blk.{layer}.attn_{initial}_norm.weight"] = np.full(24, weight, np.float32)
    return Conversion(architecture, config, original, keys | _OWN_KEYS.get(name, {}), tensors)


def _gguf_name(architecture, name):
    if not (match := re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name)):
        return f"{_ENDS[name.removesuffix('.weight')]}.weight"
    is_post = architecture in (
        "qwen35",
        "qwen35moe",
        "glm4moe",
        "gpt-oss",
        "gemma3",
        "gemma4",
        "muse-glimmer",
    )
    names = _NAMES | {"post_attention_layernorm": "post_attention_norm" if is_post else "ffn_norm"}
    pattern = next(pattern for pattern in names if re.match(pattern, match[2]))
    return f"blk.{match[1]}.{re.sub(pattern, names[pattern], match[2], count=1)}"


def _laid_out(architecture, name, values, config):
    if architecture == "gpt-oss" and name.endswith("_exps.weight"):
        values = values.swapaxes(1, 2)
    if "gate_up" in name:
        halves = (values[:, ::2], values[:, 1::2]) if architecture == "gpt-oss" else np.split(values, 2, 1)
        return {name.replace("gate_up", "gate"): halves[0], name.replace("gate_up", "up"): halves[1]}
    if "indexer.qk_proj" in name:
        queries, key = np.split(values, [-config["indexer_head_dim"]])
        return {name.replace("qk_", "q_"): queries, name.replace("qk_", "k_"): key}
    if "ple_norm" in name:
        return {name: values + 1}
    if "attn_kv_b" in name:
        keys, rest = np.split(values.reshape(config["num_attention_heads"], -1, values.shape[1]), [32], 1)
        return {name.replace("kv_b", "k_b"): keys.swapaxes(1, 2), name.replace("kv_b", "v_b"): rest}
    if architecture in ("llama", "granitemoe", "mistral3", "muse-glimmer") and re.search(
        r"attn_[qk]\.", name
    ):
        half = config.get("head_dim", 16) // 2
        values = values.reshape(-1, 2, half, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    elif (
        architecture.startswith(("qwen35", "qwen4", "gemma3", "muse"))
        and name.endswith("norm.weight")
        and "ssm_norm" not in name
        and (architecture, name) != ("muse-glimmer", "output_norm.weight")
    ):
        values = values + 1
    elif name.endswith("ssm_a"):
        values = -np.exp(values.astype(np.float64)).astype(np.float32)
    return {name: np.atleast_1d(values.squeeze())}


def _tiled(name, values, config):
    """Value heads go from runs that share a key head to taking the key heads in turn."""
    if not re.search(r"attn_(qkv|gate)|ssm_(?!norm)", name):
        return values
    count, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    heads = np.arange(count).reshape(config["linear_num_key_heads"], -1).T.ravel()
    axis = int("ssm_out" in name)
    if values.shape[axis] == count:
        return values[heads]
    before = values.shape[axis] - count * size  # queries and keys
    order = [*range(before), *(before + heads[:, None] * size + np.arange(size)).ravel()]
    return values.take(order, axis)
