"""The device's products against the reference, bit for bit, with any part of a matrix on it."""

import contextlib
import subprocess

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.checkpoints.gguf_codebooks import CODEBOOK_TYPES, codebook_format
from app.engine.formats import FORMATS, Hadamard, padded
from app.engine.gpu import admission, shaders
from app.engine.gpu.allocator import Allocator
from app.engine.gpu.process import Ending
from app.engine.kernels import wire
from app.engine.kernels.buffers import Activations, Expert, ExpertBatch, ExpertTable, Matrices, Matrix
from app.engine.kernels.operations import Kernels
from tests.support import factored_reference, reference
from tests.support.gpu import WRONG_SHADERS, needs_vulkan, open_gpu, placed
from tests.support.kernels import any_matrix, as_blocks, assert_same_bits, holding, values

pytestmark = [needs_vulkan, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FORMS = {name: form for name, form in FORMATS.items() if form.bits != 32}
FORMS |= {kind.lower(): codebook_format(kind) for kind in CODEBOOK_TYPES}
seeds = st.integers(0, 2**32)
flavours = st.sampled_from(["plain", "plain", "zeros", "denormal", "huge", "wild", "ties"])
sizes = st.sampled_from([1, 2, 7, 31, 32, 33, 64, 95, 160, 290])
batches = st.sampled_from([1, 2, 3, 5, 7, 8, 9, 17, 50, 101])
forms = st.sampled_from(list(FORMS.values()))
KERNELS = Kernels(2)


def some_matrix(noise, flavour, rows, columns, form):
    if not form.is_factored:
        return any_matrix(noise, flavour, rows, columns, form)
    if flavour == "wild":
        return Matrix(noise.integers(0, 256, form.bytes_for(rows, columns), np.uint8), rows, columns, form)
    return Matrix(factored_reference.random_bytes(noise, rows, columns, form), rows, columns, form)


def partly_placed(gpu, noise, matrix):
    tiles = padded(matrix.rows) // 32
    return placed(gpu, matrix, int(noise.choice([tiles, noise.integers(0, tiles + 1)])))


def inputs(x):
    return as_blocks(Activations(*x.shape), x)


@contextlib.contextmanager
def submitting(gpu, count):
    before = gpu.process.struct.end.submissions
    yield
    assert gpu.process.struct.end.submissions - before == count


def assert_as_the_reference(gpu, matrix, x, submissions=1):
    on_device = placed(gpu, matrix)
    assert on_device.placed and not len(on_device.data) and not len(on_device.placed.rest)
    with submitting(gpu, submissions):
        KERNELS.multiply(Matrices(on_device), inputs(x), len(x), out := Activations(len(x), matrix.rows))
    assert_same_bits(out.values, reference.multiply(matrix, reference.quantize(x)), KERNELS)


def test_the_device_passes_the_known_answer_test(gpu):
    with submitting(gpu, 3 * len(admission.every_form())):
        assert admission.computes_rightly(gpu)


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_references_bits_at_the_ends_of_its_range(gpu, name):
    noise, form = np.random.default_rng(1), FORMS[name]
    x = values(noise, "plain", 9, 1190) * np.float32([[1], [2**-61], [2**37], *[[1]] * 6])
    for rows in (x, x[:1], x[1:2]):
        assert_as_the_reference(gpu, admission.hard_matrix(noise, form, 1190), rows)
    for code_byte in (0x00, 0x80, 0xFF):  # the largest integers
        data = np.full(form.bytes_for(32, 32), code_byte, np.uint8)
        data[
            : {"powers": 32}.get(
                form.scaling, 128 if form.has_offsets or form.scaling_number in (2, 4) else 64
            )
        ] = 0x7F if form.scaling == "powers" else 0x3C
        assert_as_the_reference(gpu, Matrix(data, 32, 32, form), np.float32([[1] * 32, [-1] * 32]))


@settings(max_examples=200)
@given(
    seeds, flavours, flavours, batches, st.lists(sizes, min_size=1, max_size=3), sizes, forms, st.booleans()
)
def test_multiply(gpu, seed, flavour, weight_flavour, rows, outputs, width, form, add):
    noise = np.random.default_rng(seed)
    matrices = [some_matrix(noise, weight_flavour, count, width, form) for count in outputs]
    x, before = (
        values(noise, flavour, rows, width),
        [values(noise, flavour, rows, count) for count in outputs],
    )
    out = holding(np.concatenate(list(map(reference.pad, before)), 1))
    KERNELS.multiply(
        Matrices(*(partly_placed(gpu, noise, m) for m in matrices)), inputs(x), rows, out, 0.3, add
    )
    for matrix, onto, start in zip(matrices, before, np.cumsum([0, *map(padded, outputs)]), strict=False):
        expected = reference.multiply(matrix, reference.quantize(x), 0.3, onto if add else None)
        assert_same_bits(out.values[:, start:], expected, KERNELS)


@settings(max_examples=30)
@given(
    seeds, flavours, batches, st.integers(1, 4), st.sampled_from([32, 96]), st.sampled_from([32, 64]), forms
)
def test_each_head_has_its_own_matrix(gpu, seed, flavour, rows, heads, outputs, width, form):
    noise = np.random.default_rng(seed)
    stack, x = (
        some_matrix(noise, "plain", heads * outputs, width, form),
        values(noise, flavour, rows, heads * width),
    )
    expected, out = (Activations(rows, heads * outputs) for _ in range(2))
    KERNELS.multiply_heads(stack, heads, inputs(x), rows, expected)
    KERNELS.multiply_heads(partly_placed(gpu, noise, stack), heads, inputs(x), rows, out)
    assert_same_bits(out.values, expected.values, KERNELS)


def some_experts(noise, flavour, count, width, inner, form):
    shapes = (inner, width), (inner, width), (width, inner)
    return {n: [some_matrix(noise, flavour, *shape, form) for shape in shapes] for n in range(count)}


def run_experts(held, place, x, chosen, gates):
    batch = ExpertBatch(*x.shape, chosen.shape[1], inputs(x))
    batch.routing.experts[:], batch.routing.gates[:], batch.totals.values[:] = chosen, gates, 99
    table = ExpertTable(9, x.shape[1], {n: Expert(*map(place, matrices)) for n, matrices in held.items()})
    KERNELS.run_experts(table, batch, len(x))
    return batch.totals.values


@settings(max_examples=60)
@given(seeds, flavours, flavours, batches, sizes, sizes, st.integers(1, 8), st.integers(1, 4), forms)
def test_experts(gpu, seed, flavour, weight_flavour, rows, width, inner, count, per_row, form):
    noise = np.random.default_rng(seed)
    held, x = (
        some_experts(noise, weight_flavour, count, width, inner, form),
        values(noise, flavour, rows, width),
    )
    chosen, gates = reference.route(values(noise, "plain", 9, width), x, per_row)
    experts = {n: Expert(*matrices) for n, matrices in held.items()}
    totals = run_experts(held, lambda matrix: partly_placed(gpu, noise, matrix), x, chosen, gates)
    assert_same_bits(totals, reference.expert_totals(experts, reference.quantize(x), chosen, gates), KERNELS)


@pytest.mark.parametrize("rows", [1, 40])
def test_all_of_a_layers_experts_take_two_submissions_even_if_rotated(gpu, rows):
    noise = np.random.default_rng(0)
    form = msgspec.structs.replace(FORMS["pq2_0"], hadamard=Hadamard(64, noise.bytes(16), (2, 0, 3, 1)))
    held, x = some_experts(noise, "plain", 9, 128, 128, form), values(noise, "plain", rows, 128)
    routing = reference.route(values(noise, "plain", 9, 128), x, 4)
    with submitting(gpu, 2):
        totals = run_experts(held, lambda matrix: placed(gpu, matrix), x, *routing)
    assert totals.any() and np.array_equal(totals, run_experts(held, lambda matrix: matrix, x, *routing))
    assert_as_the_reference(gpu, held[0][0], x)


def test_any_bytes_from_a_peer_give_the_cpus_result_and_do_not_condemn_the_device(gpu):
    noise = np.random.default_rng(0)
    matrices = [some_matrix(noise, "plain", 64, 64, FORMS[name]) for name in ("q6_k", "q4_k", "q8")]
    tables = [
        ExpertTable(1, 64, {0: Expert(*each)}) for each in (matrices, [placed(gpu, m) for m in matrices])
    ]
    gpu.process.struct.sample_every = 1
    for scale in (np.nan, np.inf, 1e-40, 1e-30, 3e38, -1, 0):
        blocks = bytearray(noise.bytes(wire.call_sizes(64, 1, 1)[0]))
        blocks[32:36] = blocks[68:72] = np.float32(scale).tobytes()
        call = bytes(blocks), bytes(2), np.float32(1).tobytes()
        assert len({KERNELS.answer(table, ExpertBatch(1, 64, 1), 1, call) for table in tables}) == 1
        gpu.check_samples()
    gpu.process.struct.sample_every = 0
    assert gpu.rows_checked and not gpu.process.ending


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("q4", np.float16(np.inf)),
        ("iq4_xs", np.float16(np.nan)),
        ("ternary", np.float32(2**-37)),
        ("q6_k", np.float32(2**41)),
        ("mxfp4", np.uint8(91)),
        ("mxfp4", np.uint8(1)),
        ("mxfp4", np.uint8(169)),
    ],
)
def test_a_tensor_with_one_scale_outside_the_proof_stays_in_ram(gpu, name, scale):
    form = FORMS[name]
    matrix = admission.hard_matrix(np.random.default_rng(0), form, 32 * 9)
    assert placed(gpu, matrix).placed
    last = 2 * form.bytes_for(32, 32 * 9) + (0 if name == "ternary" else form.bytes_for(32, 32 * 8))
    matrix.data[last:].view(scale.dtype)[31] = scale
    assert not placed(gpu, matrix).placed


