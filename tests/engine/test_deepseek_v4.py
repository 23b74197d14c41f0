"""DeepSeek-V4's published encodings, its cache, and what other PCs may send to its layers."""

import numpy as np
import pytest

from app.engine.formats import FORMATS
from app.engine.layers.compressed_cache import CompressedHeads
from app.errors import PotluckError
from app.messages.engine import EngineCode
from tests.support import reference
from tests.support.deepseek_v4 import as_published, conversion
from tests.support.families import config_of, family_tensors, make_family, save_checkpoint
from tests.support.loaded import Loaded

TOKENS = np.random.default_rng(1).integers(0, 258, 140).tolist()


def test_fp4_experts_are_kept_exactly_and_gguf_gives_the_same_logits(tmp_path):
    config, stored, plain = as_published(tmp_path / "hub")
    ours = Loaded(tmp_path / "hub", None)
    weights = ours.pack.weights(ours.tensors)
    for part, name in (("gate", "w1"), ("down", "w2"), ("up", "w3")):
        matrix = weights.matrix(f"model.layers.1.mlp.experts.5.{part}")
        expected = plain[f"layers.1.ffn.experts.5.{name}.weight"]
        assert matrix.form == FORMATS["mxfp4"]
        np.testing.assert_array_equal(reference.embed(matrix, range(matrix.rows)), expected)
    model = conversion(config, stored, plain)
    np.testing.assert_array_equal(
        Loaded(model.write(tmp_path / "model.gguf")).logits(TOKENS), ours.logits(TOKENS)
    )
    model.keys["swiglu_clamp_shexp"] = [1.25, 1.25, 7.0]
    with pytest.raises(PotluckError, match="swiglu_clamp"):
        Loaded(model.write(tmp_path / "model.gguf"))


def test_a_table_that_lists_an_unknown_expert_is_refused(tmp_path):
    tensors = family_tensors(config := config_of("deepseek_v4"))
    tensors["model.layers.1.mlp.gate.tid2eid"][200, 1] = 8
    with pytest.raises(PotluckError) as refusal:
        Loaded(save_checkpoint(tmp_path / "model", config, tensors))
    assert refusal.value.message.code is EngineCode.UNKNOWN_EXPERT_LISTED


@pytest.mark.filterwarnings("error")
def test_any_bytes_from_another_stage_give_finite_streams(tmp_path):
    model = Loaded(make_family(tmp_path / "model", "deepseek_v4"))
    shape = model.pack.shape
    values = np.frombuffer(np.random.default_rng(0).bytes(40 * shape.row_bytes(0)), np.float32).copy()
    values[::7], values[::11] = np.nan, -np.inf
    result = model.through_stage(range(3), values.tobytes())
    assert len(result) == 40 * 4 * 3 * 96 and np.isfinite(np.frombuffer(result, np.float32)).all()


@pytest.mark.slow
def test_the_mark_is_restored_after_the_rings_have_gone_round(tmp_path):
    model, tokens = Loaded(make_family(tmp_path / "model", "deepseek_v4")), TOKENS * 5
    expected, session, using = model.logits(tokens), model.session(), model.using()
    for kept in (0, 44):
        assert session.rewind_to(tokens[:60]) == kept
        assert session.feed(tokens[kept:60], *using).tobytes() == expected[59].tobytes()
        if not kept:
            assert session.feed(tokens[60:], *using).tobytes() == expected[-1].tobytes()


def test_the_cache_of_the_published_sizes_takes_what_it_says():
    heads = CompressedHeads(64, 512, 0.04, 64, 128, group=4, index_size=128)
    cache = heads.grow(None, 4096, lambda rotary, rope: np.zeros((4096, rotary), np.float32))
    cache.go_to(1, 1, mark=True)
    assert sum(array.nbytes for array in (*cache._arrays(), *cache._saved)) == heads.cache_bytes(4096)
    assert heads.cache_bytes(8192) - heads.cache_bytes(4096) == 4096 * 305
