"""GGUF files as llama.cpp's converters and Ollama's write them give the logits of the plain layout."""

import json

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind
from tokenizers import Tokenizer

from app.engine.acceptance import open_checkpoint, refusal
from app.engine.packing import Packer
from app.messages.chat import ChatCode
from app.messages.engine import EngineCode
from tests.support.checkpoints import byte_tokenizer
from tests.support.conversions import ARCHITECTURES, convert
from tests.support.loaded import Loaded

TOKENS = np.random.default_rng(1).integers(0, 258, 24).tolist()
ZEROS = np.zeros((4, 32), np.float32)


@pytest.fixture
def logits(tmp_path):
    def of(conversion):
        path = conversion.write(tmp_path / "model.gguf")
        assert refusal(path) is None
        return Loaded(path, None).logits(TOKENS)

    return of


@pytest.fixture
def config(tmp_path):
    return lambda conversion: Packer(open_checkpoint(conversion.write(tmp_path / "model.gguf")), None).config


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ARCHITECTURES
        if name not in ("muse-glimmer", "qwen4exp", "qwen35", "qwen35moe", "phi3")
    ],
)
def test_a_conversion_gives_the_logits_of_its_original(tmp_path, logits, name):
    model = convert(name)
    np.testing.assert_array_equal(logits(model), Loaded(model.save_original(tmp_path / "hub")).logits(TOKENS))


def test_longrope_comes_from_two_tensors_and_a_rounded_magnitude(tmp_path, logits):
    model = convert("phi3")
    expected = Loaded(model.save_original(tmp_path / "hub")).logits(TOKENS)
    assert np.abs(logits(model) - expected).mean() < 0.01
    del model.keys["rope.scaling.attn_factor"]
    assert np.abs(logits(model) - expected).mean() > 0.1


def test_ollama_writes_empty_factors_for_a_phi_without_longrope(tmp_path, logits):
    model = convert("phi3", rope_scaling=None)
    del model.keys["rope.scaling.attn_factor"]
    model.tensors |= dict.fromkeys(("rope_factors_long.weight", "rope_factors_short.weight"), ZEROS[0, :0])
    np.testing.assert_array_equal(logits(model), Loaded(model.save_original(tmp_path / "hub")).logits(TOKENS))


def test_ollamas_first_keys_for_ministral_3(config):
    expected = config(model := convert("mistral3"))
    for key, older in {
        "rope.scaling.yarn_beta_fast": "rope.scaling.beta_fast",
        "rope.scaling.yarn_log_multiplier": "rope.scaling.mscale_all_dim",
        "attention.temperature_scale": "rope.scaling_beta",
    }.items():
        model.keys[older] = model.keys.pop(key)
    model.keys |= {"rope.scaling.mscale": 1.0, "image_token_index": 10, "spatial_merge_size": 2}
    model.keys |= {"vision.block_count": 24, "mm.projector_hidden_act": "gelu"}
    model.tensors |= {"v.blk.0.attn_q.weight": ZEROS, "mm.linear_1.weight": ZEROS}
    assert config(model) == expected


def test_mistral_small_has_no_window_and_no_growing_queries(tmp_path, logits):
    model = convert("mistral3", model_type="mistral", rope_scaling=None)
    del model.keys["attention.temperature_scale"], model.keys["rope.scaling.yarn_log_multiplier"]
    model.keys |= {"rope.scaling.type": "", "rope.scaling.factor": 0.0}  # as Ollama writes them
    original = Loaded(model.save_original(tmp_path / "hub"))
    np.testing.assert_array_equal(logits(model), original.logits(TOKENS))
    assert Loaded(tmp_path / "model.gguf").pack.shape.heads == original.pack.shape.heads


