"""Every kernel set against the reference, bit for bit."""

import ctypes
import ctypes.util
import functools
import platform
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.fingerprint import known_answer
from app.engine.formats import FORMATS, WeightFormat, padded
from app.engine.kernels import wire
from app.engine.kernels.buffers import (
    NO_EXPERT,
    Activations,
    Expert,
    ExpertBatch,
    ExpertTable,
    FloatRows,
    Matrices,
    Matrix,
    Totals,
)
from app.engine.kernels.cache import Heads, LayerCache
from app.engine.kernels.cores import linux_cores
from app.engine.kernels.library import kernel_sets
from app.engine.kernels.operations import Kernels
from app.engine.rope import Rope, rotation_table
from app.errors import PotluckError
from tests import reference

KNOWN_ANSWER = "a115d2ab9e05d6e460bdd4607624b7a3"  # of arithmetic version 1; a change needs a new version
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

seeds = st.integers(0, 2**32)
flavours = st.sampled_from(["plain", "plain", "zeros", "denormal", "huge", "wild", "ties"])
sizes = st.sampled_from([1, 2, 7, 31, 32, 33, 64, 95, 160])
batches = st.sampled_from([1, 2, 3, 5, 6, 7, 13, 17, 50, 101])
forms = st.sampled_from(
    [form for form in FORMATS.values() if form.bits != 32] + [WeightFormat(4, table=tuple(range(-8, 8)))]
)


@functools.cache
def every_kernels():
    return [Kernels(1 + index % 3, name) for index, name in enumerate(kernel_sets() * 2)]


def values(noise, flavour, *shape):
    x = noise.standard_normal(shape)
    x *= {
        "plain": 1,
        "zeros": noise.integers(0, 2, shape[-1]) * noise.integers(0, 2, (*shape[:-1], 1)),
        "denormal": 10.0 ** noise.integers(-46, -15, (*shape[:-1], 1)),
        "huge": 1e12,
        "wild": 10.0 ** noise.integers(-44, 14, shape),
        "ties": 3,
    }[flavour]
    return reference.settle((np.rint(x) if flavour == "ties" else x).astype(np.float32))


def any_matrix(noise, flavour, rows, columns, form):
    """Packed from floats, or else made of random bytes, with every kind of scale."""
    if flavour == "wild":
        return Matrix(noise.integers(0, 256, form.bytes_for(rows, columns), np.uint8), rows, columns, form)
    return every_kernels()[0].pack(values(noise, flavour, rows, columns) / np.float32(8), form)


def holding(x):
    rows = Activations(*x.shape)
    rows.values[:, : x.shape[1]] = x
    return rows


def float_rows(x):
    return FloatRows(reference.pad(x).view(np.uint8), *x.shape)


def as_blocks(rows, x):
    codes, scales = reference.quantize(x)
    rows.values[:, : x.shape[1]] = x
    rows.blocks[:, :, :32] = codes.astype(np.int8).view(np.uint8)
    rows.blocks[:, :, 32:36] = scales[:, :, None].view(np.uint8)
    rows.blocks[:, :, 36:] = (-codes.sum(-1, keepdims=True)).astype(np.int32).view(np.uint8)
    return rows


def assert_same_bits(actual, expected, kernels):
    actual = actual[: len(expected), : expected.shape[1]]
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected, kernels.name)
    assert actual.tobytes() == expected.tobytes(), f"{kernels.name}: the sign of a zero"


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


@settings(max_examples=200)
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


@pytest.mark.parametrize("name", ["q4", "q5", "q6", "q8"])
@pytest.mark.parametrize("code_byte", [0x00, 0xFF])
@pytest.mark.parametrize("rows", [1, 7])
def test_the_largest_products_do_not_saturate(name, code_byte, rows):
    data = np.full(FORMATS[name].bytes_for(32, 32), code_byte, np.uint8)
    data[:64].view(np.float16)[:] = 1
    matrix = Matrix(data, 32, 32, FORMATS[name])
    for sign in (1, -1):
        x = np.full((rows, 32), sign, np.float32)
        for kernels in every_kernels():
            out = Activations(rows, 32)
            kernels.multiply(Matrices(matrix), as_blocks(Activations(rows, 32), x), rows, out)
            assert_same_bits(out.values, reference.multiply(matrix, reference.quantize(x)), kernels)


