"""Nodes that run Granite in q4, or another model, each on a host in a network namespace of its own."""

import itertools
from collections.abc import Callable
from statistics import median

from app.config.settings import Profile
from app.control import client, commands
from app.schema.requests import RunOptions, Sampling
from app.schema.results import Reply
from bench.common import SAMPLE, bench_home, ensure_model
from tests.support.lab import Lab
from tests.support.processes import Serving, potluck_json
from tests.support.releases import CURRENT, Release

TOKENS = 128
STORY = "Once upon a time, in a small village by the sea,"
GREEDY = Sampling(temperature=0)
HALF, ALL = "345MB", "700MB"  # of the experts' 679 MB
HALF_OF_LAYERS = "420MB"  # with their attention and caches


class Swarm(Lab):
    """Nodes keep their profiles from one part to the next, so that nothing is fetched twice."""

    def __init__(self, rounds: int, release: Release = CURRENT, root: str = "", kernels: str = "") -> None:
        super().__init__()
        self.rounds, self.release, self._counter = rounds, release, itertools.count()
        self.root = root or ensure_model("q4", release)["root"]
        self._homes = bench_home(release) / "swarm" / root[:12]
        self._variables = release.variables | {"POTLUCK_KERNELS": kernels}
        origin = self.host().serve(bench_home(release), "--ram", 0, "--model", self.root, **release.variables)
        self.origin = self.enter_context(origin)

    def node(self, name: str, ram: object, *peers: Serving, threads: int = 2, **options: object) -> Serving:
        host, words = self.host(), [word for peer in peers for word in ("--peer", peer.address)]
        home, variables = self._homes / name, self._variables
        if ram:
            words += ["--peer", self.origin.address]
        elif name == "owner":
            potluck_json(
                home, "get", self.root, "--peer", self.origin.address, prefix=host.prefix, **variables
            )
        node = host.serve(
            home,
            "--model",
            self.root,
            "--ram",
            ram,
            "--disk",
            "2GB" if ram else 0,
            "--threads",
            threads,
            *words,
            **options,
            **variables,
        )
        node.host = host
        return self.enter_context(node)

    def chat(
        self,
        node: Serving,
        prompt: str = STORY,
        hear: Callable = lambda event: None,
        tokens: int = TOKENS,
        sampling: Sampling = GREEDY,
        **changes: object,
    ) -> Reply:
        options = RunOptions(**{"split": "experts", "ram": 0, "use_peers": True, "draft": "off", **changes})
        command = commands.Chat(self.root, prompt, sampling, tokens, options)
        return client.call(Profile(node.home, node.home), command, hear)

    def each_round(self, warms_up: bool = True, **runs: Callable[[], float]) -> dict[str, tuple[float, ...]]:
        """The results of each, without those of the round that warms up."""
        rounds = [[run() for run in runs.values()] for _ in range(self.rounds + warms_up)]
        return dict(zip(runs, zip(*rounds[warms_up:], strict=True), strict=True))

    def take_turns(self, **runs: Callable[[], float]) -> dict[str, float]:
        return {name: median(results) for name, results in self.each_round(**runs).items()}

    def fresh_prompt(self) -> str:
        return f"{next(self._counter)}. {SAMPLE.read_text('utf-8')}{STORY * 4}"