@pytest.mark.parametrize(("name", "spaces"), [("phi3", []), ("llama", [2])])
def test_the_marks_of_phi_3_swallow_the_white_space_after_them(tmp_path, name, spaces):
    model, tokens = convert(name), ["<unk>", "<|user|>", "\n", "a"]
    vocabulary = {"model": "llama", "tokens": tokens, "token_type": [2, 3, 1, 1], "scores": [0.0] * 4}
    vocabulary |= {"add_space_prefix": False}
    model.others = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    file = open_checkpoint(model.write(tmp_path / "model.gguf")).config("tokenizer.json")
    assert Tokenizer.from_str(json.dumps(file)).encode("<|user|>\na").ids == [1, *spaces, 3]


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_value_heads_are_read_in_the_order_that_the_file_states(tmp_path, logits, name):
    tiled, grouped = convert(name), convert(name, tile=False)
    expected = Loaded(tiled.save_original(tmp_path / "hub")).logits(TOKENS)
    assert np.abs(logits(tiled) - expected).mean() < 0.01  # the heads are added up in another order
    assert np.abs(logits(grouped) - expected).mean() > 0.1
    grouped.keys["ssm.v_head_reordered"] = False
    np.testing.assert_array_equal(logits(grouped), expected)


@pytest.mark.parametrize("name", ["mixtral", "qwen3moe", "qwen35moe", "deepseek2", "gpt-oss"])
def test_fused_tensors(logits, name):
    expected = logits(model := convert(name))
    model.fuse(("ffn_gate_exps", "ffn_up_exps"), "ffn_gate_up_exps", lambda two: np.concatenate(two, axis=1))
    model.fuse(("attn_q", "attn_k", "attn_v"), "attn_qkv", np.concatenate)
    np.testing.assert_array_equal(logits(model), expected)


@pytest.mark.parametrize("pattern", [[True, False, True], 2])
def test_muse_glimmer_has_the_scale_of_its_queries_in_a_norm(tmp_path, logits, pattern):
    model = convert("muse-glimmer")
    model.keys["attention.sliding_window_pattern"] = pattern
    expected = Loaded(model.save_original(tmp_path / "hub")).logits(TOKENS)
    np.testing.assert_array_equal(logits(model), expected)


def test_the_inputs_of_a_delta_layer_may_be_merged_in_pairs(logits):
    expected = logits(model := convert("qwen35"))
    model.fuse(("attn_qkv", "attn_gate"), "attn_qkv_gate", np.concatenate)
    model.fuse(("ssm_beta", "ssm_alpha"), "ssm_beta_alpha", np.concatenate)
    np.testing.assert_array_equal(logits(model), expected)


def test_qwen4exp_has_one_table_of_ngrams_and_may_merge_the_inputs_of_hyper_connections(tmp_path, logits):
    model = convert("qwen4exp", tile=False)
    model.keys["ssm.v_head_reordered"] = False
    expected = Loaded(model.save_original(tmp_path / "hub")).logits(TOKENS)
    np.testing.assert_array_equal(logits(model), expected)
    for stem in ("hc_attn", "hc_ffn"):
        model.fuse((f"{stem}_down", f"{stem}_inject"), f"{stem}_down_inject", np.concatenate)
    np.testing.assert_array_equal(logits(model), expected)


def test_the_first_conversions_of_mixtral_have_a_tensor_for_each_expert(logits):
    expected = logits(model := convert("mixtral"))
    for name in [name for name in model.tensors if "_exps" in name]:
        stack = model.tensors.pop(name)
        model.tensors |= {name.replace("_exps", f".{number}"): each for number, each in enumerate(stack)}
    np.testing.assert_array_equal(logits(model), expected)


@pytest.mark.parametrize("keeps_halves", [False, True])
def test_older_conversions_of_deepseek_have_keys_and_values_in_one_tensor(logits, keeps_halves):
    expected = logits(model := convert("deepseek2"))
    if not keeps_halves:
        model.tensors = {n: t for n, t in model.tensors.items() if "_k_b" not in n and "_v_b" not in n}
    for layer in range(3):
        original = model.original[f"model.layers.{layer}.self_attn.kv_b_proj.weight"]
        model.tensors[f"blk.{layer}.attn_kv_b.weight"] = original
    model.keys |= {"attention.key_length": 48, "attention.value_length": 32, "attention.head_count_kv": 6}
    model.keys |= {"attention.key_length_mla": None, "attention.value_length_mla": None}
    np.testing.assert_array_equal(logits(model), expected)


