"""Measures the engine as llama-bench measures its own: random tokens, and no sampling."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.engine.experts import LocalExperts
from app.engine.families import granitemoe
from app.engine.formats import FORMATS, padded
from app.engine.kernels.buffers import Activations, Bytes, Matrices, Matrix, zeros
from app.engine.kernels.operations import Kernels
from app.engine.pack import Pack, describe, tensor_path
from app.engine.precision import choose_formats
from app.engine.session import Session
from app.engine.state import Experts, Model
from app.engine.tensors import Role

PROMPT_TOKENS, GENERATED_TOKENS, LONG_CONTEXT = 512, 128, 2048
_BANDWIDTH_BYTES = 512 << 20  # far more than any cache
# Granite 3.1 1B-A400M
_SAMPLE = granitemoe.Config(
    vocab_size=49155,
    hidden_size=1024,
    intermediate_size=512,
    num_hidden_layers=24,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=64,
    max_position_embeddings=4096,
    tie_word_embeddings=True,
    num_local_experts=32,
    num_experts_per_tok=8,
    attention_multiplier=1 / 64,
    residual_multiplier=0.02,
)


class Speeds(NamedTuple):
    """Tokens a second."""

    prompt: float
    generation: float
    generation_after_context: float


def memory_bandwidth(kernels: Kernels) -> float:
    """Bytes a second that these threads can read while doing nothing else: the median of nine passes."""
    memory = zeros((_BANDWIDTH_BYTES,), np.uint8, dense=True)
    memory[:] = 1
    return sorted(memory.nbytes / _timed(lambda: kernels.read_through(memory)) for _ in range(9))[4]


def weight_rate(kernels: Kernels) -> int:
    """Roughly the bytes of weights a second that one row goes through, as a power of two."""
    form, size = FORMATS["q4"], 4096
    data = zeros((form.bytes_for(size, size),), np.uint8)
    data[:] = 0x33
    matrix, x, out = Matrices(Matrix(data, size, size, form)), Activations(1, size), Activations(1, size)
    seconds = min(_timed(lambda: kernels.multiply(matrix, x, 1, out)) for _ in range(3))
    return 1 << int(data.nbytes / seconds).bit_length() - 1


def bytes_per_token(pack: Pack) -> int:
    """Of weights. An embedding table that is not also the head is read only one row at a time."""
    dense = sum(pack.sizes[name] for name in pack.dense_names if pack.specs[name].role is not Role.EMBEDDING)
    return dense + int(pack.expert_bytes.sum()) * pack.shape.experts_per_row // max(pack.shape.experts, 1)


def random_model(kernels: Kernels, precision: str) -> tuple[Pack, Model, Experts]:
    specs, noise = list(_SAMPLE.tensors()), np.random.default_rng(0)
    formats = choose_formats(specs, precision)
    sizes = {tensor_path(s.name): FORMATS[formats[s.name]].bytes_for(s.rows, s.columns) for s in specs}
    pack = Pack(describe("granitemoe", precision, _SAMPLE, formats), sizes)
    tensors = pack.allocate(pack.specs)
    tiles: dict[tuple[str, int], Bytes] = {}
    for spec in specs:
        name, columns = formats[spec.name], padded(spec.columns)
        if spec.role is Role.EXACT:
            tensors[spec.name].view(np.float32)[:] = noise.standard_normal(spec.rows * columns)
            continue
        if (name, columns) not in tiles:
            tiles[name, columns] = kernels.pack(
                noise.normal(0, 1 / 32, (512, columns)).astype(np.float32), FORMATS[name]
            ).data
        tensors[spec.name][:] = np.resize(tiles[name, columns], len(tensors[spec.name]))
    experts = {number: pack.expert(number, tensors) for number in range(len(pack.expert_names))}
    return pack, pack.model(tensors), LocalExperts(kernels, pack.shape, experts)


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(
    pack: Pack, model: Model, kernels: Kernels, experts: Experts, check: Callable[[], None]
) -> Speeds:
    session, chance = Session(model, pack.shape), random.Random(0)

    def feed(count: int, times: int = 1) -> None:
        for _ in range(times):
            session.feed(
                [chance.randrange(pack.shape.vocabulary) for _ in range(count)], kernels, experts, check
            )

    feed(LONG_CONTEXT)  # which also warms everything up
    after_context = GENERATED_TOKENS / _timed(lambda: feed(1, GENERATED_TOKENS))
    session.tokens.clear()
    generation = GENERATED_TOKENS / _timed(lambda: feed(1, GENERATED_TOKENS))
    session.tokens.clear()
    return Speeds(PROMPT_TOKENS / _timed(lambda: feed(PROMPT_TOKENS)), generation, after_context)
