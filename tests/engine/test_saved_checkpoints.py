"""Configs and safetensors as publishers and trainers save them."""

import json
import re

import numpy as np
import pytest

from app.engine.acceptance import open_checkpoint, refusal
from app.engine.packing import Packer
from app.messages.engine import EngineCode
from tests.support.checkpoints import make_checkpoint
from tests.support.families import config_of, family_tensors, make_family, save_checkpoint
from tests.support.loaded import Loaded

EMBEDDINGS, HEAD = "model.embed_tokens.weight", "lm_head.weight"
ZEROS = np.zeros(8, np.float32)
LINEAR = {"rope_type": "linear", "factor": 4.0}
# What transformers 4 adds when it saves every option.
GENERATION = {
    **dict.fromkeys(
        ("num_beams", "num_beam_groups", "num_return_sequences", "typical_p", "length_penalty"), 1
    ),
    **dict.fromkeys(("min_length", "chunk_size_feed_forward", "diversity_penalty"), 0),
    "pruned_heads": {},
    "prefix": None,
    "top_k": 50,
    "repetition_penalty": 1.05,
    "id2label": {"0": "LABEL_0"},
}


@pytest.fixture
def read(tmp_path):
    def config(raw, encoding="utf-8"):
        (tmp_path / "config.json").write_text(json.dumps(raw), encoding=encoding)
        return open_checkpoint(tmp_path).family()[1]

    return config


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("qwen3_moe", {"shared_expert_intermediate_size": 0, "use_qk_norm": True}),  # Qwen3-Coder 480B
        ("qwen3_moe", {"scoring_func": "softmax", "n_group": 1, "routed_scaling_factor": 1.0}),
        ("qwen3_moe", {"mlp_layer_types": ["sparse", "dense", "sparse"], "norm_topk_prob": 1}),
        ("linear", GENERATION),
        (
            "linear",
            {"unsloth_fixed": True, "unsloth_version": "2025.8", "mergekit_version": "0.1", "seed": 7},
        ),
        ("linear", {"trained_by": "us", "notes": ["one", "two"], "base_model": "a/b", "recipe": {"lr": 1}}),
        ("linear", {"vision_config": {"depth": 2}, "audio_config": {"a": 1}, "image_token_index": 9}),
        ("linear", {"mtp_num_hidden_layers": 1, "mm_projector_type": "mlp", "attn_implementation": "sdpa"}),
        ("linear", {"sliding_window": 512, "use_sliding_window": False, "max_window_layers": 2}),
        ("linear", {"sliding_window": 4096, "layer_types": ["full_attention"] * 3, "is_causal": True}),
        ("linear", {"logit_scale": 1, "attn_logit_softcapping": 0.0, "hidden_act": "swish", "head_dim": 0}),
        ("linear", {"quantization_config": {}, "text_config": {}, "no_rope_layers": [], "hidden_act": ""}),
        ("linear", {"max_position_embeddings": 4096.0, "rope_theta": 10000, "tie_word_embeddings": 0}),
        (
            "linear",
            {"rope_scaling": None, "rope_theta": None, "rope_parameters": LINEAR | {"rope_theta": 1e4}},
        ),
        ("linear", {"rope_scaling": None, "rope_parameters": {"full_attention": LINEAR}}),
        ("linear", {"rope_scaling": LINEAR | {"type": "linear", "finetuned": True, "short_factor": []}}),
        ("olmoe", {"rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}}),
        ("olmoe", {"rope_scaling": {"type": "dynamic", "factor": 1.0}}),
        ("mixtral", {"rope_scaling": False, "norm_topk_prob": True, "router_z_loss_coef": 0.001}),
        ("deepseek_lite", {"q_lora_rank": 0, "n_group": None, "topk_group": None, "num_experts": 8}),
        ("qwen3_5_moe", {"output_gate_type": "swish", "mlp_only_layers": [], "mamba_ssm_dtype": "float32"}),
    ],
)
def test_an_option_that_changes_nothing_gives_the_same_model(read, case, options):
    assert read(config_of(case, **options)) == read(config_of(case))


