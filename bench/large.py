"""Models of 10 and 13 billion random weights on small donors. Needs GNU time, 35 GB of disk and 20 GB of RAM.

python -m bench.large [--llama-bench PATH] [--only NAME]
"""

import argparse
import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import gguf

from app.engine.kernels.operations import Kernels
from bench.common import llama_bench, measured, peak_memory
from bench.shapes import (
    FALCON3_10B,
    GENERATED,
    PROMPT,
    QWEN3_30B,
    as_type,
    random_run,
    write_checkpoint,
    write_gguf,
)
from tests.support.processes import Serving, potluck_json

QWEN3_13B = QWEN3_30B | {"num_hidden_layers": 20}
GREEDY = "--raw", "--max-tokens", 32, "--temperature", 0


def add(home: Path, raw: dict[str, Any], ternary: bool = False) -> str:
    weights = write_checkpoint(folder := home.with_name("checkpoint"), raw, ternary)
    before = os.times()
    added, seconds, peak = measured(home, "add", folder, "--precision", "q4")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])  # of children, which other programs disturb less
    shutil.rmtree(folder)
    print(
        f"Adding {weights / 1e9:.1f} billion weights: {seconds:.0f} s, "
        f"{cpu / weights * 1e9:.1f} s of CPU a billion, {peak / 1e6:.0f} MB of memory; "
        f"the pack is {added['bytes'] / 1e9:.2f} GB",
        flush=True,
    )
    return added["root"]


def on_donors(folder: Path, root: str, count: int, ram: str, splits: list[str]) -> None:
    words = "chat", root, "--prompt", "Once upon a time, in a small village by the sea,", *GREEDY
    local = potluck_json(folder / "origin", *words, "--split", "local")
    print(f"Alone: {local['tokens_per_s']:.1f} tokens/s", flush=True)
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(Serving(folder / "origin", "--ram", 0))]

        def peers() -> list[str]:
            return [word for node in nodes for word in ("--peer", node.address)]

        for number in range(count):
            quotas = "--ram", ram, "--disk", ram
            donor = Serving(folder / f"donor{number}", "--model", root, *quotas, *peers(), wait=False)
            nodes.append(stack.enter_context(donor))
            donor.wait_ready(1800)
        for split in splits:
            reply, _, peak = measured(folder / f"by-{split}", *words, "--split", split, "--ram", 0, *peers())
            assert reply["logits_sha256"] == local["logits_sha256"]
            print(
                f"By {split} on {reply['peers_used']} of {count} donors of {ram}: the same logits, "
                f"{reply['tokens_per_s']:.1f} tokens/s; the chatter peaks at {peak / 1e6:.0f} MB, "
                f"and a donor at {max(peak_memory(node.process.pid) for node in nodes[1:]) / 1e6:.0f} MB",
                flush=True,
            )
    for number in range(count):
        shutil.rmtree(folder / f"donor{number}")


def ternary(folder: Path, arguments: argparse.Namespace) -> None:
    on_donors(folder, add(folder / "origin", FALCON3_10B, ternary=True), 3, "1GB", ["layers"])


def adding(folder: Path, arguments: argparse.Namespace) -> None:
    for raw in (QWEN3_30B | {"num_hidden_layers": 4}, QWEN3_13B):
        add(folder / "origin", raw)
        shutil.rmtree(folder / "origin")


def q4_0_file(folder: Path) -> Path:
    return write_gguf(folder / "Q4_0.gguf", QWEN3_13B, as_type(gguf.GGMLQuantizationType.Q4_0))


def mixture(folder: Path, arguments: argparse.Namespace) -> None:
    added, seconds, peak = measured(folder / "origin", "add", file := q4_0_file(folder))
    file.unlink()
    print(f"Adding {added['bytes'] / 1e9:.2f} GB from GGUF: {seconds:.0f} s, {peak / 1e6:.0f} MB", flush=True)
    on_donors(folder, added["root"], 5, "2GB", ["experts", "layers"])


def speed(folder: Path, arguments: argparse.Namespace) -> None:
    if not arguments.llama_bench:
        return
    command = [arguments.llama_bench, "-m", q4_0_file(folder), "-t", 2, "-p", PROMPT, "-n", GENERATED]
    run = random_run(Kernels(2, ""), QWEN3_13B, "q4")
    rounds = [[*run(), *llama_bench(command)] for _ in range(3)]
    rates = [median(column) for column in zip(*rounds, strict=True)]
    for title, ours, theirs in zip(("prompt", "generation"), rates[:2], rates[2:], strict=True):
        print(f"Alone, {title}: {ours:.1f} against llama.cpp's {theirs:.1f} tokens/s ({ours / theirs:.2f})")


def main() -> None:
    parts = {part.__name__: part for part in (ternary, adding, mixture, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-bench", type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    arguments = parser.parse_args()
    for name in arguments.only or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
