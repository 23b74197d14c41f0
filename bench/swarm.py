"""Granite in q4 with its experts on donors, each host in a network namespace. Needs root.

python -m bench.swarm --llama-bench PATH --rpc-server PATH --q4 Q4_0.gguf [--only NAME]
python -m bench.swarm --against 0.1.0 [--only NAME]
"""

import argparse
import contextlib
import itertools
import math
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from bench import swarm_against
from bench.common import bench_home, llama_bench, peak_memory
from bench.granite_swarm import ALL, HALF, STORY, TOKENS, Swarm
from tests.support.processes import Serving
from tests.support.releases import CURRENT, install


def rpc_runs(
    swarm: Swarm, chatter: Serving, donors: Sequence[Serving], arguments: argparse.Namespace, tokens: int
) -> dict[str, Callable[[], float]]:
    """llama.cpp's RPC on the same hosts, with one thread on each and with two."""
    runs = {}
    for threads in (1, 2) if arguments.rpc_server else ():
        for donor in donors:
            command = [
                *donor.host.prefix,
                arguments.rpc_server,
                "-H",
                donor.host.ip,
                "-p",
                5000 + threads,
                "-t",
                threads,
            ]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            swarm.callback(swarm.enter_context(subprocess.Popen(list(map(str, command)), **quiet)).kill)
        servers = ",".join(f"{donor.host.ip}:{5000 + threads}" for donor in donors)
        command = [
            *chatter.host.prefix,
            arguments.llama_bench,
            "-m",
            arguments.q4,
            "-t",
            threads,
            "--rpc",
            servers,
        ]
        runs[f"RPC, {threads} threads"] = partial(
            lambda words: llama_bench(words)[0], [*command, "-p", 0, "-n", tokens]
        )
    return runs


def two_donors(swarm: Swarm, arguments: argparse.Namespace) -> None:
    first = swarm.node("a", HALF)
    donors = first, swarm.node("b", HALF, first)
    chatter = swarm.node("chatter", 0, *donors)
    swarm.chat(chatter, tokens=1)
    before, reply, after = chatter.host.traffic(), swarm.chat(chatter), chatter.host.traffic()
    up, down = ((end - start) / len(reply.tokens) / 1000 for start, end in zip(before, after, strict=True))
    print(f"On the wire: {up + down:.0f} kB a token, {up:.0f} kB of it up, with {reply.peers_used} donors")

    lean = swarm.node("a1", HALF, threads=1)
    lean_chatter = swarm.node("chatter1", 0, lean, swarm.node("b1", HALF, lean, threads=1))
    runs = {
        "Potluck, 2 threads": lambda: swarm.chat(chatter).tokens_per_s,
        "Potluck, 1 threads": lambda: swarm.chat(lean_chatter).tokens_per_s,
    }
    runs |= rpc_runs(swarm, chatter, donors, arguments, TOKENS)
    speeds = swarm.take_turns(**runs)
    theirs = max((rate for name, rate in speeds.items() if name.startswith("RPC")), default=math.nan)
    for name, rate in speeds.items():
        print(f"Two donors, {name} each: {rate:.1f} tokens/s ({rate / theirs:.2f})")

    swarm.chat(chatter, swarm.fresh_prompt(), tokens=1)
    peak = peak_memory(first.process.pid)
    print(f"A donor's peak memory: {(peak - first.status()['ram_used']) / 1e6:.0f} MB above its experts")
    idle = psutil.Process(first.process.pid)
    print(f"An idle donor: {idle.cpu_percent(10):.1f}% of a core")


def second_machine(swarm: Swarm, arguments: argparse.Namespace) -> None:
    donor = swarm.node("whole", ALL, threads=1, prefix=["taskset", "-c", "1"])
    chatter = swarm.node("owner", 0, donor, threads=1, prefix=["taskset", "-c", "0"])
    for title, measure in {
        "generation": lambda **how: swarm.chat(chatter, **how).tokens_per_s,
        "prompt": lambda **how: (
            swarm.chat(chatter, swarm.fresh_prompt(), tokens=1, **how).prompt_tokens_per_s
        ),
    }.items():
        rates = swarm.take_turns(
            alone=partial(measure, split="local", ram=None), helped=partial(measure, ram=10**9)
        )
        alone, helped = rates.values()
        print(f"A second machine, {title}: {helped:.0f} against {alone:.0f} tokens/s ({helped / alone:.2f})")