def test_large_products_go_in_pieces_short_submissions_and_parts_of_the_batch(gpu):
    noise, form = np.random.default_rng(0), FORMS["q8"]
    tall = KERNELS.pack(values(noise, "plain", 32 * 4200, 32), form)  # more than one piece
    x, expected, out = inputs(values(noise, "plain", 64, 32)), *(Activations(64, tall.rows) for _ in range(2))
    KERNELS.multiply(Matrices(tall), x, 64, expected)
    on_device = placed(gpu, tall)
    before = gpu.process.struct.requests, gpu.process.struct.end.submissions
    KERNELS.multiply(Matrices(on_device), x, 64, out)
    assert (gpu.process.struct.requests - before[0], gpu.process.struct.end.submissions - before[1]) == (2, 4)
    assert out.values.tobytes() == expected.values.tobytes()


def test_experts_with_more_rows_than_the_mailbox_holds(gpu):
    noise = np.random.default_rng(0)
    held, x = some_experts(noise, "plain", 9, 8192, 32, FORMS["q8"]), values(noise, "plain", 128, 8192)
    routing = reference.route(values(noise, "plain", 9, 8192), x, 4)
    with submitting(gpu, 4):
        totals = run_experts(held, lambda matrix: placed(gpu, matrix, 1), x, *routing)
    assert np.array_equal(totals, run_experts(held, lambda matrix: matrix, x, *routing))


