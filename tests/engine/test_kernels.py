"""Every kernel set against the reference, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.formats import FORMATS, padded
from app.engine.kernels import wire
from app.engine.kernels.buffers import (
    NO_EXPERT,
    Activations,
    Choice,
    Expert,
    ExpertBatch,
    ExpertTable,
    Matrices,
    Matrix,
    Router,
    Totals,
)
from app.engine.kernels.cache import DeltaCache, DeltaHeads, Heads, LayerCache
from app.engine.kernels.operations import Activation
from app.engine.rope import Rope, rotation_table
from app.engine.self_test import gemma_answer
from tests.support import reference
from tests.support.kernels import (
    any_matrix,
    as_blocks,
    assert_same_bits,
    every_kernels,
    float_rows,
    holding,
    values,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

seeds = st.integers(0, 2**32)
flavours = st.sampled_from(["plain", "plain", "zeros", "denormal", "huge", "wild", "ties"])
sizes = st.sampled_from([1, 2, 7, 31, 32, 33, 64, 95, 160, 290])
batches = st.sampled_from([1, 2, 3, 5, 6, 7, 13, 17, 50, 101])
forms = st.sampled_from([form for form in FORMATS.values() if form.bits != 32 and not form.is_factored])
roundable = forms.filter(lambda form: not form.scaling_number)


@given(seeds, flavours, batches, sizes, st.sampled_from([0, 1e-6]))
def test_normalize_and_quantize(seed, flavour, rows, width, epsilon):
    noise = np.random.default_rng(seed)
    x, weight = values(noise, flavour, rows, width), values(noise, "plain", 1, width)
    expected = as_blocks(Activations(rows, width), reference.normalize(x, weight, epsilon))
    for kernels in every_kernels():
        out = Activations(rows, width)
        kernels.normalize(holding(x), rows, float_rows(weight), epsilon, out)
        assert_same_bits(out.values, expected.values[:, :width], kernels)
        assert out.blocks.tobytes() == expected.blocks.tobytes()


@settings(max_examples=300)
@given(seeds, flavours, flavours, batches, sizes, sizes, forms, st.booleans())
def test_multiply(seed, flavour, weight_flavour, rows, outputs, width, form, add):
    noise = np.random.default_rng(seed)
    matrix, x = any_matrix(noise, weight_flavour, outputs, width, form), values(noise, flavour, rows, width)
    before = values(noise, flavour, rows, outputs)
    expected = reference.multiply(matrix, reference.quantize(x), 0.3, before if add else None)
    for kernels in every_kernels():
        out = holding(before)
        kernels.multiply(Matrices(matrix), as_blocks(Activations(rows, width), x), rows, out, 0.3, add)
        assert_same_bits(out.values, expected, kernels)


@pytest.mark.parametrize("name", ["q4", "q5", "q6", "q8", "ternary", "q5_k", "q6_k"])
@pytest.mark.parametrize("code_byte", [0x00, 0xFF])
@pytest.mark.parametrize("rows", [1, 7])
def test_the_largest_products_do_not_saturate(name, code_byte, rows):
    data = np.full(FORMATS[name].bytes_for(32, 32), code_byte, np.uint8)
    data[: -128 * FORMATS[name].bits] = 0x3C  # scales that are finite, whatever their type
    matrix = Matrix(data, 32, 32, FORMATS[name])
    for sign in (1, -1):
        x = np.full((rows, 32), sign, np.float32)
        for kernels in every_kernels():
            out = Activations(rows, 32)
            kernels.multiply(Matrices(matrix), as_blocks(Activations(rows, 32), x), rows, out)
            assert_same_bits(out.values, reference.multiply(matrix, reference.quantize(x)), kernels)


@given(seeds, flavours, sizes, sizes, roundable)
def test_pack(seed, flavour, rows, width, form):
    noise = np.random.default_rng(seed)
    weights = values(noise, flavour, rows, width)
    codes, scales = reference.pack(weights, form)
    packed = [kernels.pack(weights, form) for kernels in every_kernels()]
    assert len({matrix.data.tobytes() for matrix in packed}) == 1
    stored_codes, stored_scales, _ = reference.unpack(packed[0])
    np.testing.assert_array_equal(stored_codes[:rows], codes)
    np.testing.assert_array_equal(stored_scales[:rows], scales)


@given(seeds, flavours, sizes, sizes, forms)
def test_embed(seed, flavour, rows, width, form):
    noise = np.random.default_rng(seed)
    matrix, tokens = any_matrix(noise, flavour, rows, width, form), noise.integers(0, rows, 20).tolist()
    for kernels in every_kernels():
        kernels.embed(matrix, tokens, 12, out := Activations(20, width))
        assert_same_bits(out.values, reference.embed(matrix, tokens, 12), kernels)


@given(
    seeds, flavours, batches, st.integers(1, 3), st.sampled_from([32, 96]), st.sampled_from([32, 64]), forms
)
def test_each_head_has_its_own_matrix(seed, flavour, rows, heads, outputs, width, form):
    noise = np.random.default_rng(seed)
    stack, x = (
        any_matrix(noise, "plain", heads * outputs, width, form),
        values(noise, flavour, rows, heads * width),
    )
    products = (reference.multiply(stack, reference.quantize(part)) for part in np.split(x, heads, 1))
    expected = np.concatenate([np.split(each, heads, 1)[head] for head, each in enumerate(products)], 1)
    for kernels in every_kernels():
        kernels.quantize(inputs := holding(x), rows)
        kernels.multiply_heads(stack, heads, inputs, rows, out := Activations(rows, heads * outputs))
        assert_same_bits(out.values, expected, kernels)


@given(seeds, flavours, batches, sizes, st.integers(1, 3), st.sampled_from(Activation))
def test_head_norms_and_gates(seed, flavour, rows, size, count, function):
    noise, width = np.random.default_rng(seed), 5 + count * size + 3
    x, gates = values(noise, flavour, rows, width), values(noise, flavour, rows, width)
    weight, expected = values(noise, "plain", 1, size), x.copy()
    expected[:, 5:-3] = reference.normalize(x[:, 5:-3].reshape(-1, size), weight, 1e-6).reshape(rows, -1)
    expected = reference.settle(getattr(reference, function.name.lower())(gates) * expected)
    for kernels in every_kernels():
        kernels.normalize_heads(out := holding(x), rows, 5, count, float_rows(weight), 1e-6)
        kernels.gate(function, holding(gates), rows, out)
        assert_same_bits(out.values, expected, kernels)


@settings(max_examples=30)
@given(
    seeds, flavours, st.lists(batches, min_size=1, max_size=2), st.sampled_from([16, 48, 80]), st.booleans()
)
def test_gated_delta_layers_in_any_batches(seed, flavour, counts, size, tiled):
    noise, length, heads = np.random.default_rng(seed), sum(counts), DeltaHeads(2, 4, 32, size, 4, tiled)
    parts = [values(noise, flavour, length, width) for width in (heads.channels, 4, 4)]
    weights = [values(noise, "plain", *shape) for shape in ((4, heads.channels), (1, 4), (1, 4))]
    expected = reference.recur(heads, *parts, *weights)
    joined = np.concatenate([reference.pad(part) for part in parts], axis=1)
    for kernels in every_kernels():
        state = DeltaCache(heads)
        for count in counts:
            rows, out = slice(state.position, state.position + count), Activations(count, 4 * size)
            kernels.recur(state, list(map(float_rows, weights)), holding(joined[rows]), count, out)
            assert_same_bits(out.values, expected[rows], kernels)


@settings(max_examples=30)
@given(seeds, flavours, batches, sizes)
def test_scaled_sums_and_soft_caps(seed, flavour, rows, width):
    x, y = values(np.random.default_rng(seed), flavour, 2, rows, width)
    expected = reference.settle((x + y) * np.float32(0.7))
    for kernels in every_kernels():
        kernels.add(holding(y), rows, out := holding(x), 0.7)
        assert_same_bits(out.values, expected, kernels)
        kernels.soft_cap(out, rows, 30)
        assert_same_bits(out.values, reference.soft_cap(expected, 30), kernels)


def test_gelu_and_the_soft_cap_are_accurate():
    x = np.linspace(-200, 200, 10_001, dtype=np.float32)
    exact = x.astype(np.float64)
    gelu = exact / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (exact + 0.044715 * exact**3)))
    np.testing.assert_allclose(reference.gelu(x), gelu, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(reference.soft_cap(x, 30), 30 * np.tanh(exact / 30), atol=1e-5)


def test_gemmas_known_answer_never_changes():
    assert {gemma_answer(kernels) for kernels in every_kernels()} == {"56b4fa6fffab23e8393f6f723e4ceed4"}


def test_softplus_is_accurate():
    x = np.linspace(-30, 30, 10_001, dtype=np.float32)
    np.testing.assert_allclose(reference.softplus(x), np.logaddexp(x.astype(np.float64), 0), rtol=1e-6)


@pytest.mark.parametrize(("name", "bound"), [("q4", 0.078), ("q5", 0.04), ("q6", 0.02), ("q8", 0.006)])
def test_packing_is_close_to_the_weights(name, bound):
    weights = np.random.default_rng(0).standard_normal((64, 1024), np.float32)
    restored = reference.embed(every_kernels()[0].pack(weights, FORMATS[name]), range(64))
    assert np.sqrt(np.mean((restored - weights) ** 2)) < bound  # plain Q4_0 gives 0.086


@settings(max_examples=60)
@given(
    seeds,
    flavours,
    st.lists(batches, min_size=1, max_size=3),
    st.integers(1, 2),
    st.integers(1, 5),
    st.sampled_from(
        [(2, 2, 2), (8, 8, 4), (24, 24, 24), (64, 64, 64), (80, 80, 16), (72, 64, 8), (8, 40, 8)]
    ),
    st.sampled_from([None, None, 1, 5, 70]),
    st.booleans(),
)
def test_attention_in_any_batches(seed, flavour, counts, kv_heads, shared, head_sizes, window, has_sinks):
    noise, length, (size, value_size, rotary) = np.random.default_rng(seed), sum(counts), head_sizes
    heads = Heads(kv_heads * shared, kv_heads, size, 0.37, value_size, rotary, window)
    shapes = (heads.count, size), (kv_heads, size), (kv_heads, value_size)
    qkv, sinks = (
        [values(noise, flavour, length, *shape) for shape in shapes],
        values(noise, flavour, 1, heads.count),
    )
    rotations = rotation_table(Rope().turns_per_position(rotary), padded(length, 64))
    expected = reference.attend(*qkv, rotations, heads.scale, window, sinks[0] if has_sinks else None)
    joined = np.concatenate([reference.pad(part.reshape(length, -1)) for part in qkv], axis=1)
    for kernels in every_kernels():
        cache, position = None, 0
        for count in counts:
            cache = LayerCache(heads, rotations[: padded(position + count, 64)], cache)
            x, out = holding(joined[position : position + count]), Activations(count, heads.output_width)
            kernels.attend(cache, x, position, count, out, float_rows(sinks) if has_sinks else None)
            assert_same_bits(out.values, expected[position : position + count], kernels)
            position += count


@given(seeds, flavours, flavours, batches, sizes, sizes, st.integers(1, 9), st.integers(1, 4), forms)
def test_routing_and_experts(seed, flavour, weight_flavour, rows, width, inner, count, per_row, form):
    noise, per_row = np.random.default_rng(seed), min(per_row, count)
    x, router = values(noise, flavour, rows, width), values(noise, weight_flavour, count, width)
    shapes = (inner, width), (inner, width), (width, inner)
    held = {
        index: Expert(
            *(any_matrix(noise, weight_flavour, *shape, form) for shape in shapes),
            *[(0, 1), (0.5, 1.7), (0, 1, True)][noise.integers(3)],
        )
        for index in range(count)
        if noise.random() < 0.8
    }
    chosen, gates = reference.route(router, x, per_row)
    totals = reference.expert_totals(held, reference.quantize(x), chosen, gates)
    for kernels in every_kernels():
        batch, stream = ExpertBatch(rows, width, per_row), holding(x)
        as_blocks(batch.inputs, x)
        batch.totals.values[:] = 99
        kernels.route(Router(float_rows(router), Choice()), batch, rows)
        kernels.run_experts(ExpertTable(count, width, held), batch, rows)
        kernels.add_totals(batch, rows, 0.22, stream)
        np.testing.assert_array_equal(batch.routing.experts, chosen)
        assert_same_bits(batch.routing.gates, gates, kernels)
        assert_same_bits(batch.totals.values, totals, kernels)
        assert_same_bits(stream.values, reference.add_totals(x, totals, 0.22), kernels)


@given(seeds, flavours, batches, st.booleans(), st.booleans(), st.integers(1, 4), st.integers(1, 3))
def test_every_way_of_routing(seed, flavour, rows, sigmoid, normalized, kept_groups, per_row):
    noise, how = np.random.default_rng(seed), Choice(sigmoid, normalized, 4, kept_groups, 2.5)
    x, weights = values(noise, flavour, rows, 40), values(noise, flavour, 12, 40)
    biases = [values(noise, flavour, 1, 12) if noise.random() < 0.7 else None for _ in range(3)]
    chosen, gates = reference.route(weights, x, per_row, how, *biases)
    router = Router(float_rows(weights), how, *(row if row is None else float_rows(row) for row in biases))
    for kernels in every_kernels():
        kernels.route(router, batch := ExpertBatch(rows, 40, per_row, holding(x)), rows)
        np.testing.assert_array_equal(batch.routing.experts, chosen)
        assert_same_bits(batch.routing.gates, gates, kernels)


@given(seeds, batches)
def test_any_bytes_from_a_peer_give_one_result(seed, rows):
    noise, results = np.random.default_rng(seed), set()
    table = ExpertTable(
        2, 64, {0: Expert(*(any_matrix(noise, "plain", 64, 64, FORMATS[n]) for n in ("q6_k", "q4_k", "q8")))}
    )
    inputs, _, gates = (noise.bytes(size) for size in wire.call_sizes(64, 3, rows))
    experts = noise.choice([0, 0, 1, 2, 999, NO_EXPERT], rows * 3).astype(np.uint16).tobytes()
    for kernels in every_kernels():
        wire.import_call(batch := ExpertBatch(rows, 64, 3), 0, rows, inputs, experts, gates)
        kernels.run_experts(table, batch, rows)
        results.add(wire.export_totals(batch, 0, rows))
        held = np.where(np.frombuffer(experts, np.uint16) == 0, 0, NO_EXPERT).astype(np.uint16).tobytes()
        results.add(kernels.answer(table, batch, rows, (inputs, held, gates)))
        assert kernels.answer(table, batch, 1, (inputs[:72], b"\0\0\1\0\0\0", gates[:12])) == b""
    assert len(results) == 1


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=32))
def test_totals_cross_the_wire_in_the_fewest_bytes(numbers):
    batch, received = ExpertBatch(2, 32, 1), Totals(3, 32)
    batch.totals.values[1, : len(numbers)] = numbers
    sent = wire.export_totals(batch, 1, 1)
    wire.merge_totals(received, [2], sent)
    assert received.values[2, : len(numbers)].tolist() == numbers and not received.values[:2].any()
    assert len(sent) == 32 * max((n if n >= 0 else ~n).bit_length() // 8 + 1 for n in numbers)


def test_exp_is_accurate_and_defined_everywhere():
    x = np.concatenate([np.linspace(-60, 60, 100_001), [np.nan, np.inf, -np.inf, -0.0, 1e-40]]).astype(
        np.float32
    )
    np.testing.assert_allclose(reference.exp(x[:-5]), np.exp(x[:-5].astype(np.float64)), rtol=4e-7)
    for kernels in every_kernels():
        assert_same_bits(kernels.exp(x)[None], reference.exp(x)[None], kernels)


def test_rotations_are_accurate_at_long_range():
    table = rotation_table(Rope(rope_theta=1.5e6).turns_per_position(8), 131072)
    angles = np.arange(131072)[:, None] * 1.5e6 ** -(np.arange(4) / 4)
    np.testing.assert_allclose(table, np.concatenate([np.cos(angles), np.sin(angles)], 1), atol=1e-7)
