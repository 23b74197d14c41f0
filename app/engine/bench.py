"""Measures the engine as llama-bench measures its own: random tokens, and no sampling."""

import functools
import random
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.engine.experts import LocalExperts, expert_tables
from app.engine.families import granitemoe
from app.engine.families.config import DecoderConfig
from app.engine.formats import FORMATS, padded
from app.engine.kernels.buffers import Activations, Bytes, Matrices, Matrix, zeros
from app.engine.kernels.operations import Kernels
from app.engine.model import Model
from app.engine.pack import Pack, describe, tensor_path
from app.engine.precision import choose_format
from app.engine.quantized_layout import Coded
from app.engine.session import BaseSession
from app.engine.state import Experts, Shape
from app.engine.tensors import Role, Tensors

PROMPT_TOKENS, GENERATED_TOKENS, LONG_CONTEXT = 512, 128, 2048
_BANDWIDTH_BYTES = 512 << 20  # far more than any cache
_PROBE_S = 0.1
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


@functools.cache
def weight_rate(threads: int, kernel_set: str) -> int:
    """The bytes of weights a second that one row goes through, when no cache holds them."""
    kernels, form, side, count = Kernels(threads, kernel_set), FORMATS["q4"], 1024, 128
    data = zeros((form.bytes_for(count * side, side),), np.uint8, dense=True)
    data[:] = 0x33
    x = Activations(1, side)

    def seconds(parts: int, most_passes: int) -> float:
        rows = count * side // parts
        matrices = [Matrices(Matrix(part, rows, side, form)) for part in np.split(data, parts)]
        out, passes = Activations(1, rows), list[float]()

        def read_all() -> None:
            for matrix in matrices:
                kernels.multiply(matrix, x, 1, out)

        while len(passes) < most_passes and sum(passes) < _PROBE_S:
            passes.append(_timed(read_all))
        return statistics.median(passes)

    # A model's many small matrices are read more slowly than one large one. But each call also waits for
    # the interpreter, so the large one bounds what another busy thread can do to the result.
    return int(data.nbytes / min(seconds(count, 15), 2 * seconds(1, 5)))


def bytes_per_token(pack: Pack) -> int:
    return pack.end_work + int(pack.layer_work.sum())


def random_model(
    kernels: Kernels, precision: str, family: str = "granitemoe", config: DecoderConfig = _SAMPLE
) -> tuple[Pack, Model, Experts]:
    pack, tensors = random_tensors(kernels, precision, family, config)
    return pack, *whole_model(kernels, pack, tensors)


def whole_model(kernels: Kernels, pack: Pack, tensors: Tensors) -> tuple[Model, Experts]:
    experts = {number: pack.expert(number, tensors) for number in range(len(pack.expert_names))}
    return pack.model(tensors), LocalExperts(kernels, expert_tables(pack.shape, experts))


def random_tensors(
    kernels: Kernels, precision: str, family: str = "granitemoe", config: DecoderConfig = _SAMPLE
) -> tuple[Pack, dict[str, Bytes]]:
    specs, noise = list(config.tensors()), np.random.default_rng(0)
    formats = {
        spec.name: choose_format(spec, "q4" if precision == "ternary" else precision) for spec in specs
    }
    if precision == "ternary":
        formats |= {s.name: precision for s in specs if s.layer is not None and s.role is not Role.EXACT}
    sizes = {tensor_path(s.name): FORMATS[formats[s.name]].bytes_for(s.rows, s.columns) for s in specs}
    pack = Pack(describe(family, precision, config, formats), sizes)
    tensors = pack.allocate(pack.specs)

    @functools.cache
    def tiles(name: str, shape: tuple[int, int]) -> Bytes:
        if name != "ternary":
            return kernels.pack(noise.normal(0, 1 / 32, shape).astype(np.float32), FORMATS[name]).data
        coded = Coded(
            noise.integers(0, 3, shape, np.uint8), (), (np.full((shape[0], 1), 1 / 32, np.float32),)
        )
        return np.frombuffer(coded.lay_out(FORMATS[name]), np.uint8)

    for spec in specs:
        memory, columns = tensors[spec.name], padded(spec.columns)
        if spec.role is Role.EXACT:
            memory.view(np.float32)[:] = noise.standard_normal(spec.rows * columns)
        else:
            memory[:] = np.resize(tiles(formats[spec.name], (512, columns)), len(memory))
    return pack, tensors


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Trial:
    """Feeds one model random tokens."""

    def __init__(
        self,
        session: BaseSession,
        shape: Shape,
        kernels: Kernels,
        experts: Experts,
        check: Callable[[], None],
    ) -> None:
        self._session, self._vocabulary, self._engine = session, shape.vocabulary, (kernels, experts, check)
        self._chance = random.Random(0)

    def tokens_per_s(self, count: int, times: int = 1, after: int = 0) -> float:
        """Of so many feeds of `count` tokens, in a conversation that has `after` before them."""

        def feed(count: int, times: int) -> None:
            for _ in range(times if count else 0):
                self._session.feed(
                    [self._chance.randrange(self._vocabulary) for _ in range(count)], *self._engine
                )

        self._session.tokens.clear()
        feed(after, 1)
        return count * times / _timed(lambda: feed(count, times))


def measure(
    session: BaseSession, shape: Shape, kernels: Kernels, experts: Experts, check: Callable[[], None]
) -> Speeds:
    trial = Trial(session, shape, kernels, experts, check)
    after_context = trial.tokens_per_s(1, GENERATED_TOKENS, LONG_CONTEXT)  # which also warms everything up
    generation = trial.tokens_per_s(1, GENERATED_TOKENS)
    return Speeds(trial.tokens_per_s(PROMPT_TOKENS), generation, after_context)
