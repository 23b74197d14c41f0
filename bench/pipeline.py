"""Granite in q4 on two donors that are 0 to 100 ms away, in every split. Needs root.

python -m bench.pipeline [--llama-bench PATH --rpc-server PATH --q4 Q4_0.gguf]
"""

import argparse
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median

from app.schema.results import Reply
from bench.common import bench_home
from bench.delay import DelayedLab
from bench.granite_swarm import Swarm
from bench.swarm import rpc_runs
from tests.support.processes import Serving, potluck_json

HALF_AND_CACHE = "420MB"
FITS = {"yes": 10**9, "no": 0}


class FarSwarm(Swarm, DelayedLab):
    def __init__(self, rounds: int) -> None:
        super().__init__(rounds)
        first = self.node("far-a", HALF_AND_CACHE)
        self.donors = [first, self.node("far-b", HALF_AND_CACHE, first)]
        self._chatters_host, self._chatter = self.host(), None
        potluck_json(
            self._home, "get", self.root, "--peer", self.origin.address, prefix=self._chatters_host.prefix
        )

    _home = bench_home() / "swarm" / "far-chatter"

    def new_chatter(self) -> Serving:
        """One that has measured nothing yet."""
        if self._chatter:
            self._chatter.close()
        peers = (word for donor in self.donors for word in ("--peer", donor.address))
        self._chatter = self.enter_context(
            self._chatters_host.serve(self._home, "--ram", 0, "--disk", 0, *peers)
        )
        self._chatter.host = self._chatters_host
        time.sleep(1.5)
        return self._chatter

    def reply(self, chatter: Serving, split: str, ram: int) -> Reply:
        is_slow = split == "experts" and self.distances[0] > 0
        tokens = 4 if is_slow else 32 if ram or self.distances[0] < 0.01 else 16
        return self.chat(chatter, tokens=tokens, split=split, ram=ram, verify_percent=0)


def planner(swarm: FarSwarm, arguments: argparse.Namespace) -> None:
    """`auto` takes turns with the forced split that is not by expert. Ratios are medians over the rounds."""
    print("| ms | fits here | experts | local or layers | auto | it chose | auto / best |", end=" ")
    print("first estimate | later ones |")
    print("| --- " * 9 + "|")
    for milliseconds in (0, 5, 30, 100):
        swarm.set_distance(milliseconds)
        chatter = swarm.new_chatter()
        # The experts go first, before any reshaping at this distance.
        by_expert = [swarm.reply(chatter, "experts", 0) for _ in range(1 if milliseconds else 3)]
        experts = median(reply.tokens_per_s for reply in by_expert)
        for fits, ram in FITS.items():
            splits = "local" if ram else "layers", "auto"
            first, *rounds = [[swarm.reply(chatter, s, ram) for s in splits] for _ in range(swarm.rounds + 1)]
            assert len({reply.tokens[0] for reply in (*by_expert, *first)}) == 1
            forced, auto = (
                median(reply.tokens_per_s for reply in each) for each in zip(*rounds, strict=True)
            )
            ratios = (
                median(ours.tokens_per_s / max(best.tokens_per_s, experts) for best, ours in rounds),
                first[0].expected_tokens_per_s / forced,
                median(ours.expected_tokens_per_s / ours.tokens_per_s for _, ours in rounds),
            )
            chosen = "/".join(sorted({ours.split for _, ours in rounds}))
            speeds = (f"{rate:.1f}" for rate in (experts, forced, auto))
            cells = str(milliseconds), fits, *speeds, chosen, *(f"{ratio:.2f}" for ratio in ratios)
            print("|", " | ".join(cells), "|", flush=True)


def against_rpc(swarm: FarSwarm, arguments: argparse.Namespace) -> None:
    swarm.set_distance(30)
    chatter = swarm.new_chatter()
    runs = {"Potluck": lambda: swarm.chat(chatter, tokens=64, split="layers").tokens_per_s}
    speeds = swarm.take_turns(**runs | rpc_runs(swarm, chatter, swarm.donors, arguments, tokens=64))
    theirs = max((rate for name, rate in speeds.items() if name != "Potluck"), default=float("nan"))
    for name, rate in speeds.items():
        print(f"Two donors 30 ms apart, {name}: {rate:.1f} tokens/s ({rate / theirs:.2f})")
    prompt = swarm.chat(chatter, swarm.fresh_prompt(), tokens=1, split="layers", verify_percent=0)
    print(f"A prompt of {prompt.prompt_tokens} tokens: {prompt.prompt_tokens_per_s:.0f} tokens/s", flush=True)


def newcomers(swarm: FarSwarm, arguments: argparse.Namespace) -> None:
    """Taking turns with a chatter that never meets them, so that the machine's own swings cancel out."""
    swarm.set_distance(5)
    unaware = swarm.node("far-unaware", 0, *swarm.donors)
    far = swarm.node("far-whole", "900MB", *swarm.donors)
    swarm.distances[int(far.host.ip.rpartition(".")[2]) - 1] = 0.1
    swarm.donors.append(far)
    runs = {"before": unaware, "after": swarm.new_chatter()}
    before, after = swarm.take_turns(
        **{
            name: partial(lambda node: swarm.reply(node, "auto", 0).tokens_per_s, node)
            for name, node in runs.items()
        }
    ).values()
    assert far.status()["calls_served"] == 0
    print(f"With a whole donor at 100 ms: {after:.1f} against {before:.1f} ({after / before:.2f})")


def main() -> None:
    parts = {part.__name__: part for part in (planner, against_rpc, newcomers)}
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--llama-bench", "--rpc-server", "--q4"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    try:
        with FarSwarm(arguments.rounds) as swarm:
            for name in arguments.only or parts:
                parts[name](swarm, arguments)
    finally:
        shutil.rmtree(bench_home() / "swarm", ignore_errors=True)


if __name__ == "__main__":
    main()