@pytest.mark.parametrize(
    "options",
    [
        {"shared_expert_intermediate_size": 64},
        {"use_qk_norm": True},
        {"qkv_bias": True},
        {"is_causal": False},
        {"logit_scale": 0.5},
        {"no_rope_layers": [0, 0, 0]},
        {"layer_types": ["sliding_attention"] * 3},
        {"position_embedding_type": "alibi"},
        {"dual_chunk_attention_config": {"chunk_size": 64}},
        {"quantization": {"bits": 4}},
        {"num_experts_per_token": 2},
        {"something_new": 3},
    ],
)
def test_an_option_that_may_change_the_result_is_refused_by_name(tmp_path, options):
    (make_family(tmp_path / "model", "linear") / "config.json").write_text(
        json.dumps(config_of("linear", **options))
    )
    message = refusal(tmp_path / "model")
    assert (message.code, {dict(message.arguments)["option"]}) == (
        EngineCode.OPTION_NOT_IMPLEMENTED,
        options.keys(),
    )


@pytest.mark.parametrize(
    ("options", "magnitude"),
    [
        ({"attn_factor": 0.87825}, 1.0),  # DeepSeek-R1-0528-Qwen3-8B
        ({"attn_factor": 0.5}, pytest.approx(0.569315)),
        ({"attn_factor": 1, "extrapolation_factor": 1}, pytest.approx(1.138629)),
        ({"attention_factor": 0.87825}, 0.87825),
    ],
)
def test_attn_factor_multiplies_yarns_magnitude(read, options, magnitude):
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
    assert read(config_of("qwen3", rope_scaling=yarn | options)).rope_parameters.magnitude == magnitude


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_with_a_byte_order_mark(read, encoding):
    assert read(config_of("qwen3"), encoding) == read(config_of("qwen3"))


def renamed(pattern, replacement):
    return lambda tensors: {re.sub(pattern, replacement, name): it for name, it in tensors.items()}


def with_extras(*names):
    return lambda tensors: tensors | dict.fromkeys(names, ZEROS)


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda tensors: tensors | {HEAD: tensors[EMBEDDINGS]}, id="tied head twice"),
        pytest.param(renamed(EMBEDDINGS, HEAD), id="tied head alone"),
        pytest.param(renamed(r"^model\.", ""), id="no prefix"),
        pytest.param(renamed("^", "module._orig_mod."), id="compiled and distributed"),
        pytest.param(renamed(r"(layers\.\d)", r"\1._checkpoint_wrapped_module"), id="checkpointed"),
        pytest.param(
            renamed(r"^(.*?)(_proj)?\.weight", r"base_model.model.\1\2.base_layer.weight"), id="PEFT"
        ),
        pytest.param(renamed(r"^model\.", "model.language_model.language_model."), id="multimodal"),
        with_extras("model.rotary_emb.original_inv_freq", "model.layers.0.self_attn.rotary_emb.cos_cached"),
        with_extras("model.layers.1.self_attn.rotary_emb.inv_freq", "v_head.summary.weight"),
        with_extras("model.vision_tower.patch.weight", "audio_tower.conv.bias", "mtp.fc.weight"),
        with_extras("model.layers.2.eh_proj.weight", "model.layers.2.self_attn.q_proj.weight"),
    ],
)
def test_tensors_as_trainers_save_them_give_the_same_pack(tmp_path, save):
    tensors = family_tensors(raw := config_of("linear", tie_word_embeddings=True, num_hidden_layers=2))
    plain = Loaded(save_checkpoint(tmp_path / "plain", raw, tensors))
    saved = Loaded(save_checkpoint(tmp_path / "saved", raw, save(tensors)))
    assert saved.description == plain.description
    assert all(np.array_equal(data, plain.tensors[name]) for name, data in saved.tensors.items())


def test_a_head_that_was_trained_apart_is_used_although_the_config_ties_it(tmp_path):
    tensors = family_tensors(raw := config_of("linear"))
    stale = save_checkpoint(tmp_path / "stale", raw | {"tie_word_embeddings": True}, tensors)
    expected = Loaded(save_checkpoint(tmp_path / "plain", raw, tensors)).logits(range(8))
    np.testing.assert_array_equal(Loaded(stale).logits(range(8)), expected)
    assert HEAD not in Packer(open_checkpoint(stale), None, may_untie=False).sizes


def test_a_missing_shard_is_named(tmp_path):
    folder = make_checkpoint(tmp_path / "model", shards=2)
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert refusal(folder) == EngineCode.SHARD_MISSING(name="model-00002-of-00002.safetensors")


def test_an_adapter_and_a_missing_tokenizer_are_named(tmp_path):
    folder = make_family(tmp_path / "model", "linear")
    assert refusal(folder) is None
    (folder / "tokenizer.json").unlink()
    assert refusal(folder).code is EngineCode.FILE_MISSING
    (folder / "config.json").rename(folder / "adapter_config.json")
    assert refusal(folder).code is EngineCode.ADAPTER
