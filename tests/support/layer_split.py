"""Donors that run the layers of a small model, and faults for them."""

import contextlib
import itertools
import time
from collections import Counter

import numpy as np

from tests.support.families import make_family
from tests.support.nodes import LiveNode, PackedOnce, eventually

LAYERS, TOKENS = 12, 30
PROMPT = "A prompt that is long enough to go through the stages in several pieces. " * 3
QUIET = {"split": "layers", "ram": 0, "verify_percent": 0}


class PackedFamily(PackedOnce):
    def __init__(self, folder, case):
        options = {  # so that weights outweigh caches, as they do in real models
            "granitemoe": {"intermediate_size": 128},
            "qwen3_5_moe": {
                "layer_types": ["linear_attention", "full_attention"] * 6,
                "moe_intermediate_size": 160,
            },
            "qwen4_exp": {
                "layer_types": ["linear_attention", "full_attention"] * 6,
                "ple_layer_ids": [11],
                "moe_intermediate_size": 320,
            },
            "deepseek_v4": {
                "layer_types": ["compressed_sparse_attention", "heavily_compressed_attention"] * 6,
                "num_hash_layers": 10,
                "moe_intermediate_size": 640,
            },
            "gemma4": {
                "layer_types": ["sliding_attention", "full_attention"] * 6,
                "num_kv_shared_layers": 8,
                "use_double_wide_mlp": False,
                "intermediate_size": 1024,
            },
        }.get(case, {"intermediate_size": 1024})
        source = make_family(folder / case, case, num_hidden_layers=LAYERS, **options)
        super().__init__(folder / "packed", source, links_chunks=True)
        self.copy_to(folder / "local")
        with contextlib.closing(LiveNode(folder / "local")) as node:
            reply = node.chat(self.root, TOKENS, PROMPT, split="local")
        self.expected, self.tokens, self.text = reply.logits_sha256, reply.tokens, reply.text


class Swarm:
    def __init__(self, nodes, model):
        self._nodes, self._model, self._numbers, self.donors = nodes, model, itertools.count(), []
        self.origin, self.root, self.expected = nodes("origin", owning=model), model.root, model.expected
        self.tokens, self.text = model.tokens, model.text
        packed = self.origin.serve(ram=0).node.donor_service.models[self.root].packed
        self.layer_bytes = int(packed.pack.layer_bytes.max()) + max(
            packed.shape.cache_bytes([n], 512) for n in range(LAYERS)
        )

    def start(self, *layers, acquainted=True, fetching=False, **flags):
        """Donors with the RAM for so many layers each. Unless they are `fetching`, they have the model."""
        for count in layers:
            peers, owning = self.donors if acquainted else (), None if fetching else self._model
            donor = self._nodes(f"donor{next(self._numbers)}", self.origin, *peers, owning=owning)
            self.donors.append(donor.serve(self.root, ram=count * self.layer_bytes, **flags))
        return self.donors[-len(layers) :]

    def chatter(self):
        return self._nodes(f"chatter{next(self._numbers)}", self.origin, *self.donors)

    def chat(self, chatter, prompt=PROMPT, tokens=TOKENS, **options):
        return chatter.chat(self.root, tokens, prompt, **QUIET | options)

    def settle(self, chatter):
        """A first chat may reshape its stages. The other donors then move too, and are no replicas yet."""

        def shares():
            return {peer.key: holding.share for peer, holding in chatter.network.view.holders(self.root)}

        def stay():
            before = shares()
            time.sleep(0.5)
            return shares() == before

        self.chat(chatter, "Settling", 1)
        eventually(stay)

    def stages(self, chatter):
        by_key = {donor.key: donor for donor in self.donors}
        return [by_key.get(stage.key) for stage in chatter.status().plan.stages]


def meddle(donor, fault, ends=range(LAYERS + 1)):
    """Passes each honest output of the donor's stages that stop at `ends` through `fault(count, values)`."""
    stages, counter = donor.node.donor_service.server.stages, itertools.count()
    honest = stages.run

    def run(cache, *microbatch):
        values = honest(cache, *microbatch)
        is_output = isinstance(values, bytes) and cache.key.layers.stop in ends
        return fault(next(counter), values) if is_output else values

    stages.run = run


def negated(values):
    return (-np.frombuffer(values, np.float32)).tobytes()


def count_rows(donors):
    rows = Counter()
    for donor in donors:
        stages = donor.node.donor_service.server.stages

        def run(cache, microbatch, *rest, donor=donor, run=stages.run):
            rows[donor] += microbatch.rows
            return run(cache, microbatch, *rest)

        stages.run = run
    return rows


def cache_bytes(donors):
    return [donor.node.donor_service.cache_bytes for donor in donors]
