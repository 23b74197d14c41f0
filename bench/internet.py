"""Fifty real nodes on a small internet of network namespaces, whose DHT is only themselves. Needs root.

python -m bench.internet
"""

import argparse
import contextlib
import itertools
import json
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from app.errors import PotluckError
from app.net.discovery.dht import Dht, DhtEndpoint, PeersFound
from app.net.discovery.dht_records import SwarmKeys
from app.net.nat.netcheck import lasting_port
from app.net.transport.address import DEFAULT_PORT, Address
from app.swarm.peers.topics import ModelSize
from tests.support.checkpoints import make_checkpoint
from tests.support.lab import Host
from tests.support.nodes import EXPERT_BYTES, EXPERTS, LiveNode
from tests.support.routers import Pc, World

NODES, MODELS, ATTEMPTS, NEWCOMERS = 50, 5, 200, 4
MIX = {"public": 16, "upnp": 12, "cone": 15, "symmetric": 7}
RELAYS = 6
SIZE = ModelSize(experts=EXPERTS, experts_per_layer=8)
TOKENS = 4
LOOKUP_S = 6
LISTED_S = 120  # how long a share that was not found is looked for again
# A thread that waits for Python's lock wakes once in each switch interval to ask for it. With 25 nodes
# on a core the holder is seldom running, and those wake-ups would take half of the machine.
NODE_PROGRAM = "import sys; sys.setswitchinterval(25 * sys.getswitchinterval()); import app.__main__"


def look_up(host: str, bootstrap: str, topics: list[str]) -> dict[str, list[str]]:
    """In a process of its own, with a DHT node that has never been there."""
    names = {SwarmKeys(None).topic(topic): topic for topic in topics}
    found: dict[str, set[str]] = {topic: set() for topic in topics}
    with contextlib.closing(Dht([Address.parse(bootstrap)], b"", lambda: None)) as dht:
        dht.answers.on(PeersFound, lambda answer: found[names[answer.key]].update(map(str, answer.addresses)))
        dht.move_to(DhtEndpoint((host,), 0, answers=False))
        while not dht.joined_at:
            time.sleep(0.05)
        for key in names:
            dht.look_up(key)
            time.sleep(0.01)
        time.sleep(LOOKUP_S)
    return {topic: sorted(addresses) for topic, addresses in found.items()}


def experts_of(pc: Pc, root: str) -> int:
    """As the bits of a number."""
    return sum(int(share.running, 16) for share in pc.status().shares if share.root == root)


