"""Models with their experts on donors, each host in a network namespace. Needs root.

python -m bench.swarm --llama-bench PATH --rpc-server PATH --q4 Q4_0.gguf [--kernels avx2] [--only NAME]
python -m bench.swarm --against 0.1.0 [--only NAME]
"""

import argparse
import contextlib
import itertools
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import gguf
import psutil

from app.engine.bench import memory_bandwidth
from app.engine.kernels.operations import Kernels
from app.schema.requests import Sampling
from bench import swarm_against
from bench.common import bench_home, llama_bench, on_cores, peak_memory
from bench.granite_swarm import ALL, HALF, HALF_OF_LAYERS, STORY, TOKENS, Swarm
from bench.shapes import QWEN3_30B, as_type, write_gguf
from tests.support.processes import Serving, potluck_json
from tests.support.releases import CURRENT, install

SEEDED = Sampling(seed=1)  # the default sampling, with the same reply in every split
ALONE_AND_HELPED = {
    "alone": {"split": "local", "ram": None},
    "helped": {"ram": 2 * 10**9},
    "auto": {"split": "auto", "ram": None},
}
QWEN3_CUT = QWEN3_30B | {"num_hidden_layers": 48 // 12, "vocab_size": QWEN3_30B["vocab_size"] // 12}


def cut_down_qwen3() -> str:
    """The root of Qwen3-30B-A3B with random weights, and a twelfth of its layers and vocabulary."""
    for model in potluck_json(bench_home(), "models")["models"]:
        if model["name"] == "qwen3-cut" and model["stored_bytes"] == model["bytes"]:
            return model["root"]
    with tempfile.TemporaryDirectory() as folder:
        file = write_gguf(Path(folder, "Q4_0.gguf"), QWEN3_CUT, as_type(gguf.GGMLQuantizationType.Q4_0))
        return potluck_json(bench_home(), "add", file, "--name", "qwen3-cut")["root"]


def print_ratio(title: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    """Of each round by itself, since the machine's speed drifts."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    print(
        f"{title}: {median(ours):.1f} against {median(theirs):.1f} tokens/s, "
        f"a ratio of {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def rpc_runs(
    swarm: Swarm, chatter: Serving, donors: Sequence[Serving], arguments: argparse.Namespace, tokens: int
) -> dict[str, Callable[[], float]]:
    """llama.cpp's RPC on the same hosts, with one thread on each server and with two."""
    runs = {}
    for threads in (1, 2) if arguments.rpc_server else ():
        for core, donor in enumerate(donors):
            command = [
                *donor.host.prefix,
                *on_cores(core, threads),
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
            2,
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

    swarm.chat(chatter, swarm.fresh_prompt(), tokens=1)
    peak = peak_memory(first.process.pid)
    print(f"A donor's peak memory: {(peak - first.status()['ram_used']) / 1e6:.0f} MB above its experts")
    idle = psutil.Process(first.process.pid)
    print(f"An idle donor: {idle.cpu_percent(10):.1f}% of a core")


def against_rpc(swarm: Swarm, arguments: argparse.Namespace) -> None:
    """Each donor has a core to itself, or two threads on both cores. A program counts with its better way."""
    ours = {}
    for threads, suffix in ((1, "1"), (2, "")):
        first = swarm.node(f"a{suffix}", HALF, threads=threads, prefix=on_cores(0, threads))
        donors = first, swarm.node(f"b{suffix}", HALF, first, threads=threads, prefix=on_cores(1, threads))
        chatter = swarm.node(f"chatter{suffix}", 0, *donors)
        reply = partial(swarm.chat, chatter, tokens=arguments.tokens, sampling=SEEDED, threads=2)
        ours[f"Potluck, {threads} threads"] = lambda reply=reply: reply().tokens_per_s
    theirs = rpc_runs(swarm, chatter, donors, arguments, arguments.tokens)
    rates = swarm.each_round(**ours, **theirs)
    for name, each in rates.items():
        print(f"Two donors, {name} each: {median(each):.1f} tokens/s")
    if theirs:
        best = (max((rates[name] for name in names), key=median) for names in (ours, theirs))
        print_ratio("Two donors against RPC", *best)


def auto_on_two_donors(swarm: Swarm, arguments: argparse.Namespace) -> None:
    """Each split has donors of its own, since a chat by layer would reshape those of the others."""
    chatters = {}
    for split in ("experts", "layers", "auto"):
        first = swarm.node(f"a-{split}", HALF_OF_LAYERS, threads=1, prefix=on_cores(0))
        second = swarm.node(f"b-{split}", HALF_OF_LAYERS, first, threads=1, prefix=on_cores(1))
        chatters[split] = swarm.node(f"chatter-{split}", 0, first, second)
    chosen = set()

    def generation(split: str) -> float:
        reply = swarm.chat(chatters[split], tokens=arguments.tokens, sampling=SEEDED, threads=2, split=split)
        chosen.update([reply.split] if split == "auto" else [])
        return reply.tokens_per_s

    rates = swarm.each_round(**{split: partial(generation, split) for split in chatters})
    print_ratio("Two donors, by expert against by layer", rates["experts"], rates["layers"])
    best = max(rates["experts"], rates["layers"], key=median)
    print_ratio(f"auto chose {' or '.join(sorted(chosen))}", rates["auto"], best)


def second_machine(swarm: Swarm, arguments: argparse.Namespace) -> None:
    """A chatter and a donor, each with a core to itself and all of the experts."""
    one, two = (memory_bandwidth(Kernels(threads)) / 1e9 for threads in (1, 2))
    print(f"Unlike two PCs, the cores share their memory: one reads {one:.1f} GB/s, and both {two:.1f}")
    donor = swarm.node("whole", "1400MB" if arguments.qwen3 else ALL, threads=1, prefix=on_cores(1))
    chatter = swarm.node("owner", 0, donor, threads=1, prefix=on_cores(0))
    replies = {name: [] for name in ALONE_AND_HELPED}

    def generation(name: str) -> float:
        reply = swarm.chat(chatter, tokens=arguments.tokens, sampling=SEEDED, **ALONE_AND_HELPED[name])
        replies[name].append(reply)
        return reply.tokens_per_s

    def prompt(name: str) -> float:
        text = swarm.fresh_prompt()[: 500 if arguments.qwen3 else None]  # its tokens are single bytes
        replies[name].append(reply := swarm.chat(chatter, text, tokens=1, **ALONE_AND_HELPED[name]))
        return reply.prompt_tokens_per_s

    def print_auto(rates: dict[str, tuple[float, ...]]) -> None:
        chosen = " or ".join(sorted({reply.split for reply in replies["auto"]}))
        print_ratio(f"auto chose {chosen}", rates["auto"], max(rates["helped"], rates["alone"], key=median))
        replies["auto"].clear()

    rates = swarm.each_round(**{name: partial(generation, name) for name in replies})
    assert len({reply.logits_sha256 for each in replies.values() for reply in each}) == 1
    print_ratio("A second machine, generation", rates["helped"], rates["alone"])
    print(f"The line under those replies said {median(reply.gain for reply in replies['helped'][1:]):.2f}")
    print_auto(rates)
    swarm.rounds = arguments.prompt_rounds
    rates = swarm.each_round(warms_up=False, **{name: partial(prompt, name) for name in replies})
    assert all(reply.peers_used for reply in replies["helped"])
    print_ratio("A second machine, prompt", rates["helped"], rates["alone"])
    print_auto(rates)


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
    everything = two_donors, against_rpc, auto_on_two_donors, second_machine, bad_replica, eight_chatters
    parts = {part.__name__: part for part in everything}
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--llama-bench", "--rpc-server", "--q4"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--against", metavar="COMMIT", help="a released version, or a commit")
    parser.add_argument("--only", choices=parts | swarm_against.PARTS, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt-rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=TOKENS)
    parser.add_argument("--kernels", default="", help="a kernel set for every node, such as avx2")
    parser.add_argument("--qwen3", action="store_true", help="a cut-down Qwen3-30B-A3B, on one donor")
    parser.add_argument("--keep", action="store_true", help="keep the nodes' 10 GB for the next run")
    arguments = parser.parse_args()
    offered = swarm_against.PARTS if arguments.against else parts
    names, versions = arguments.only or list(offered), [CURRENT]
    if arguments.qwen3:
        names = ["second_machine"]
    if not set(names) <= set(offered):
        parser.error(f"here --only takes {', '.join(offered)}")
    if arguments.against:
        versions.append(release := install(arguments.against))
        swarm_against.run(release, names, arguments.rounds)
    else:
        root = cut_down_qwen3() if arguments.qwen3 else ""
        for name in names:
            with Swarm(arguments.rounds, root=root, kernels=arguments.kernels) as swarm:
                parts[name](swarm, arguments)
    for version in () if arguments.keep else versions:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(bench_home(version) / "swarm")


if __name__ == "__main__":
    main()
