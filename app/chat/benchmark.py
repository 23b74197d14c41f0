"""`potluck bench`: a model's speed on the CPU, and then with the graphics card if there is one."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from app.engine import bench
from app.engine.kernels.operations import Kernels
from app.engine.pack import Pack
from app.engine.self_test import known_answer
from app.engine.session import BaseSession, Session
from app.engine.state import Experts
from app.jobs import Job
from app.messages.gpu import GpuCode
from app.schema.requests import RunOptions
from app.schema.results import Benchmark, GpuBenchmark
from app.swarm.client.runner import ModelRunner
from app.swarm.gpu.offer import CHAT, card_rate
from app.swarm.gpu.placement import place_model
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights, PackedModel

_PATIENCE_S = 15  # for generating on a slow device


class _Loaded(NamedTuple):
    pack: Pack
    session: BaseSession
    experts: Experts


def run_benchmark(
    registry: ModelRegistry, runner: ModelRunner, packed: PackedModel | None, threads: int, job: Job
) -> Benchmark:
    """Without a model, on random weights. No reply may run meanwhile."""
    gpu, kernels = registry.gpu, Kernels(threads)

    @contextlib.contextmanager
    def loaded() -> Iterator[_Loaded]:
        if packed:
            with runner.start(
                packed, RunOptions("local", threads=threads), LoadedWeights(), 0, job
            ) as executor:
                yield _Loaded(packed.pack, executor.session, executor.experts)
        else:
            runner.unload()  # which frees the card
            pack, tensors = bench.random_tensors(kernels, "q4")
            model, experts = bench.whole_model(kernels, pack, place_model(gpu.for_chat(pack), pack, tensors))
            yield _Loaded(pack, Session(model, pack.shape), experts)

    def on_cpu() -> Benchmark:
        bandwidth = bench.memory_bandwidth(kernels)
        with gpu.withheld(), loaded() as (pack, session, experts):
            speeds = bench.measure(session, pack.shape, kernels, experts, job.check)
        name = registry.name_of(packed.root) if packed else "Random weights in the shape of Granite 1B"
        facts = name, pack.precision, kernels.name, kernels.threads, known_answer(kernels)
        return Benchmark(*facts, *speeds, bench.bytes_per_token(pack), bandwidth)

    def on_card() -> GpuBenchmark | None:
        with loaded() as (pack, session, experts):
            if not (speed := gpu.for_chat(pack).speed):
                return None
            affordable = max(2, int(_PATIENCE_S * card_rate(speed, pack) / bench.bytes_per_token(pack)))
            counts = min(4 * affordable, bench.PROMPT_TOKENS), min(affordable, bench.GENERATED_TOKENS)
            trial = bench.Trial(session, pack.shape, kernels, experts, job.check)
            generation = trial.tokens_per_s(1, counts[1], after=1)
            speeds = trial.tokens_per_s(counts[0]), generation
            return (
                GpuBenchmark(gpu.status().name, size, *counts, *speeds) if (size := gpu.used(CHAT)) else None
            )

    result = on_cpu()
    gpu.examine(job)
    result.gpu = on_card() if gpu.status().state == "ready" else None
    status = gpu.status()
    is_left_out = status.state == "ready" and not result.gpu
    result.gpu_summary = GpuCode.NOT_FOR_MODEL(name=status.name) if is_left_out else status.summary
    return result
