"""Granite in q4 on two donors that are 0 to 100 ms away, in every split. Needs root.

python -m bench.pipeline [--llama-bench PATH --rpc-server PATH --q4 Q4_0.gguf]
"""

import argparse
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median

from app.reports import Reply
from bench.common import bench_home
from bench.delay import DelayedLab
from bench.swarm import Swarm, rpc_runs
from tests.processes import Serving, potluck_json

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
        tokens = 4 if is_slow else 64 if self.distances[0] < 0.01 or split == "local" else 24
        return self.chat(
            chatter, tokens=64 if ram and split == "auto" else tokens, split=split, ram=ram, verify_percent=0
        )


def planner(swarm: FarSwarm, arguments: argparse.Namespace) -> None:
    print("| ms | fits here | local | experts | layers | auto | it chose | auto / best | expected / auto |")
    print("| --- " * 9 + "|")
    for milliseconds in (0, 5, 30, 100):
        swarm.set_distance(milliseconds)
        chatter = swarm.new_chatter()
        # The experts go first, while the donors still hold a part of every layer.
        by_expert = [
            swarm.reply(chatter, "experts", 0) for _ in range(1 if milliseconds else swarm.rounds + 1)
        ]
        for fits, ram in FITS.items():
            splits = {"local": ram, "auto": ram} if ram else {"auto": 0, "layers": 0}
            rounds = [
                [swarm.reply(chatter, *how) for how in splits.items()] for _ in range(swarm.rounds + 1)
            ][1:]
            replies = dict(zip(splits, zip(*rounds, strict=True), strict=True)) | {
                "experts": by_expert[-swarm.rounds :]
            }
            rates = {split: median(reply.tokens_per_s for reply in each) for split, each in replies.items()}
            assert len({reply.tokens[0] for each in replies.values() for reply in each}) == 1
            auto, best = replies["auto"][-1], max(rate for split, rate in rates.items() if split != "auto")
            cells = [
                f"{rates[split]:.1f}" if split in rates else ""
                for split in ("local", "experts", "layers", "auto")
            ]
            ratios = f"{rates['auto'] / best:.2f}", f"{auto.expected_tokens_per_s / rates['auto']:.2f}"
            print("|", " | ".join([str(milliseconds), fits, *cells, auto.split, *ratios]), "|", flush=True)
        expected = by_expert[-1].expected_tokens_per_s / by_expert[-1].tokens_per_s
        print(f"(by expert at {milliseconds} ms, expected against measured: {expected:.2f})", flush=True)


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
    print(f"With a whole donor at 100 ms: {after:.1f} against {before:.1f} ({after / before:.2f})")


def main() -> None:
    parts = {part.__name__: part for part in (planner, against_rpc, newcomers)}
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--llama-bench", "--rpc-server", "--q4"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    try:
        with FarSwarm(arguments.rounds) as swarm:
            for name in arguments.only or parts:
                parts[name](swarm, arguments)
    finally:
        shutil.rmtree(bench_home() / "swarm", ignore_errors=True)


if __name__ == "__main__":
    main()