@pytest.mark.parametrize("keys", [{"block_count": 4, "nextn_predict_layers": 1}, {}])
def test_a_layer_of_multi_token_prediction_is_left_out(config, keys):
    expected = config(model := convert("glm4moe"))
    model.keys |= keys
    model.tensors |= dict.fromkeys(("blk.3.nextn.eh_proj.weight", "blk.3.attn_q.weight"), ZEROS)
    assert config(model) == expected


def test_ollamas_qwen3_5(logits):
    expected = logits(model := convert("qwen35moe"))
    model.keys |= {
        "attention.head_count_kv": [0, 2, 0],
        "full_attention_interval": None,
        "feed_forward_length": 0,
        "norm_top_k_prob": True,
        "ssm.v_head_reordered": True,
        "rope.mrope_interleaved": True,
        "image_token_id": 250,
        "vision_start_token_id": 251,
        "vision.block_count": 27,
        "vision.image_mean": [0.5, 0.5, 0.5],
        **{key: [3, 3, 2] for key in ("mrope_sections", "rope.mrope_section", "rope.dimension_sections")},
    }
    model.rename(r"ssm_dt\.bias", "ssm_dt")
    unused = "v.blk.0.attn_q.weight", "mm.0.weight", "mtp.fc.weight", "mtp.layers.0.attn_q.weight"
    model.tensors |= dict.fromkeys(unused, ZEROS)
    np.testing.assert_array_equal(logits(model), expected)


def quantize_experts(model):
    for name in [name for name in model.tensors if name.endswith("_exps.weight")]:
        model.tensors[name] = gguf.quantize(np.ascontiguousarray(model.tensors[name]), Kind.MXFP4)
        model.kinds[name] = Kind.MXFP4


def as_ollamas_gpt_oss(model):
    model.architecture = "gptoss"
    model.keys |= {"rope.scaling.type": None, "expert_feed_forward_length": None}
    model.others["tokenizer.ggml.pre"] = "default"
    model.rename("attn_output", "attn_out")
    model.rename(r"attn_sinks\.weight", "attn_sinks")
    model.rename("post_attention_norm", "ffn_norm")


def test_ollamas_gpt_oss(logits):
    expected = logits(model := convert("gpt-oss"))
    as_ollamas_gpt_oss(model)
    np.testing.assert_array_equal(logits(model), expected)


def test_ollamas_first_gpt_oss_alternates_gate_and_up_and_has_its_own_mxfp4(tmp_path, logits):
    quantize_experts(model := convert("gpt-oss"))
    expected = logits(model)
    as_ollamas_gpt_oss(model)
    model.fuse(("attn_q", "attn_k", "attn_v"), "attn_qkv", np.concatenate)

    def alternate(two):
        return np.stack(two, axis=2).reshape(8, 128, *two[0].shape[2:])

    model.fuse(("ffn_gate_exps", "ffn_up_exps"), "ffn_gate_up_exps", alternate)
    model.kinds = {name: Kind.MXFP4 for name in model.tensors if name.endswith("_exps.weight")}
    np.testing.assert_array_equal(logits(model), expected)

    for name in model.kinds:
        blocks = model.tensors[name].reshape(-1, 17)
        codes = np.concatenate([blocks[:, 1:] & 15, blocks[:, 1:] >> 4], axis=1)
        blocks[:, 1:] = codes[:, ::2] | codes[:, 1::2] << 4
    data = bytearray((path := model.write(tmp_path / "first.gguf")).read_bytes())
    for name in model.kinds:  # the type follows the name, the number of sides and the three sides
        data[data.index(name.encode()) + len(name) + 4 + 3 * 8] = 4
    path.write_bytes(data)
    np.testing.assert_array_equal(Loaded(path, None).logits(TOKENS), expected)