@given(seeds, flavours, sizes, sizes, forms)
def test_pack_and_embed(seed, flavour, rows, width, form):
    noise = np.random.default_rng(seed)
    weights = values(noise, flavour, rows, width)
    codes, scales = reference.pack(weights, form)
    tokens = noise.integers(0, rows, 20).tolist()
    packed = [kernels.pack(weights, form) for kernels in every_kernels()]
    assert len({matrix.data.tobytes() for matrix in packed}) == 1
    stored_codes, stored_scales = reference.unpack(packed[0])
    np.testing.assert_array_equal(stored_codes[:rows], codes)
    np.testing.assert_array_equal(stored_scales[:rows], scales)
    for matrix in (packed[0], any_matrix(noise, "wild", rows, width, form)):
        for kernels in every_kernels():
            kernels.embed(matrix, tokens, 12, out := Activations(20, width))
            assert_same_bits(out.values, reference.embed(matrix, tokens, 12), kernels)


@pytest.mark.parametrize(("name", "bound"), [("q4", 0.078), ("q5", 0.04), ("q6", 0.02), ("q8", 0.006)])
def test_packing_is_close_to_the_weights(name, bound):
    weights = np.random.default_rng(0).standard_normal((64, 1024), np.float32)
    restored = reference.embed(every_kernels()[0].pack(weights, FORMATS[name]), range(64))
    assert np.sqrt(np.mean((restored - weights) ** 2)) < bound  # plain Q4_0 gives 0.086


@settings(max_examples=40)
@given(
    seeds,
    flavours,
    st.lists(batches, min_size=1, max_size=3),
    st.integers(1, 2),
    st.integers(1, 5),
    st.sampled_from([2, 8, 24, 64, 80]),
)
def test_attention_in_any_batches(seed, flavour, counts, kv_heads, shared, size):
    noise, length, heads = (
        np.random.default_rng(seed),
        sum(counts),
        Heads(kv_heads * shared, kv_heads, size, 0.37),
    )
    qkv = [values(noise, flavour, length, count, size) for count in (heads.count, kv_heads, kv_heads)]
    rotations = rotation_table(Rope().turns_per_position(size), padded(length, 64))
    expected = reference.attend(*qkv, rotations, heads.scale)
    joined = np.concatenate([reference.pad(part.reshape(length, -1)) for part in qkv], axis=1)
    for kernels in every_kernels():
        cache, position = None, 0
        for count in counts:
            cache = LayerCache(heads, rotations[: padded(position + count, 64)], cache)
            out = Activations(count, heads.count * size)
            kernels.attend(cache, holding(joined[position : position + count]), position, count, out)
            assert_same_bits(out.values, expected[position : position + count], kernels)
            position += count


@given(seeds, flavours, flavours, batches, sizes, sizes, st.integers(1, 9), st.integers(1, 4), forms)
def test_routing_and_experts(seed, flavour, weight_flavour, rows, width, inner, count, per_row, form):
    noise, per_row = np.random.default_rng(seed), min(per_row, count)
    x, router = values(noise, flavour, rows, width), values(noise, weight_flavour, count, width)
    shapes = (inner, width), (inner, width), (width, inner)
    held = {
        index: Expert(*(any_matrix(noise, weight_flavour, *shape, form) for shape in shapes))
        for index in range(count)
        if noise.random() < 0.8
    }
    chosen, gates = reference.route(router, x, per_row)
    totals = reference.expert_totals(held, reference.quantize(x), chosen, gates)
    for kernels in every_kernels():
        batch, stream = ExpertBatch(rows, width, per_row), holding(x)
        as_blocks(batch.inputs, x)
        batch.totals.values[:] = 99
        kernels.route(float_rows(router), batch, rows)
        kernels.run_experts(ExpertTable(count, width, held), batch, rows)
        kernels.add_totals(batch, rows, 0.22, stream)
        np.testing.assert_array_equal(batch.routing.experts, chosen)
        assert_same_bits(batch.routing.gates, gates, kernels)
        assert_same_bits(batch.totals.values, totals, kernels)
        assert_same_bits(stream.values, reference.add_totals(x, totals, 0.22), kernels)


