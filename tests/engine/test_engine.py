"""Whole models: the forward pass, the cache, and sampling."""

from collections import Counter

import numpy as np
import pytest

from app.engine.kernels.library import kernel_sets
from app.engine.kernels.operations import Kernels
from app.engine.pack import Pack
from app.engine.rope import rotation_table
from app.engine.sampling import choose_token, likeliest, log_probability
from app.errors import CancelledError, PotluckError
from app.schema.requests import Sampling
from tests.support import reference
from tests.support.checkpoints import make_checkpoint
from tests.support.loaded import Loaded

TOKENS = np.random.default_rng(1).integers(0, 258, 700).tolist()


@pytest.mark.parametrize("precision", ["q8", "q4"])
@pytest.mark.parametrize(
    "options",
    [
        {"family": "granitemoe"},
        {"family": "llama", "tie_word_embeddings": True},
        {
            "family": "llama",
            "hidden_size": 40,
            "intermediate_size": 50,
            "num_attention_heads": 4,
            "head_dim": 6,
        },
    ],
)
def test_a_model_gives_the_references_logits(tmp_path, options, precision):
    model = Loaded(make_checkpoint(tmp_path / "model", **options), precision)
    shape = model.pack.shape
    rotations = rotation_table(shape.rope.turns_per_position(shape.heads[0].size), 70)
    expected = reference.forward(
        model.pack.config, model.pack.weights(model.tensors), model.held, rotations, TOKENS[:70]
    )
    assert expected.std() > 0.1
    for index, name in enumerate(kernel_sets()):
        rows = model.session().feed_each(TOKENS[:70], *model.using(Kernels(1 + index % 3, name)))
        assert [row.tobytes() for row in rows] == [row.tobytes() for row in expected], name


def test_a_row_is_the_same_alone_and_in_any_batch(moe):
    model = Loaded(moe)
    expected = [row.tobytes() for row in model.session().feed_each(TOKENS, *model.using())]
    for step in (1, 2, 33, 97, 700):
        session = model.session()
        for start in range(0, len(TOKENS), step):
            logits = session.feed(TOKENS[start : start + step], *model.using())
            assert logits.tobytes() == expected[len(session.tokens) - 1]


def test_the_cache_is_reused_and_survives_a_step_that_was_stopped(moe):
    model, prompt = Loaded(moe), TOKENS[:40] + TOKENS[100:120]
    session = model.session()
    session.feed(TOKENS[:90], *model.using())
    assert session.rewind_to(prompt) == 40
    layers = iter([None])

    def stop_in_the_second_layer():
        if next(layers, True):
            raise CancelledError

    with pytest.raises(CancelledError):
        session.feed(TOKENS[300:350], *model.using(), stop_in_the_second_layer)
    assert (
        session.feed(prompt[40:], *model.using()).tobytes()
        == model.session().feed(prompt, *model.using()).tobytes()
    )
    assert session.rewind_to(prompt) == len(prompt) - 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format":1', b'"format":2', "newer Potluck"),
        (b'"granitemoe"', b'"os.system"', "cannot run the family"),
        (b'"hidden_size":96', b'"hidden_size":128', "wrong size"),
        (b'"hidden_size":96', b'"hidden_size":-1', "malformed"),
        (b'"num_hidden_layers":3', b'"num_hidden_layers":1024', "malformed"),
        (b'"num_experts_per_tok":3', b'"num_experts_per_tok":9', "malformed"),
        (b'"bits":8', b'"bits":7', "malformed"),
        (b'"bits":8', b'"bits":8,"grid":"e8"', "Update Potluck"),
        (b'"model.norm.weight":"f32"', b'"model.norm.weight":"q8"', "wrong format"),
    ],
)
def test_a_hostile_pack_is_refused(moe, old, new, message):
    model = Loaded(moe)
    assert old in model.description
    with pytest.raises(PotluckError, match=message):
        Pack(model.description.replace(old, new), model.sizes)


LOGITS = np.log(np.array([0.05, 0.5, 0.15, 0.3], np.float32))


def draws(history=(), logits=LOGITS, **options):
    kernels, settings = (
        Kernels(1),
        Sampling(**{"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, **options}),
    )
    return Counter(choose_token(kernels, logits, list(history), settings, seed) for seed in range(3000))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [5, 50, 15, 30]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 0.5}, [25, 2500, 225, 900]),
        ({"top_k": 2}, [0, 50, 0, 30]),
        ({"top_k": 99}, [5, 50, 15, 30]),
        ({"top_p": 0.85}, [0, 50, 15, 30]),
        ({"top_p": 0}, [0, 1, 0, 0]),
        ({"min_p": 0.5}, [0, 50, 0, 30]),
        ({"min_p": 1}, [0, 1, 0, 0]),
        ({"repetition_penalty": 2, "history": [1]}, [5, 25, 15, 30]),
    ],
)
def test_sampling_follows_its_settings(options, weights):
    counts = draws(**options)
    assert set(counts) == {token for token, weight in enumerate(weights) if weight}
    np.testing.assert_allclose(
        [counts[token] / 3000 for token in range(4)], np.array(weights) / sum(weights), atol=0.03
    )


def test_ties_go_to_the_lower_token():
    flat = np.zeros(50, np.float32)
    assert set(draws(logits=flat, top_k=3)) == {0, 1, 2}
    assert set(draws(logits=flat, temperature=0)) == {0}


def test_log_probabilities():
    assert log_probability(Kernels(1), LOGITS + np.float32(7), 2) == pytest.approx(np.log(0.15), abs=1e-6)


@pytest.mark.parametrize("count", [1, 7, 500, 9999])
def test_the_likeliest_tokens_are_in_the_order_of_a_stable_sort(count):
    logits = np.random.default_rng(0).normal(0, 3, 500).round(1).astype(np.float32)
    logits[:6] = 0.0, -0.0, 0.0, -np.inf, 3e38, -1e-45
    assert likeliest(logits, count).tolist() == np.argsort(-logits, kind="stable")[:count].tolist()
