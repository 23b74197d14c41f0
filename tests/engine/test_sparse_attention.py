"""Attention to selected positions, the indexer's choice of them, and the digests of the sets in NumPy."""

import numpy as np
import pytest

from app.engine.kernels.buffers import Activations
from app.engine.kernels.cache import Heads, LayerCache
from app.engine.kernels.library import kernel_sets
from app.engine.kernels.operations import Kernels
from app.engine.layers.indexer import select
from app.engine.operation_sets import OPERATION_SETS
from app.engine.rope import Rope, rotation_table
from tests.support import reference


@pytest.mark.parametrize("size", [1, 1e6, 0])
def test_attention_to_selected_positions_equals_the_reference(size):
    noise, heads, length = np.random.default_rng(0), Heads(3, 1, 24, 0.37, 24, 8), 70
    qkv = [noise.normal(0, size, (length, count, 24)).astype(np.float32) for count in (3, 1, 1)]
    selected = np.tril(noise.integers(0, 2, (length, 128), np.uint8))
    selected[range(length), np.arange(length) // 2] = 1
    rotations = rotation_table(Rope().turns_per_position(8), 128)
    expected = reference.pad(reference.attend(*qkv, rotations, heads.scale, selected=selected))
    joined = np.concatenate([reference.pad(part.reshape(length, -1)) for part in qkv], axis=1)
    for name in kernel_sets():
        kernels, cache = Kernels(2, name), LayerCache(heads, rotations)
        for start, end in ((0, 1), (1, 6), (6, length)):
            x, out = Activations(end - start, heads.input_width), Activations(end - start, heads.output_width)
            x.values[:] = joined[start:end]
            kernels.attend(cache, x, start, end - start, out, selected=selected[start:end])
            assert out.values.tobytes() == expected[start:end].tobytes(), name


def test_a_row_sees_its_best_complete_groups_and_its_unfinished_one():
    scores = np.array([[1, 0, 9, 9], [0, 0, 0, 9], [0, 5, 7, 9], [3, 5, 3, 0]], np.float32)
    marks = ["".join(map(str, row)) for row in select(scores, position=4, group=2, kept=2, capacity=8)]
    assert marks == ["11111000", "11110000", "00111110", "11110000"]


@pytest.mark.parametrize(
    ("name", "digest"),
    [("qwen4", "034c261e8adbcaf37d996d88f017c3c9"), ("query-scaling", "4e63b0c39f0aeb22ca17014d615ea239")],
)
def test_the_known_answer_is_fixed(name, digest):
    assert {OPERATION_SETS[name].known_answer(Kernels(1, kernels)) for kernels in kernel_sets()} == {digest}