def test_ollamas_glm_flash_is_deepseeks_architecture(logits):
    expected = logits(model := convert("deepseek2"))
    model.architecture = "glm4moelite"
    model.keys |= {"attention.key_length": 48, "attention.value_length": 32, "attention.head_count_kv": 6}
    model.keys |= {"attention.key_length_mla": 80, "attention.value_length_mla": 64}
    np.testing.assert_array_equal(logits(model), expected)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("qwen3moe", {"expert_shared_feed_forward_length": 0}),  # Qwen3-Coder
        ("qwen3moe", {"norm_top_k_prob": True, "expert_feed_forward_length": None}),  # Ollama
        ("qwen3moe", {"expert_weights_scale": 1.0, "expert_gating_func": 1, "expert_shared_count": 0}),
        ("qwen3moe", {"expert_group_count": 1, "expert_group_used_count": 1, "nextn_predict_layers": 0}),
        ("qwen3moe", {"attention.head_count": [6, 6, 6], "attention.head_count_kv": [2, 2, 2]}),
        ("qwen3", {"rope.scaling.yarn_ext_factor": 1.0, "rope.scaling.attn_factor": 1.0}),
        ("qwen3", {"attention.causal": True, "pooling_type": 0, "audio.block_count": 12}),
        ("llama", {"attention.head_dim": 24, "rope.dimension_count": 16}),  # Ollama's Mistral Nemo
        ("llama", {"rope.scale_linear": 4.0, "rope.scaling.factor": None, "rope.scaling.type": None}),
        ("llama", {"tensor_data_layout": "Meta AI original pth", "expert_count": 0, "expert_used_count": 0}),
        ("llama", {"logit_scale": 0.0, "attention.clamp_kqv": 0.0, "attention.scale": 24**-0.5}),
        ("llama", {"attention.layer_norm_epsilon": 1e-5, "attention.sliding_window": 4096}),
        ("mixtral", {"rope.scaling.type": "none", "rope.scaling.factor": 8.0}),
        ("mixtral", {"rope.scaling.factor": 0.0, "rope.scaling.original_context_length": 0}),
        ("granitemoe", {"expert_shared_feed_forward_length": 0, "expert_feed_forward_length": 64}),
        ("deepseek2", {"expert_gating_func": 0, "expert_shared_feed_forward_length": 64}),
        ("gpt-oss", {"rope.freq_base_swa": 10000.0, "expert_gating_func": 3}),
    ],
)
def test_a_key_that_changes_nothing_gives_the_same_model(config, name, keys):
    expected = config(model := convert(name))
    model.keys |= keys
    assert config(model) == expected


def test_keys_that_change_the_result_are_honoured(config):
    (model := convert("qwen3moe")).keys["norm_top_k_prob"] = False
    assert not config(model).norm_topk_prob
    (model := convert("gpt-oss")).keys["attention.sliding_window_pattern"] = 3
    assert [heads.window for heads in config(model).shape().heads] == [12, 12, None]


@pytest.mark.parametrize(
    ("name", "keys", "named"),
    [
        ("qwen3moe", {"expert_shared_feed_forward_length": 64}, "shared_expert_intermediate_size"),
        ("qwen3moe", {"expert_gating_func": 2}, "expert_gating_func"),
        ("qwen3moe", {"expert_weights_scale": 2.5}, "routed_scaling_factor"),
        ("qwen3moe", {"attention.head_count_kv": [2, 1, 2]}, "attention.head_count_kv"),
        ("qwen35moe", {"norm_top_k_prob": False}, "norm_top_k_prob"),
        ("qwen3", {"attention.causal": False}, "attention.causal"),
        ("qwen3", {"pooling_type": 3}, "pooling_type"),
        ("qwen3", {"rope.scaling.yarn_ext_factor": 0.5}, "rope_scaling.extrapolation_factor"),
        ("llama", {"attention.sliding_window": 64}, "sliding_window"),
        ("llama", {"rope.scaling.attn_factor": 1.2}, "rope.scaling.attn_factor"),
        ("deepseek2", {"expert_gating_func": 1}, "scoring_func"),
        ("gpt-oss", {"rope.freq_base_swa": 500.0}, "rope.freq_base_swa"),
    ],
)
def test_a_key_that_is_not_implemented_is_refused_by_name(tmp_path, name, keys, named):
    (model := convert(name)).keys.update(keys)
    message = refusal(model.write(tmp_path / "model.gguf"))
    assert (message.code, dict(message.arguments)["option"]) == (EngineCode.OPTION_NOT_IMPLEMENTED, named)


