"""Packing, the first token, and the thread pool beside busy programs. Needs GNU time.

python -m bench.local
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from statistics import median

from huggingface_hub import snapshot_download

from bench.common import GRANITE, bench_home, ensure_model, measured
from tests.support.processes import command_line, environment, potluck_json


def packing(precision: str) -> None:
    folder = snapshot_download(GRANITE, allow_patterns=["*.json", "*.safetensors"])
    with tempfile.TemporaryDirectory() as home:
        _, seconds, peak = measured(home, "add", folder, "--precision", precision)
        print(f"Packing in {precision}: {seconds:.0f} s, {peak / 1e6:.0f} MB")


def first_token(precision: str) -> None:
    words = "chat", ensure_model(precision)["root"], "--prompt", "Hello", "--max-tokens", 1

    def wait() -> float:
        started = time.perf_counter()
        with subprocess.Popen(
            command_line(words), env=environment(bench_home()), stdout=subprocess.PIPE
        ) as chat:
            assert chat.stdout.read(1)
            seconds = time.perf_counter() - started
            chat.stdout.read()
        return seconds

    seconds = median(wait() for _ in range(7))
    print(f"From starting the command to its first token, in {precision}: {seconds:.2f} s")


def beside_busy_programs() -> None:
    words = "chat", ensure_model("q4")["root"], "--raw", "--prompt", "Once upon a time,", "--max-tokens", 96

    def speed(busy: int, threads: int) -> float:
        with contextlib.ExitStack() as stack:
            for _ in range(busy):
                stack.callback(
                    stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
                )
            return potluck_json(bench_home(), *words, "--temperature", 0, "--threads", threads)[
                "tokens_per_s"
            ]

    cases = [(0, 2), (0, 1), (1, 2), (2, 2), (2, 1)]
    medians = list(map(median, zip(*([speed(*case) for case in cases] for _ in range(3)), strict=True)))
    for (busy, threads), rate in zip(cases, medians, strict=True):
        print(f"{threads} threads beside {busy} busy programs: {rate:.0f} tokens/s ({rate / medians[0]:.2f})")


if __name__ == "__main__":
    for name in ("q8", "q4"):
        packing(name)
        first_token(name)
    beside_busy_programs()
