"""A window's cache holds little more than the window, and gives the bits of a cache that holds everything."""

import numpy as np
import pytest

from app.engine.kernels.buffers import Activations
from app.engine.kernels.cache import MAX_BATCH, Heads
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope
from app.engine.stage import stream_bytes
from app.engine.state import KVCache, Shape, Step, Workspace
from app.errors import CancelledError
from tests.support.families import make_family
from tests.support.loaded import Loaded

TOKENS = np.random.default_rng(1).integers(0, 258, 2200).tolist()


@pytest.fixture(scope="module")
def gemma4(tmp_path_factory):
    return Loaded(make_family(tmp_path_factory.mktemp("gemma4") / "model", "gemma4", sliding_window=70))


@pytest.mark.parametrize("window", [1, 64, 65, 66, 300])
def test_any_batches_and_returns_give_the_bits_of_a_full_cache(window):
    noise, kernels = np.random.default_rng(window), Kernels(1)
    shape = Shape(32, 1, 1 << 20, (Heads(2, 1, 16, 0.3, 16, 16, window),), Rope())
    sliding, full = KVCache(shape, [0]), KVCache(shape.with_windows_keeping_all(True), [0])
    qkv, out, returns = Activations(MAX_BATCH, shape.heads[0].input_width), Activations(MAX_BATCH, 32), 0
    for _ in range(60):
        position, stops = sliding.length, sliding.extent().stops
        if noise.random() < 0.2:
            position = int(noise.integers(position + 1) if stops is None else min(stops))
            returns += bool(stops and position)
        rows, mark, results = int(noise.choice([1, 63, 200, MAX_BATCH])), noise.random() < 0.3, set()
        qkv.values[:rows] = noise.standard_normal((rows, qkv.stride))
        for kv in (sliding, full):
            kv.reserve(position + rows)
            kv.caches[0].go_to(position, rows, mark)
            kernels.attend(kv.caches[0], qkv, position, rows, out)
            kv.length = position + rows
            results.add(out.values[:rows].tobytes())
        assert len(results) == 1
        cache = sliding.caches[0]
        assert sum(array.nbytes for array in (*cache._arrays, *cache._saved)) <= sliding.bytes
    assert returns and sliding.bytes == shape.cache_bytes([0], 1 << 20) < full.bytes / 2


def test_regenerating_the_next_turn_and_stopping_reuse_the_cache(gemma4):
    session, using, prompt = gemma4.session(), gemma4.using(), TOKENS[:60]
    full = gemma4.session()
    full._kv = KVCache(gemma4.pack.shape.with_windows_keeping_all(True), range(5))

    def answer(tokens, reply=700):
        cached, expected = session.rewind_to(tokens), full.feed(tokens[full.rewind_to(tokens) :], *using)
        assert session.feed(tokens[cached:], *using).tobytes() == expected.tobytes()
        session.feed(TOKENS[-reply:], *using)
        return cached

    # Any position will do until the window has moved on, and then the marked one.
    assert [answer(prompt, reply=5), answer(prompt), answer(prompt, reply=5)] == [0, 59, 44]
    prompt = prompt[:57] + TOKENS[:900]  # the next turn, with the reply's opening taken back
    assert [answer(prompt), answer(prompt)] == [57, len(prompt) - 16]
    layers = iter([None])

    def stop_in_the_second_layer():
        if next(layers, True):
            raise CancelledError

    with pytest.raises(CancelledError):
        session.feed(TOKENS[:500], *using, stop_in_the_second_layer)
    assert answer([*session.tokens, 5, 6], reply=1) == len(prompt) + 700
    assert answer(prompt[:100], reply=1) == 0


def test_a_model_with_shared_caches_and_layer_inputs_can_be_cut_anywhere(gemma4):
    shape, model, (kernels, experts) = gemma4.pack.shape, gemma4.pack.model(gemma4.tensors), gemma4.using()

    def through(*cuts):
        work = Workspace(shape)
        model.ends.embed(Step(kernels, work, None, experts, 0, 30), TOKENS[:30])
        values = stream_bytes(work, 30, 0)
        for first, end in zip((0, *cuts), (*cuts, 5), strict=True):
            assert len(values) == 30 * shape.row_bytes(first)
            values = gemma4.through_stage(range(first, end), values)
        return values

    assert len({through(), through(1, 2, 3, 4), through(2), through(3)}) == 1
    assert len(through()) == 30 * 4 * shape.width
    assert shape.cache_bytes(range(5), 4096) == shape.cache_bytes(range(3), 4096)


@pytest.mark.parametrize("case", ["gpt_oss", "mixtral", "qwen3"])
def test_the_stages_of_release_0_1s_families_keep_every_position(tmp_path, case):
    model = Loaded(make_family(tmp_path / "model", case))
    shape, session = model.pack.shape, model.session()
    assert not shape.needs_marks and shape.cache_bytes(range(3), 4096) == 64 * shape.cache_bytes(range(3), 64)
    session.feed(TOKENS[:700], *model.using())
    assert session._kv.extent().stops is not None