@pytest.mark.parametrize(
    ("key", "value", "magnitude"),
    [
        ("yarn_attn_factor", 0.87825, 1.0),  # DeepSeek-R1-0528-Qwen3-8B
        ("yarn_attn_factor", 0.5, pytest.approx(0.569315)),
        ("attn_factor", 0.87825, 1.0),
        ("yarn_attn_factor", 1.25, 1.25),  # from a config's attention_factor
        ("yarn_attn_factor", 0.0, pytest.approx(1.138629)),
    ],
)
def test_yarns_magnitude(config, key, value, magnitude):
    (model := convert("qwen3")).keys.update({"rope.scaling.factor": 4.0, f"rope.scaling.{key}": value})
    assert config(model).rope_parameters.magnitude == magnitude


def with_tokens(model, *special):
    tokens = [*map(byte_tokenizer().id_to_token, range(256)), "12", *special]
    model.others["tokenizer.ggml.tokens"], model.others["tokenizer.ggml.merges"] = tokens, ["1 2", "12 3"]
    model.others["tokenizer.ggml.token_type"] = [1] * 257 + [3] * len(special)
    return model


@pytest.mark.parametrize("stated", [None, "default"])
@pytest.mark.parametrize(
    ("name", "special", "rule"),
    [
        ("llama", "<|eot_id|>", "llama-bpe"),
        ("gpt-oss", "<|end|>", "gpt-4o"),
        ("qwen3moe", "<|end|>", "qwen2"),
    ],
)
def test_a_rule_for_splitting_text_that_is_not_stated_is_inferred(tmp_path, stated, name, special, rule):
    model, files = with_tokens(convert(name), special), []
    for model.others["tokenizer.ggml.pre"] in (stated, rule):
        files.append(open_checkpoint(model.write(tmp_path / "model.gguf")).config("tokenizer.json"))
    assert files[0] == files[1]
    digits = Tokenizer.from_str(json.dumps(files[0])).encode("121212").tokens
    assert digits == (list("121212") if rule == "qwen2" else ["12", "1", "2", "12"])


def test_ollamas_list_of_stop_tokens_is_read(tmp_path):
    (model := convert("llama")).others["tokenizer.ggml.eos_token_ids"] = [256, 7]
    stops = open_checkpoint(model.write(tmp_path / "model.gguf")).config("generation_config.json")
    assert set(stops["eos_token_id"]) - {-1} == {7, 256, 257}


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda model: model.others.update({"tokenizer.ggml.pre": None}), EngineCode.GGUF_TOKENIZER_UNKNOWN),
        (lambda model: model.others.update({"general.type": "adapter"}), EngineCode.ADAPTER),
        (lambda model: model.others.update({"prism.hadamard.version": 1}), EngineCode.GGUF_ROTATION_UNKNOWN),
        (
            lambda model: model.tensors.update({"blk.0.attn_q.scale": ZEROS}),
            EngineCode.TENSOR_NOT_IMPLEMENTED,
        ),
        (lambda model: with_tokens(model, "<|a|>", "<|b|>"), ChatCode.TOKENIZER_TOO_LARGE),
        (lambda model: model.tensors.pop("blk.1.ffn_up.weight"), EngineCode.TENSOR_MISSING),
        (lambda model: model.keys.update(feed_forward_length=32), EngineCode.TENSOR_SHAPE),
        (lambda model: model.keys.update(block_count="three"), EngineCode.GGUF_INCOMPLETE),
    ],
)
def test_a_sound_file_that_cannot_run_is_not_called_damaged(tmp_path, spoil, code):
    spoil(model := convert("llama"))
    message = refusal(model.write(tmp_path / "model.gguf"))
    assert message.code is code and "again" not in str(message)


@pytest.mark.parametrize(
    ("version", "code"), [(b"\1\0\0\0", EngineCode.GGUF_TOO_OLD), (b"\0\0\0\3", EngineCode.GGUF_BIG_ENDIAN)]
)
def test_other_versions_of_the_format_are_named(tmp_path, version, code):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + version + bytes(64))
    assert refusal(tmp_path / "model.gguf").code is code