class Swarm(World):
    """Each model has ten donors, each of which runs a third of it."""

    def __init__(self, seed: int) -> None:
        super().__init__(dht_nodes=0)
        self.random, self._names = random.Random(seed), itertools.count()
        self.expected: dict[str, str] = {}
        self.root_of: dict[Pc, str] = {}

    def start(self, host: Host, *words: object, **options: Any) -> subprocess.Popen[str]:
        """Linux shares the CPU among sessions first, so a node's threads compete only with each other."""
        if words[1:3] == ("-m", "app"):
            words = (words[0], "-c", NODE_PROGRAM, *words[3:])
        return super().start(host, *words, start_new_session=True, **options)

    def _make_model(self, home: Path, seed: int) -> str:
        with contextlib.closing(LiveNode(home, listen=None)) as node:
            root = node.add(make_checkpoint(self.folder / f"model{seed}", seed=seed)).root
            self.expected[root] = node.chat(root, TOKENS).logits_sha256
        return root

    def _home(self) -> Path:
        return self.folder / f"pc{next(self._names)}"

    def populate(self) -> None:
        """The first node is the only bootstrap. Only each model's first donor has it at the start."""
        kinds = [kind for kind, count in MIX.items() for _ in range(count)]
        kinds[1:] = self.random.sample(kinds[1:], NODES - 1)
        relays = self.random.sample([n for n, kind in enumerate(kinds) if kind in ("public", "upnp")], RELAYS)
        homes, hosts = [self._home() for _ in kinds], [self.place(kind) for kind in kinds]
        roots = [self._make_model(homes[seed], seed) for seed in range(MODELS)]
        self.bootstrap = [f"{hosts[0].ip}:{DEFAULT_PORT + 1}"]

        def start(number: int) -> None:
            root = roots[number % MODELS]
            words = ["--model", root, "--ram", EXPERTS // 3 * EXPERT_BYTES, *["--relay"] * (number in relays)]
            self.root_of[Pc(self, hosts[number], homes[number], *words)] = root

        start(0)
        self.first = next(iter(self.root_of))
        for numbers in (range(1, MODELS), range(MODELS, NODES)):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(start, numbers))

    def kill_some(self) -> None:
        """They vanish without a reset. Newcomers are then told of a survivor."""
        others = [pc for pc in self.root_of if pc is not self.first]
        doomed = [self.first, *self.random.sample(others, NODES * 3 // 10 - 1)]
        for pc in doomed:
            self.silence(pc.host)
        for pc in doomed:
            pc.kill()
            del self.root_of[pc]
        survivor = next(pc for pc in self.root_of if pc.reachability().state == "public")
        self.bootstrap = [f"{survivor.host.ip}:{DEFAULT_PORT + 1}"]

    def experts_lost(self) -> int:
        """Those that no node runs. Their models cannot answer until a survivor has taken them over."""
        running = dict.fromkeys(self.expected, 0)
        for pc, root in self.root_of.items():
            running[root] |= experts_of(pc, root)
        return sum(EXPERTS - bits.bit_count() for bits in running.values())

    def _count_shares(self) -> tuple[int, int]:
        """Those that are listed under all their parts, and all of them."""
        held = []
        for pc, root in self.root_of.items():
            found, bits = pc.reachability(), experts_of(pc, root)
            listing = (
                found.addresses[0] if found.addresses else f"{found.outside_address}:{lasting_port(pc.key)}"
            )
            parts = {part for number, part in enumerate(SIZE.expert_parts()) if bits >> number & 1}
            held.append((listing, [f"{root} experts {part}" for part in parts]))
        host, topics = self.public(), sorted({topic for _, topics in held for topic in topics})
        words = [sys.executable, "-m", "bench.internet", "--look-up", host.ip, self.bootstrap[0], *topics]
        listed = json.loads(host.run(*words))
        count = sum(bool(topics) and all(listing in listed[t] for t in topics) for listing, topics in held)
        return count, sum(bool(topics) for _, topics in held)

    def shares_found(self) -> str:
        started = time.perf_counter()
        found, shares = self._count_shares()
        text = f"{found} of {shares}"
        while found < shares and (seconds := time.perf_counter() - started) < LISTED_S:
            found, shares = self._count_shares()
            text += f"; {found} of {shares} after {seconds:.0f} s"
        return text

    def _attempt(self, pc: Pc, root: str) -> str:
        """A chat that keeps no expert is refused unless every one of them has a linked donor."""
        try:
            return "right" if pc.chat(root, TOKENS).logits_sha256 == self.expected[root] else "wrong logits"
        except PotluckError as error:
            return str(error)

    def attempts(self) -> str:
        pairs = [(pc, root) for pc, own in self.root_of.items() for root in self.expected if root != own]
        self.random.shuffle(pairs)
        with ThreadPoolExecutor(4) as pool:
            outcomes = Counter(pool.map(lambda pair: self._attempt(*pair), (pairs * 2)[:ATTEMPTS]))
        failures = "".join(f"\n    {n} x {text}" for text, n in outcomes.items() if text != "right")
        return f"{outcomes['right']} of {ATTEMPTS}{failures}"

    def _newcomer(self, number: int) -> float:
        """From the start of its process to the end of a reply, which needs holders of the whole model."""
        host, root = self.place(list(MIX)[number % len(MIX)]), list(self.expected)[number % MODELS]
        started = time.perf_counter()
        pc = Pc(self, host, self._home())
        outcome, seconds = self._attempt(pc, root), time.perf_counter() - started
        pc.quit()
        return seconds if outcome == "right" else float("inf")

    def newcomers(self) -> str:
        seconds = [self._newcomer(number) for number in range(NEWCOMERS)]
        return f"median {median(seconds):.1f} s, slowest {max(seconds):.1f} s"

    def idle_costs(self, seconds: float) -> str:
        def counters() -> list[tuple[float, float]]:
            return [(sum(pc.host.traffic()), sum(p.cpu_times()[:2])) for pc, p in processes.items()]

        processes = {pc: psutil.Process(pc.process.pid) for pc in self.root_of}
        before, started = counters(), time.perf_counter()
        time.sleep(seconds)
        seconds = time.perf_counter() - started
        traffic, cpu = (
            median((new[k] - old[k]) / seconds for old, new in zip(before, counters(), strict=True))
            for k in (0, 1)
        )
        memory = median(process.memory_info().rss for process in processes.values())
        peers = [len(pc.status().peers) for pc in self.root_of]
        return (
            f"{traffic / 1e3:.1f} kB/s both ways, {cpu:.1%} of a core, {memory / 1e6:.0f} MB, "
            f"{median(peers):.0f} neighbours (most {max(peers)})"
        )

    def offline_start(self) -> str:
        host, seconds = self.public(), {"lan": [], "internet": []}
        host.configure("link set eth0 down")
        for mode in [*seconds] * 5:
            started = time.perf_counter()
            pc = Pc(self, host, self.folder / mode, flags=["--discover", mode], wait=False)
            pc.process.stdout.readline()
            seconds[mode].append(time.perf_counter() - started)
            pc.kill()
        lan, internet = map(median, seconds.values())
        return f"{internet:.2f} s, which is {internet / lan:.2f} times that with --discover lan"

    def measure(self, since: float) -> None:
        for title, figure in (
            ("attempts that succeed", self.attempts),
            ("a new node's first reply", self.newcomers),
            ("shares found", self.shares_found),
        ):
            text = figure()
            print(f"  {title}: {text}  [at {time.perf_counter() - since:.0f} s]", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the homes, and who is killed")
    parser.add_argument("--look-up", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.look_up:
        print(json.dumps(look_up(*arguments.look_up[:2], arguments.look_up[2:])))
        return
    with Swarm(arguments.seed) as swarm:
        print(f"a start with no network: {swarm.offline_start()}", flush=True)
        started = time.perf_counter()
        swarm.populate()
        print(f"{NODES} nodes were ready after {time.perf_counter() - started:.0f} s", flush=True)
        time.sleep(20)
        print(f"  the median idle node: {swarm.idle_costs(10)}", flush=True)
        swarm.measure(started)
        swarm.kill_some()
        print("after 30% were killed, the bootstrap among them", flush=True)
        killed = time.perf_counter()
        print(f"  experts whose every donor was killed: {swarm.experts_lost()}", flush=True)
        time.sleep(17)  # a silent neighbour is dropped after 15 s
        swarm.measure(killed)


if __name__ == "__main__":
    main()
