"""Conversations that go through the model as one batch get the bits that each gets alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.engine.stage import Microbatch, StageBatch, StageRun, next_pass, stream_bytes
from app.engine.state import KVCache, Step, Workspace
from app.swarm.client.batching import Batcher
from app.swarm.client.turns import Turns
from tests.support.families import CASES, make_family
from tests.support.loaded import Loaded
from tests.support.nodes import eventually

QUICK = ("qwen3_5_moe", "qwen4_exp", "deepseek_v4", "gemma4")  # which have most kinds of layer
every_family = pytest.mark.parametrize(
    "case", [case if case in QUICK else pytest.param(case, marks=pytest.mark.slow) for case in CASES]
)


@every_family
def test_each_conversation_of_a_batch_gets_its_own_bits(tmp_path, case):
    model, turns = Loaded(make_family(tmp_path / "model", case)), Turns()
    batcher, using = Batcher(turns, model.session().model, model.pack.shape), model.using()
    texts = [np.random.default_rng(n).integers(0, 256, n + 24).tolist() for n in (1, 7, 40, 150)]
    expected, largest = [model.logits(tokens) for tokens in texts], threading.Event()
    run = batcher._run
    batcher._run = lambda chosen: (len(chosen) == len(texts) and largest.set(), run(chosen))

    def converse(tokens, alone):
        session, noise = model.session(), np.random.default_rng(len(tokens))
        with turns.take(lambda waited_s: None, "same"), batcher.member() as session.passes:
            session.rewind_to(prompt := tokens[:-23])
            assert session.feed(prompt, *using).tobytes() == alone[len(prompt) - 1].tobytes()
            while (known := len(session.tokens)) < len(tokens):
                right = tokens[known : known + noise.integers(1, 3)]
                rows = session.feed_guesses([*right, 0], len(right), *using)  # the last guess is wrong
                assert rows[:-1].tobytes() == alone[known : known + len(right)].tobytes()
                session.tokens.pop()

    with ThreadPoolExecutor(len(texts)) as threads:
        with turns.take(lambda waited_s: None):
            results = threads.map(converse, texts, expected)
            eventually(lambda: len(turns._queue) == len(texts))
        list(results)
    assert largest.is_set()


@every_family
def test_each_conversation_of_a_stage_gets_its_own_bits_however_passes_are_shared(tmp_path, case):
    model, noise = Loaded(make_family(tmp_path / "model", case)), np.random.default_rng(0)
    shape, ends, (kernels, experts) = model.pack.shape, model.session().ends, model.using()
    cut = shape.layers // 3
    stages = {layers: model.stage(layers) for layers in (range(cut), range(cut, shape.layers)) if layers}

    def converse(length):
        """A prompt, and then tokens, each with a wrong guess behind it."""
        ends.embed(
            Step(kernels, work := Workspace(shape), None, experts, 0, length),
            noise.integers(0, 256, length).tolist(),
        )
        inputs, size, results = stream_bytes(work, length, 0), shape.row_bytes(0), b""
        caches, prompt = {layers: KVCache(shape, layers) for layers in stages}, length - 10
        for batch in (
            Microbatch(0, prompt, True),
            *(Microbatch(n, 2, guesses=1) for n in range(prompt, length)),
        ):
            end = batch.position + batch.rows - batch.guesses
            values = inputs[batch.position * size : end * size] + inputs[: batch.guesses * size]
            for layers, weights in stages.items():
                yield (run := StageRun(weights, caches[layers], batch, values))
                values = run.values
            results += values[: len(values) - batch.guesses * shape.row_bytes(shape.layers)]
        assert results == model.through_stage(range(shape.layers), inputs)

    batch, sizes = StageBatch(shape), set()
    waiting = {next(conversation): conversation for conversation in map(converse, (13, 30, 40, 100))}
    while waiting:
        runs = [run for run in noise.permutation(list(waiting)) if noise.random() < 0.8] or list(waiting)
        batch.run_layer(chosen := next_pass(runs, 12, shape.layers))
        sizes.add(len(chosen))
        for conversation in [waiting.pop(run) for run in chosen if run.is_through]:
            if following := next(conversation, None):
                waiting[following] = conversation
    assert sizes >= {1, 2, 3}


@pytest.mark.parametrize(
    ("done", "rows", "model_layers", "chosen"),
    [
        ([1], [1], 12, [0]),  # nobody waits for what has not come
        ([1, 0, 0, 0], [1] * 4, 12, [1, 2, 3]),  # they catch up
        ([1, 0, 0, 0], [1] * 4, 24, [1]),  # half of them are for the other stage
        ([1, 1, 0, 0], [1] * 4, 24, [0, 1]),
        ([0, 0, 0, 0], [1] * 4, 24, [0, 1, 2, 3]),
        ([4, 0], [1, 1], 12, [0]),  # too far ahead to wait
        ([0, 0, 0], [1, 32, 3], 12, [0, 2]),  # a prompt would hold tokens back
        ([0, 0, 0], [64, 64, 64], 12, [0, 1]),
    ],
)
def test_which_runs_share_a_pass(done, rows, model_layers, chosen):
    runs = [
        StageRun(None, KVCache(None, range(12)), Microbatch(0, count), b"", layers)
        for layers, count in zip(done, rows, strict=True)
    ]
    assert next_pass(runs, 4, model_layers) == [runs[n] for n in chosen]
