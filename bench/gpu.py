"""The graphics card beside the CPU, taking turns within one run, on random weights in `q4`.

    python -m bench.gpu [--shape dense-8b] [--bandwidth GB/S] [--llama-bench PATH]

`--bandwidth` is the card's, from its data sheet. `--llama-bench` is one that was built with Vulkan.
For Mesa's software device, set POTLUCK_GPU=force and add `--prompt 16 --tokens 2`.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import gguf

from app.clock import SYSTEM_CLOCK
from app.engine import bench
from app.engine.gpu.tensors import Gpu
from app.engine.kernels.operations import Kernels
from app.engine.session import Session
from app.jobs import Job
from app.swarm.gpu.offer import CHAT
from app.swarm.gpu.placement import place_model
from app.swarm.gpu.service import GpuService
from bench.common import bench_home, llama_bench
from bench.shapes import DENSE_8B, GRANITE_1B, SMOLLM2_135M, as_type, config_of, write_gguf

SHAPES = {"dense-8b": DENSE_8B, "granite": GRANITE_1B, "smollm2": SMOLLM2_135M}


def traffic(gpu: Gpu) -> list[int]:
    counts = gpu.process.struct
    return [counts.end.submissions, counts.bytes_sent, counts.bytes_received]


def q4_0_file(folder: Path, raw: dict[str, Any]) -> Path:
    """As llama-quantize does, it takes Q8_0 for a head that is too narrow for Q6_K."""
    kinds = gguf.GGMLQuantizationType
    special = {"output.weight": as_type(kinds.Q8_0)} if raw["hidden_size"] % 256 else {}
    untied = raw | {"tie_word_embeddings": False}  # of which a token reads as much
    return write_gguf(folder / "Q4_0.gguf", untied, as_type(kinds.Q4_0), special.get)


def compare(service: GpuService, arguments: argparse.Namespace, peer: list[object] | None) -> None:
    raw, kernels = SHAPES[arguments.shape], Kernels(arguments.threads)
    pack, tensors = bench.random_tensors(kernels, "q4", raw["model_type"], config_of(raw))
    service.examine(Job())
    if not (gpu := (offer := service.for_chat(pack)).gpu):
        raise SystemExit(f"{service.status().summary} For this shape it is not used.")
    trials, logits = {}, set()
    for name, weights in (("CPU", tensors), ("card", place_model(offer, pack, tensors))):
        model, experts = bench.whole_model(kernels, pack, weights)
        session = Session(model, pack.shape)
        logits.add(b"".join(session.feed(tokens, kernels, experts).tobytes() for tokens in ([1, 2, 3], [4])))
        trials[name] = bench.Trial(session, pack.shape, kernels, experts, lambda: None)
    print(f"{gpu.device.name} ({gpu.device.driver}) has {service.used(CHAT) / 1e6:,.0f} MB of the weights.")
    print(f"Its logits {'equal' if len(logits) == 1 else 'DIFFER FROM'} the CPU's.\n")

    tests = {"prompt": (arguments.prompt, 1), "generation": (1, arguments.tokens)}
    rounds: dict[tuple[str, str], list[float]] = {}
    counts = {}
    for _ in range(arguments.rounds):
        for test, (count, times) in tests.items():
            before = traffic(gpu)
            for name, trial in trials.items():
                rounds.setdefault((test, name), []).append(trial.tokens_per_s(count, times))
            counts[test] = [
                (now - then) / (count * times) for now, then in zip(traffic(gpu), before, strict=True)
            ]
        for test, speed in zip(tests, llama_bench(peer) if peer else (), strict=False):
            rounds.setdefault((test, "llama.cpp"), []).append(speed)

    others = ["CPU", *["llama.cpp"] * bool(peer)]
    headings = [part for name in others for part in (name, "ratio")]
    print("| tokens a second | card |", *(f"{heading} |" for heading in headings), end=" ")
    print("submissions a token | kB to the card | kB from it |\n|", *["--- |"] * (5 + len(headings)))
    for test in tests:
        own, (submissions, sent, received) = median(rounds[test, "card"]), counts[test]
        speeds = (median(rounds[test, name]) for name in others)
        print(f"| {test} | {own:.3g} |", *(f"{speed:.4g} | {own / speed:.2g} |" for speed in speeds), end=" ")
        print(f"{submissions:.3g} | {sent / 1e3:,.0f} | {received / 1e3:,.0f} |")
    assert offer.speed
    share = (
        f", {offer.speed.rate / arguments.bandwidth / 1e9:.0%} of its bandwidth"
        if arguments.bandwidth
        else ""
    )
    print(f"\nWhen it was admitted, a product read {offer.speed.rate / 1e9:.3g} GB/s{share},", end=" ")
    print(f"and a request took {offer.speed.request_s * 1e6:.0f} µs besides.")
    if len(logits) > 1 or gpu.process.ending:
        raise SystemExit(f"The card has failed. {service.status().summary}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="dense-8b")
    parser.add_argument("--bandwidth", type=float)
    parser.add_argument("--llama-bench", type=Path)
    for flag, default in (("--prompt", 512), ("--tokens", 128), ("--rounds", 3), ("--threads", 0)):
        parser.add_argument(flag, type=int, default=default)
    arguments, peer = parser.parse_args(), None
    if arguments.llama_bench and arguments.shape == "granite":
        parser.error("llama.cpp is compared on the dense shapes")
    bench_home().mkdir(parents=True, exist_ok=True)
    service = GpuService(bench_home(), SYSTEM_CLOCK, lambda: None)
    with contextlib.closing(service), tempfile.TemporaryDirectory() as folder:
        if arguments.llama_bench:
            file = q4_0_file(Path(folder), SHAPES[arguments.shape])
            peer = [
                arguments.llama_bench,
                "-m",
                file,
                "-ngl",
                999,
                "-p",
                arguments.prompt,
                "-n",
                arguments.tokens,
            ]
        with service.reporting_to(Job()):
            compare(service, arguments, peer)


if __name__ == "__main__":
    main()