def bad_replica(swarm: Swarm, arguments: argparse.Namespace) -> None:
    steady, other, stalling = (
        swarm.node("whole", ALL),
        swarm.node("whole2", ALL),
        swarm.node("whole3", ALL, fault="stall"),
    )
    calm, troubled = swarm.node("chatter", 0, steady, other), swarm.node("chatter2", 0, steady, stalling)
    rates = swarm.take_turns(
        calm=lambda: swarm.chat(calm).tokens_per_s, troubled=lambda: swarm.chat(troubled).tokens_per_s
    )
    cost = 1 - rates["troubled"] / rates["calm"]
    print(
        f"A replica that stalls: {rates['troubled']:.1f} against {rates['calm']:.1f} tokens/s, a cost of "
        f"{cost:.0%}"
    )

    def pause_after(number: signal.Signals, **options: object) -> float:
        pieces = itertools.count()
        reply = swarm.chat(
            calm, hear=lambda event: next(pieces) == 20 and other.process.send_signal(number), **options
        )
        other.process.send_signal(signal.SIGCONT)
        time.sleep(2)
        return reply.longest_pause_s

    frozen, unhedged, dead = (
        pause_after(signal.SIGSTOP),
        pause_after(signal.SIGSTOP, hedge_ms=0),
        pause_after(signal.SIGKILL),
    )
    print(
        f"The longest pause: frozen {frozen:.2f} s, frozen without hedging {unhedged:.2f} s, dead "
        f"{dead:.2f} s"
    )


def eight_chatters(swarm: Swarm, arguments: argparse.Namespace) -> None:
    first = swarm.node("a", HALF)
    donors = first, swarm.node("b", HALF, first)
    chatters = [swarm.node(f"chatter{number or ''}", 0, *donors) for number in range(8)]
    shares = []

    def together(group: list[Serving], threads: int) -> float:
        started = time.perf_counter()
        with ThreadPoolExecutor(len(group)) as pool:
            replies = list(
                pool.map(
                    lambda node: swarm.chat(node, f"{node.address} {STORY}", tokens=64, threads=threads),
                    group,
                )
            )
        total = sum(len(reply.tokens) for reply in replies) / (time.perf_counter() - started)
        if len(group) > 1:
            shares.append(min(r.tokens_per_s for r in replies) / (total / len(group)))
        return total

    # Eight PCs would each have cores of their own. Here they share two, so a second thread only spins.
    one, eight = swarm.take_turns(
        one=partial(together, chatters[:1], 2), eight=partial(together, chatters, 1)
    ).values()
    print(f"Eight chatters: {eight:.1f} tokens/s in all, one alone {one:.1f} ({eight / one:.2f})", end="; ")
    print(f"the slowest had {min(shares[1:]):.0%} of its fair part")


def main() -> None:
    parts = {part.__name__: part for part in (two_donors, second_machine, bad_replica, eight_chatters)}
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--llama-bench", "--rpc-server", "--q4"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--against", metavar="COMMIT", help="a released version, or a commit")
    parser.add_argument("--only", choices=parts | swarm_against.PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", action="store_true", help="keep the nodes' 10 GB for the next run")
    arguments = parser.parse_args()
    offered = swarm_against.PARTS if arguments.against else parts
    names, versions = arguments.only or list(offered), [CURRENT]
    if not set(names) <= set(offered):
        parser.error(f"here --only takes {', '.join(offered)}")
    if arguments.against:
        versions.append(release := install(arguments.against))
        swarm_against.run(release, names, arguments.rounds)
    else:
        for name in names:
            with Swarm(arguments.rounds) as swarm:
                parts[name](swarm, arguments)
    for version in () if arguments.keep else versions:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(bench_home(version) / "swarm")


if __name__ == "__main__":
    main()
