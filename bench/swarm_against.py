"""`bench.swarm --against`: a swarm of a release and one of the current code take turns.

Each is driven through its own `potluck chat`, since the control socket may differ between releases.
"""

import json
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.against import Measurement, compare, print_heading
from bench.granite_swarm import ALL, HALF, STORY, TOKENS, Swarm
from tests.support.processes import Serving, command_line, environment
from tests.support.releases import Release

HALF_OF_THE_LAYERS = "480MB"  # with their caches


class ChatProcess:
    """It stays between replies, so that its start is not measured."""

    def __init__(self, swarm: Swarm, node: Serving, split: str, *flags: object, tokens: int = TOKENS) -> None:
        words = "chat", swarm.root, "--raw", "--json", "--temperature", 0, "--max-tokens", tokens
        process = subprocess.Popen(
            command_line([*words, "--split", split, *flags]),
            env=environment(node.home, **swarm.release.variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self._process, self._split = swarm.enter_context(process), split

    def reply(self, prompt: str) -> dict[str, Any]:
        print("/new", " ".join(prompt.split()), sep="\n", file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        assert reply["split"] == self._split and reply["peers_used"], reply
        return reply


def generation_and_prompt(swarm: Swarm, chatter: Serving, split: str, ram: object = 0) -> Measurement:
    writer = ChatProcess(swarm, chatter, split, "--ram", ram)
    reader = ChatProcess(swarm, chatter, split, "--ram", ram, tokens=1)
    return lambda: {
        "generation": writer.reply(STORY)["tokens_per_s"],
        "prompt": reader.reply(swarm.fresh_prompt())["prompt_tokens_per_s"],
    }


def two_donors(swarm: Swarm) -> Measurement:
    first = swarm.node("a", HALF)
    chatter = swarm.node("chatter", 0, first, swarm.node("b", HALF, first))
    return generation_and_prompt(swarm, chatter, "experts")


def two_stages(swarm: Swarm) -> Measurement:
    first = swarm.node("stage1", HALF_OF_THE_LAYERS)
    chatter = swarm.node("chatter", 0, first, swarm.node("stage2", HALF_OF_THE_LAYERS, first))
    return generation_and_prompt(swarm, chatter, "layers")


def two_replicas(swarm: Swarm) -> Measurement:
    chatter = swarm.node("chatter", 0, swarm.node("whole", ALL), swarm.node("whole2", ALL))
    return generation_and_prompt(swarm, chatter, "experts")


def second_machine(swarm: Swarm) -> Measurement:
    donor = swarm.node("whole", ALL, threads=1, prefix=["taskset", "-c", "1"])
    chatter = swarm.node("owner", 0, donor, threads=1, prefix=["taskset", "-c", "0"])
    return generation_and_prompt(swarm, chatter, "experts", ram="1GB")


def eight_chatters(swarm: Swarm) -> Measurement:
    first = swarm.node("a", HALF)
    donors = first, swarm.node("b", HALF, first)
    nodes = [swarm.node(f"chatter{number or ''}", 0, *donors) for number in range(8)]
    chats = [ChatProcess(swarm, node, "experts", "--ram", 0, "--threads", 1, tokens=64) for node in nodes]
    prompts = [f"{number}. {STORY}" for number in range(8)]

    def measure() -> dict[str, float]:
        started = time.perf_counter()
        with ThreadPoolExecutor(len(chats)) as pool:
            tokens = sum(len(reply["tokens"]) for reply in pool.map(ChatProcess.reply, chats, prompts))
        return {"in all": tokens / (time.perf_counter() - started)}

    return measure


PARTS = {p.__name__: p for p in (two_donors, two_stages, two_replicas, second_machine, eight_chatters)}


def run(release: Release, names: Sequence[str], rounds: int) -> None:
    print_heading(release)
    for name in names:
        with Swarm(rounds, release) as old, Swarm(rounds) as new:
            released, current = PARTS[name](old), PARTS[name](new)
            for warm_up in (released, current):
                warm_up()
            compare(name.replace("_", " "), released, current, rounds)
