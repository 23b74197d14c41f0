"""Weights that are stored rotated, as those of Ternary Bonsai 2."""

import re

import msgspec
import numpy as np
import pytest

from app.engine.acceptance import open_checkpoint, refusal
from app.engine.formats import FORMATS, Hadamard
from app.engine.kernels.buffers import Activations, Expert, ExpertBatch, ExpertTable, Matrices, Matrix
from app.engine.kernels.library import kernel_sets
from app.engine.kernels.operations import Kernels
from app.engine.operation_sets import OPERATION_SETS
from app.engine.pack import Pack, tensor_path
from app.engine.packing import Packer
from app.errors import PotluckError
from app.messages.engine import EngineCode
from tests.support import factored_reference, reference
from tests.support.conversions import convert
from tests.support.loaded import Loaded

SIZE, TOKENS = 32, range(3, 40)
FOLDED = r"output\.|blk\.\d+\.(attn_(qkv|gate|q|k|v|output)|ssm_out|ffn_(gate|up|down))\."
SHAPE = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_value_head_dim": 32}
SHAPE |= {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}


def rotated_model():
    """Each matrix W becomes W R^-1, with R = H diag(signs) / sqrt(size) and H written out."""
    model, noise, signs = convert("qwen35", **SHAPE), np.random.default_rng(0), {}
    grouped = convert("qwen35", tile=False, **SHAPE).tensors
    sylvester = np.array([[(-1) ** (i & j).bit_count() for j in range(SIZE)] for i in range(SIZE)])
    names = [name for name in model.tensors if re.match(FOLDED, name) and name.endswith("weight")]
    for name in [*names, "token_embd.weight"]:
        weights = grouped[name] if "ssm_out" in name else model.tensors[name]
        own = signs.setdefault(weights.shape[1], noise.choice([-1, 1], weights.shape[1]))
        rotated = (weights * own).reshape(-1, SIZE) @ sylvester / SIZE**0.5
        model.tensors[name] = rotated.reshape(weights.shape).astype(np.float32)
    declared = {
        "version": 1,
        "block_size": SIZE,
        "transform": "normalized-sylvester-walsh-hadamard",
        "axis": "input-last-dimension",
        "sign_mode": "explicit",
        "weight_names": names,
        "inverse_weight_names": ["token_embd.weight"],
        "sign_widths": list(signs),
        "sign_values": np.concatenate(list(signs.values())).tolist(),
        "gdn_v_grouped": True,
    }
    model.others |= {f"prism.hadamard.{key}": value for key, value in declared.items()}
    return model


def test_a_rotated_file_scores_as_the_model_that_it_was_made_from(tmp_path):
    def logits(model, **changed):
        model.others |= {f"prism.hadamard.{key}": value for key, value in changed.items()}
        loaded = Loaded(model.write(tmp_path / "model.gguf"), "q8")
        assert loaded.pack.operation_sets == ({"hadamard"} if model.others else set())
        return loaded.logits(TOKENS)[:, :94]  # the rest of the head is zero

    def error(model, **changed):
        return np.median(np.abs(logits(model, **changed) - expected))

    expected, noise = logits(plain := convert("qwen35", **SHAPE)), np.random.default_rng(0)
    # A change far below a step of 8 bits, so that only the rounding differs.
    for name, weights in plain.tensors.items():
        if weights.ndim == 2:
            plain.tensors[name] = (weights * noise.normal(1, 0.003, weights.shape)).astype(np.float32)
    rounding = error(plain)
    assert error(rotated_model()) < 2 * rounding
    for changed in ({"gdn_v_grouped": False}, {"sign_mode": "identity"}, {"inverse_weight_names": None}):
        assert error(rotated_model(), **changed) > 6 * rounding


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("version", 3),
        ("transform", "paley"),
        ("axis", None),
        ("block_size", 48),
        ("block_size", 64),
        ("sign_widths", [64]),
        ("sign_values", [0, 1]),
        ("weight_names", ["blk.0.attn_norm.weight"]),
        ("weight_names", ["blk.0.ffn_up.weight"]),
        ("weight_names", ["blk.9.ffn_down.weight"]),
        ("weight_names", ["token_embd.weight"]),
        ("inverse_weight_names", ["output.weight"]),
        ("tied_output", True),
        ("seed", 7),
    ],
)
def test_a_rotation_that_is_not_understood_is_refused(tmp_path, key, value):
    model = rotated_model()
    model.others[f"prism.hadamard.{key}"] = value
    assert refusal(model.write(tmp_path / "rotated.gguf")).code is EngineCode.GGUF_ROTATION_UNKNOWN