def test_a_device_without_the_dot_product_gives_the_same_bits(faults):
    noise = np.random.default_rng(0)
    with open_gpu(faults.set(no_dot=1)) as gpu:
        for name in ("q4", "q8", "q2_k"):
            assert_as_the_reference(
                gpu, admission.hard_matrix(noise, FORMS[name], 300), values(noise, "plain", 3, 300)
            )


def test_the_validation_layers_would_report_a_mistake(faults):
    with pytest.raises(AssertionError, match="VUID"), open_gpu(faults.set(misuse=1)) as gpu:
        placed(gpu, admission.hard_matrix(np.random.default_rng(0), FORMS["q8"]))


@pytest.mark.parametrize("name", [name for name in WRONG_SHADERS if name != "flips bits"])
def test_a_wrong_shader_fails_the_known_answer_test(faults, name):
    with open_gpu(faults.use_shader(name), is_validated=False) as gpu:
        assert not admission.computes_rightly(gpu)


@pytest.mark.parametrize("has_ram", [True, False])
def test_the_cpu_finishes_what_a_lost_device_began(faults, has_ram):
    noise = np.random.default_rng(0)
    held, x = some_experts(noise, "plain", 9, 96, 64, FORMS["q8"]), values(noise, "plain", 5, 96)
    routing = reference.route(values(noise, "plain", 9, 96), x, 3)
    expected = run_experts(held, lambda matrix: matrix, x, *routing)
    with open_gpu(faults.set(submitting="lost 2")) as gpu:
        gpu.has_ram_for = lambda size: has_ram
        on_device = {matrix: placed(gpu, matrix, 2) for matrices in held.values() for matrix in matrices}
        for _ in range(2):
            assert np.array_equal(run_experts(held, on_device.get, x, *routing), expected)
        assert gpu.process.ending is Ending.LOST
        assert any(len(it.placed.rest) == it.placed.nbytes for it in on_device.values()) == has_ram


