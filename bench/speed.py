"""Granite on Potluck beside llama.cpp and ik_llama.cpp, taking turns within one run.

    python -m bench.speed --llama-bench PATH [--ik-bench PATH] --q8 Q8_0.gguf --q4 Q4_0.gguf

For AVX2 on both sides, add `--kernels avx2` and give a llama-bench that was built for AVX2.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench.common import bench_home, ensure_model, llama_bench
from tests.support.processes import potluck_json

TESTS = {
    "prompt": "prompt, 512",
    "generation": "generation, 128",
    "generation_after_context": "generation after 2,048",
}


def peer_speeds(name: str, program: Path, model: Path, threads: int) -> list[float]:
    command: list[object] = [program, "-m", model, "-t", threads]
    if name == "llama.cpp":
        deep = llama_bench([*command, "-p", 0, "-n", 128, "-d", 2048])
        return [*llama_bench([*command, "-p", 512, "-n", 128]), *deep]
    return llama_bench([*command, "-rtr", 1, "-p", 512, "-n", 128, "-gp", "2048,128"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--llama-bench", "--ik-bench", "--q8", "--q4"):
        parser.add_argument(flag, type=Path, required=flag == "--llama-bench")
    parser.add_argument("--kernels", default="")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    peers = {"llama.cpp": arguments.llama_bench} | (
        {"ik_llama.cpp": arguments.ik_bench} if arguments.ik_bench else {}
    )
    files = {precision: file for precision in ("q4", "q8") if (file := getattr(arguments, precision))}
    if not files:
        parser.error("give --q8, --q4 or both")

    for precision, file in files.items():
        root, ours, theirs = ensure_model(precision)["root"], [], defaultdict(list)
        for _ in range(arguments.rounds):
            for name, program in peers.items():
                theirs[name].append(peer_speeds(name, program, file, arguments.threads))
            command = "bench", root, "--threads", arguments.threads
            ours.append(potluck_json(bench_home(), *command, POTLUCK_KERNELS=arguments.kernels))

        print(f"\n| {precision}, {ours[0]['kernels']} | Potluck |", *(f"{name} | ratio |" for name in peers))
        print("| --- | --- |", *("--- | --- |" for _ in peers))
        for column, (key, title) in enumerate(TESTS.items()):
            own = median(run[key] for run in ours)
            others = (median(run[column] for run in theirs[name]) for name in peers)
            print(f"| {title} | {own:.0f} |", *(f"{other:.0f} | {own / other:.2f} |" for other in others))
        reading = median(run["generation"] * run["bytes_per_token"] for run in ours)
        bandwidth = median(run["memory_bandwidth"] for run in ours)
        print(
            f"\nWeights read at {reading / 1e9:.1f} GB/s, {reading / bandwidth:.0%} of "
            f"{bandwidth / 1e9:.1f} GB/s",
            flush=True,
        )


if __name__ == "__main__":
    main()
