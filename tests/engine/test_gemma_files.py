"""What is particular to Gemma's configs and GGUF files, as llama.cpp's converter and Ollama's write them."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer

from app.engine.acceptance import open_checkpoint
from app.engine.checkpoints.gguf_config import options_from
from app.engine.checkpoints.gguf_tokenizer import Vocabulary
from app.engine.families import FAMILIES
from app.engine.packing import Packer
from app.errors import PotluckError
from tests.support.conversions import convert
from tests.support.families import config_of
from tests.support.loaded import Loaded

TOKENS = list(range(24))


def test_the_keys_and_values_of_layers_that_share_a_cache_are_left_out(tmp_path):
    model = convert("gemma4")
    expected = Loaded(model.write(tmp_path / "plain.gguf"), None).logits(TOKENS)
    for ours, theirs in (("k_proj", "k"), ("v_proj", "v"), ("k_norm", "k_norm")):
        spare = model.tensors[f"blk.3.attn_{theirs}.weight"] = model.tensors[f"blk.0.attn_{theirs}.weight"]
        model.original[f"model.layers.3.self_attn.{ours}.weight"] = spare
    for path in (model.write(tmp_path / "spare.gguf"), model.save_original(tmp_path / "hub")):
        np.testing.assert_array_equal(Loaded(path, None).logits(TOKENS), expected)


def test_a_missing_norm_is_not_taken_from_another(tmp_path):
    del (model := convert("gemma3")).tensors["blk.1.post_attention_norm.weight"]
    with pytest.raises(PotluckError, match="post_attention_norm"):
        Packer(open_checkpoint(model.write(tmp_path / "model.gguf")), None)


@pytest.mark.parametrize(
    ("layers", "factor", "scalar", "cap"), [(26, 1, 128, None), (34, 8, 128, 30), (62, 8, 168, 30)]
)
def test_what_ollamas_gemma3_leaves_unsaid_follows_from_its_size(layers, factor, scalar, cap):
    keys = {
        "block_count": layers,
        "embedding_length": 5376,
        "attention.head_count": 32,
        "attention.key_length": 128,
        "attention.sliding_window": 1024,
        "final_logit_softcapping": 30.0,
        "rope.global.freq_base": 2e6,
        "rope.local.freq_base": 2e4,
        "mm.tokens_per_image": 256,
        "vision.block_count": 27,
    }
    options = options_from(
        "gemma3", {f"gemma3.{k}": v for k, v in keys.items()}, {"token_embd.weight": (9, 5376)}
    )
    config = FAMILIES["gemma3"].from_checkpoint(options)
    assert (config.rope_parameters.rope_theta, config.sliding_rope.rope_theta) == (2e6, 2e4)
    assert (config.rope_parameters.factor, config.sliding_rope.factor) == (factor, 1)
    assert (config.query_pre_attn_scalar, config.final_logit_softcapping) == (scalar, cap)
    assert [heads.window for heads in config.shape().heads[4:7]] == [1024, None, 1024]


@pytest.mark.parametrize("model", ["gemma4", "llama"])  # Ollama writes the second
def test_gemma4s_tokenizer_goes_by_its_merges_and_adds_no_space(model):
    keys = {
        "model": model,
        "tokens": ["<bos>", "<|channel>", "a", "b", "\u2581", "ab", "\u2581a"],
        "token_type": [3, 4, 1, 1, 1, 1, 1],
        "scores": [0.0] * 7,
        "merges": ["\u2581 a", "a b"],
        "bos_token_id": 0,
        "add_bos_token": False,
    }
    metadata = {f"tokenizer.ggml.{k}": v for k, v in keys.items()} | {"general.architecture": "gemma4"}
    tokenizer = Tokenizer.from_str(json.dumps(Vocabulary.of(metadata).tokenizer_file()))
    assert (tokens := tokenizer.encode("ab ab<|channel>").ids) == [0, 5, 6, 3, 1]
    assert tokenizer.decode(tokens) == "ab ab"


def test_gemma3s_turn_marks_are_special_even_if_the_file_does_not_say_so():
    keys = {"model": "llama", "tokens": ["a", "<start_of_turn>"], "token_type": [1, 1], "scores": [0.0, 0.0]}
    metadata = {f"tokenizer.ggml.{k}": v for k, v in keys.items()} | {"general.architecture": "gemma3"}
    tokenizer = Tokenizer.from_str(json.dumps(Vocabulary.of(metadata).tokenizer_file()))
    assert tokenizer.encode("<start_of_turn>a").ids == [1, 0] and tokenizer.decode([1, 0]) == "a"


def test_the_options_of_single_layers_are_read_as_transformers_numbers_them():
    own = {"head_dim": 64, "num_key_value_heads": 1}
    raw = config_of("gemma4", per_layer_config={"01": own, "04": own})
    heads = FAMILIES["gemma4"].from_checkpoint(raw).shape().heads
    assert [(it.size, it.kv_count) for it in heads[:2]] == [(16, 2), (64, 1)]


@pytest.mark.parametrize(
    ("case", "option", "value"),
    [
        ("gemma3", "attn_logit_softcapping", 50.0),
        ("gemma3", "use_bidirectional_attention", True),
        ("gemma3", "hidden_activation", "gelu"),
        ("gemma4", "use_bidirectional_attention", "all"),
        ("gemma4", "num_kv_shared_layers", 4),
        ("gemma4", "num_kv_shared_layers", 9),
        ("gemma4", "vocab_size_per_layer_input", 100),
        ("gemma4", "per_layer_config", {"1": {"head_dim": 32}, "4": {"head_dim": 64}}),
        ("gemma4", "enable_moe_block", True),
    ],
)
def test_an_option_that_is_not_implemented_is_refused_by_name(case, option, value):
    with pytest.raises(PotluckError, match=option.removesuffix("ivation")):
        FAMILIES[case].from_checkpoint(config_of(case, **{option: value}))