def test_dropped_tensors_give_their_memory_back(gpu):
    before = gpu.used(), gpu.memory().used
    matrix = Matrix(np.zeros(FORMS["q8"].bytes_for(8192, 8192), np.uint8), 8192, 8192, FORMS["q8"])
    on_device = placed(gpu, matrix)
    assert gpu.used() == before[0] + matrix.data.nbytes and gpu.memory().used > before[1]
    del on_device
    assert (gpu.used(), gpu.memory().used) == before


@given(st.lists(st.tuples(st.integers(1, 1024), st.booleans()), max_size=60), st.randoms())
def test_regions_never_overlap_and_empty_buffers_are_freed(steps, chance):
    addresses, buffers, live = iter(range(1024, 1 << 30, 1024)), set(), []
    allocator = Allocator(1024, lambda size: buffers.add(new := next(addresses)) or new, buffers.remove)
    for size, drops in steps:
        live.append(allocator.take(size))
        if drops:
            allocator.give_back(live.pop(chance.randrange(len(live))))
        spans = sorted((region.address, region.address + region.size) for region in live)
        assert all(one[1] <= other[0] for one, other in zip(spans, spans[1:], strict=False))  # noqa: RUF007
        assert all(region.offset + region.size <= 1024 for region in live)
        assert buffers == {region.buffer for region in live} and allocator.held_bytes == 1024 * len(buffers)


@pytest.mark.parametrize("has_dot", [False, True])
def test_the_shaders_are_their_sources_and_forbid_contraction(tmp_path, has_dot):
    shaders.compile_shaders(shaders.SOURCE, tmp_path)
    binary = shaders.FOLDER / shaders.binary_name(has_dot)
    assert binary.read_bytes() == (tmp_path / binary.name).read_bytes(), "run `make shaders`"
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", binary], check=True)
    lines = [line.split() for line in subprocess.check_output(["spirv-dis", binary], text=True).splitlines()]
    on_floats = [
        words for words in lines if len(words) > 3 and words[2].startswith("OpF") and "float" in words[3]
    ]
    arithmetic = {words[0]: words[2] for words in on_floats if not words[2].startswith("OpFunction")}
    assert sorted(arithmetic.values()) == ["OpFAdd", "OpFMul"]
    assert arithmetic.keys() <= {words[1] for words in lines if words[-1:] == ["NoContraction"]}
    assert any(words[-2:] == ["RoundingModeRTE", "32"] for words in lines)
    assert any("OpSDot" in words for words in lines) == has_dot