@given(seeds, batches)
def test_any_bytes_from_a_peer_give_one_result(seed, rows):
    noise, results = np.random.default_rng(seed), set()
    table = ExpertTable(
        2, 64, {0: Expert(*(any_matrix(noise, "plain", 64, 64, FORMATS[n]) for n in ("q8", "q4", "q8")))}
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


def test_the_known_answer():
    assert {known_answer(kernels) for kernels in every_kernels()} == {KNOWN_ANSWER}


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64", reason="sets glibc's x86 fenv_t"
)
def test_another_librarys_float_state_is_neither_inherited_nor_disturbed():
    libm, state = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    x, weight = np.full((40, 32), 1e-39, np.float32), np.full((1, 32), 0.7, np.float32)
    expected, inputs, out, norm = (
        reference.normalize(x, weight, 1),
        holding(x),
        Activations(40, 32),
        float_rows(weight),
    )
    libm.fegetenv(state)
    normal, flushing = state[7], 0xFFC0  # flush to zero, denormals are zero, round toward zero
    try:
        state[7] = flushing
        libm.fesetenv(state)
        kernels = Kernels(3)
        kernels.normalize(inputs, 40, norm, 1, out)
        libm.fegetenv(state)
        assert state[7] & ~0x3F == flushing
    finally:
        state[7] = normal
        libm.fesetenv(state)
    assert expected.all()
    assert_same_bits(out.values, expected, kernels)


def test_operands_that_do_not_fit_never_reach_c():
    kernels, matrix = Kernels(1), Kernels(1).pack(np.ones((32, 64), np.float32), FORMATS["q8"])
    for call in (
        lambda: kernels.embed(matrix, [32], 1, Activations(1, 64)),
        lambda: kernels.embed(matrix, [-1], 1, Activations(1, 64)),
        lambda: kernels.multiply(Matrices(matrix), Activations(1, 32), 1, Activations(1, 32)),
        lambda: kernels.multiply(Matrices(matrix), Activations(1, 64), 2, Activations(2, 32)),
        lambda: Matrix(matrix.data[:-1], 32, 64, FORMATS["q8"]),
        lambda: wire.import_call(ExpertBatch(1, 32, 1), 0, 1, bytes(35), bytes(2), bytes(4)),
        lambda: wire.merge_totals(Totals(1, 32), [1], bytes(32)),
    ):
        with pytest.raises(ValueError, match="fit"):
            call()


def test_kernels_that_this_cpu_lacks_are_refused():
    with pytest.raises(PotluckError, match=r"cannot run the kernels.*portable"):
        Kernels(1, "avx2" if "neon" in kernel_sets() else "neon")


@pytest.mark.parametrize(
    ("allowed", "quota", "cores"), [({0, 1, 2, 3}, "max", 2), ({0, 2}, "max", 1), ({0, 1}, "150000", 1)]
)
def test_the_default_is_the_physical_cores_that_may_be_used(tmp_path, allowed, quota, cores):
    for cpu in range(4):
        (folder := tmp_path / f"devices/system/cpu/cpu{cpu}/topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(f"{cpu % 2},{cpu % 2 + 2}")
    (tmp_path / "fs/cgroup").mkdir(parents=True)
    (tmp_path / "fs/cgroup/cpu.max").write_text(f"{quota} 100000")
    assert linux_cores(allowed, tmp_path) == cores