@pytest.mark.parametrize("tensor", ["mlp.up_proj", "mlp.down_proj"])
def test_a_pack_whose_transforms_do_not_fit_is_refused(tmp_path, tensor):
    packer = Packer(open_checkpoint(rotated_model().write(tmp_path / "rotated.gguf")), "q8")
    file = msgspec.json.decode(packer.description())
    other = "q8" if "up" in tensor else file["tensors"]["lm_head.weight"]
    file["tensors"][f"model.layers.0.{tensor}.weight"] = other
    with pytest.raises(PotluckError) as refused:
        Pack(msgspec.json.encode(file), {tensor_path(name): size for name, size in packer.sizes.items()})
    assert refused.value.message.code is EngineCode.PACK_MALFORMED


@pytest.mark.parametrize("rows", [1, 7])
def test_every_kernel_set_gives_the_references_bits(rows):
    noise, width, inner = np.random.default_rng(0), 2048, 96

    def matrix(count, columns, how):
        form = msgspec.structs.replace(FORMATS["pq2_0"], hadamard=how)
        return Matrix(factored_reference.random_bytes(noise, count, columns, form), count, columns, form)

    first, second = Hadamard(1024, noise.bytes(256)), Hadamard(32, noise.bytes(256), tuple(range(64))[::-1])
    parts = [matrix(inner, width, how) for how in (first, first, msgspec.UNSET, second)]
    down = matrix(width, inner, Hadamard(32, noise.bytes(12), (2, 0, 1)))
    experts = {0: Expert(parts[0], parts[1], down), 1: Expert(parts[2], parts[2], down)}
    x, batch = reference.embed(parts[0], range(rows), 30), ExpertBatch(rows, width, 2)
    batch.routing.experts[:], batch.routing.gates[:] = [1, 0], 0.5
    products = np.concatenate([reference.multiply(part, reference.quantize(x)) for part in parts], axis=1)
    totals = reference.expert_totals(
        experts, reference.quantize(x), batch.routing.experts, batch.routing.gates
    )
    for name in kernel_sets():
        kernels, out = Kernels(3, name), Activations(rows, 4 * inner)
        kernels.embed(parts[0], range(rows), 30, batch.inputs)
        kernels.quantize(batch.inputs, rows)
        kernels.multiply(Matrices(*parts), batch.inputs, rows, out)
        kernels.run_experts(ExpertTable(2, width, experts), batch, rows)
        assert batch.inputs.values.tobytes() == x.tobytes(), name
        assert out.values.tobytes() == products.tobytes(), name
        np.testing.assert_array_equal(batch.totals.values, totals, name)
        assert OPERATION_SETS["hadamard"].known_answer(kernels) == "72c71dfdb1f9d5b3e1138b3dde9cc522"


def test_a_donor_computes_the_same_logits_from_rotated_weights(nodes, tmp_path):
    origin = nodes("origin")
    root = origin.add(rotated_model().write(tmp_path / "rotated.gguf")).root
    expected = origin.chat(root, 10, split="local").logits_sha256
    reply = nodes("chatter", origin.serve(ram=10**8)).chat(root, 10, split="layers", ram=0)
    assert (reply.peers_used, reply.logits_sha256) == (1, expected)
