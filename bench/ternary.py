"""Random ternary weights in the shapes of the BitNet models, beside llama.cpp, ik_llama.cpp and our own q4.

python -m bench.ternary --llama-bench PATH [--ik-bench PATH]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import gguf
import numpy as np

from app.engine.kernels.operations import Kernels
from bench.common import llama_bench
from bench.shapes import (
    BITNET_2B,
    BITNET_LARGE,
    GENERATED,
    PROMPT,
    Layout,
    as_type,
    random_run,
    write_gguf,
)


def ik_type(number: int, scale: type, bytes_for_64: int) -> Layout:
    """A row of its ternary types is one scale, and then codes."""

    def rows(columns: int) -> np.ndarray:
        codes = np.random.default_rng(0).choice(
            [0x00, 0x19, 0x55, 0x62, 0xA4], (257, columns // 64 * bytes_for_64)
        )
        return np.hstack([np.full((257, 1), 0.02, scale).view(np.uint8), codes.astype(np.uint8)])

    return number, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-bench", type=Path, required=True)
    parser.add_argument("--ik-bench", type=Path)
    parser.add_argument("--kernels", default="")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    kernels = Kernels(arguments.threads, arguments.kernels)
    peers = {
        "llama.cpp TQ2_0": ([arguments.llama_bench], as_type(gguf.GGMLQuantizationType.TQ2_0, ternary=True))
    }
    if arguments.ik_bench:
        peers["ik IQ2_BN"] = [arguments.ik_bench, "-rtr", 1], ik_type(135, np.float32, 16)
        peers["ik IQ1_BN"] = [arguments.ik_bench, "-rtr", 1], ik_type(134, np.float16, 13)
    for title, raw in (("0.7B", BITNET_LARGE), ("2.4B", BITNET_2B)):
        with tempfile.TemporaryDirectory() as folder:
            runs = {
                f"Potluck {precision}": random_run(kernels, raw, precision) for precision in ("ternary", "q4")
            }
            for name, (command, layout) in peers.items():
                file = write_gguf(Path(folder, f"{name}.gguf"), raw, layout)
                runs[name] = partial(
                    llama_bench,
                    [*command, "-m", file, "-t", arguments.threads, "-p", PROMPT, "-n", GENERATED],
                )
            rounds = np.array([[run() for run in runs.values()] for _ in range(arguments.rounds)])
        speeds = [[median(column) for column in each.T] for each in rounds.swapaxes(0, 1)]
        print(f"\n| {title}, {kernels.name} | prompt | ratio | generation | ratio |")
        print("| --- " * 5 + "|")
        for name, rates in zip(runs, speeds, strict=True):
            cells = (f"{rate:.1f} | {own / rate:.2f} |" for rate, own in zip(rates, speeds[0], strict=True))
            print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
