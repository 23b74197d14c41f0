"""`potluck bench`."""

import argparse

from app.cli.connect import run_command
from app.cli.terminal import table
from app.config.settings import Profile
from app.control.commands import Bench
from app.schema.results import Benchmark
from app.sizes import format_size


def _describe(result: Benchmark) -> str:
    reading = result.generation * result.bytes_per_token
    share = (
        f"{reading / result.memory_bandwidth:.0%} of the {format_size(result.memory_bandwidth)}/s measured"
    )
    rows = [
        ["prompt, 512 tokens", f"{result.prompt:,.0f} tokens a second"],
        ["generation, 128 tokens", f"{result.generation:,.1f} tokens a second"],
        ["the same after 2,048", f"{result.generation_after_context:,.1f} tokens a second"],
        ["weights read", f"{format_size(reading)}/s, {share}"],
        ["known answer", result.known_answer],
    ]
    title = f"{result.model} in {result.precision}, {result.kernels} kernels, {result.threads} threads"
    if not (gpu := result.gpu):
        return f"{title}\n{table(rows)}\n{result.gpu_summary}"
    on_card = [
        [name, f"{speed:,.1f} tokens a second, {speed / on_cpu:.2g} times the CPU's speed"]
        for name, speed, on_cpu in (
            (f"prompt, {gpu.prompt_tokens} tokens", gpu.prompt, result.prompt),
            (f"generation, {gpu.generated_tokens} tokens", gpu.generation, result.generation),
        )
    ]
    return f"{title}\n{table(rows)}\nWith {format_size(gpu.bytes)} of it on {gpu.name}\n{table(on_card)}"


def bench(profile: Profile, arguments: argparse.Namespace) -> None:
    run_command(profile, arguments, Bench(arguments.model, arguments.threads), _describe)
