"""Gathers the facts that a chat is planned from: what is here, what donors hold, and how far they are."""

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import psutil

from app import reports
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import chosen_kernel_set
from app.engine.speed import weight_rate
from app.errors import PotluckError, printable
from app.jobs import Job
from app.options import Placement
from app.swarm.atlas import Atlas
from app.swarm.choosing import Places, Plan, choose
from app.swarm.library import Library, mask_of
from app.swarm.messages import Mask, from_bitmap, union
from app.swarm.offer import Loaded
from app.swarm.pace import Machine, Pace
from app.swarm.planning import Situation, ram_budget
from app.swarm.sounding import Soundings
from app.swarm.staging import Stager

_NEAR_S = 0.004
_TELLING_TOKENS = 16  # a shorter reply says little of the speed
_RAM_HEADROOM = 500 << 20  # for the cache and for other programs


@dataclass
class Brief:
    """What is to be planned."""

    atlas: Atlas
    wishes: Placement
    positions: int  # that the conversation is expected to reach
    donated: Loaded  # what this PC runs for others, which costs its owner nothing
    loaded_bytes: int = 0  # of an earlier chat, which would be freed or used again
    before: Places = ()

    def mask(self, numbers: Collection[int], count: int) -> Mask:
        return np.isin(np.arange(count), list(numbers))


def _needs_far_donors(donors: Sequence[Machine]) -> bool:
    """What a home network runs is not worth a download, unless the user has set RAM aside for it."""
    near = np.any([donor.units for donor in donors if donor.latency_s < _NEAR_S], axis=0)
    return any((donor.units & ~near).any() for donor in donors) or not near.any()


class Planner:
    def __init__(self, library: Library) -> None:
        self._library, self._network = library, library.network
        self._soundings = Soundings(self._network)
        self._corrections: dict[tuple[str, str], float] = {}  # of estimates, by root and split

    def learn(self, plan: reports.Plan, reply: reports.Reply) -> None:
        """Halfway to what was measured. It changes the speed that is told, and never the choice."""
        if len(reply.tokens) >= _TELLING_TOKENS and reply.tokens_per_s and not reply.failovers:
            known = self._corrections.get((plan.root, plan.split), 1.0)
            correction = known * math.sqrt(reply.tokens_per_s / plan.tokens_per_s)
            self._corrections[plan.root, plan.split] = min(max(correction, 0.1), 10)

    def facts(self, brief: Brief, avoid: Collection[str] = ()) -> tuple[Stager, Situation]:
        atlas, wishes, pack = brief.atlas, brief.wishes, brief.atlas.pack
        holders = [
            (p, h) for p, h in self._network.holders(atlas.root) if p.key not in avoid and not h.leaving
        ]
        present = mask_of(atlas.manifest, self._library.store.inventory())
        obtainable = present | union((holding.chunks for _, holding in holders), len(present))
        obtainable |= self._library.sources.offers(atlas.manifest)
        donors = []
        for peer, holding in holders:
            link, stored = self._soundings.of(peer), from_bitmap(holding.chunks, len(present))
            shares = union((holding.share, holding.slow_share), atlas.unit_count)
            layers, on_disk = atlas.promised_layers(holding), atlas.layers_within(stored)
            terms = holding.ram, holding.cache_room, link.latency_s, link.bandwidth, link.strangers
            donors.append(Machine(peer.key, max(holding.speed, 1), layers, on_disk, shares, *terms))

        def spare(besides: int) -> int:
            free = psutil.virtual_memory().available + brief.loaded_bytes - besides
            return max(0, free - min(_RAM_HEADROOM, free // 2))

        # Whoever asks for a split by layer keeps none here unasked.
        ram = (
            0
            if wishes.split == "layers" and wishes.ram is None
            else ram_budget(wishes, spare(pack.end_bytes))
        )
        speed = weight_rate(wishes.threads or usable_cores(), chosen_kernel_set())
        donated = brief.mask(brief.donated.experts, atlas.expert_count)
        whole = brief.mask(brief.donated.whole, pack.shape.layers)
        here = Machine("", speed, whole, atlas.layers_within(present), donated, ram)
        pace = Pace(pack, min(brief.positions, pack.shape.context))
        count = atlas.expert_count
        experts = Situation(
            pack.shape.experts,
            pack.expert_bytes,
            atlas.units_within(present)[:count],
            atlas.units_within(obtainable)[:count],
            np.any([np.zeros(count, np.bool_), *(donor.units[:count] for donor in donors)], axis=0),
            donated,
            spare(pack.end_bytes + int(pack.trunk_bytes.sum())),
        )
        may_fetch = wishes.may_fetch and (bool(wishes.ram) or _needs_far_donors(donors))
        return Stager(pace, here, donors, atlas.layers_within(obtainable), may_fetch), experts

    def plan(self, brief: Brief, job: Job) -> Plan:
        """Unless everything is here, the plan waits for peers that may be about to turn up."""
        atlas, wishes, network = brief.atlas, brief.wishes, self._network
        stager, experts = self.facts(brief)
        with contextlib.suppress(PotluckError):
            if (
                plan := choose(wishes, stager, experts, brief.before)
            ).split == "local" and stager.here.stored.all():
                return plan
        network.want(atlas.root, len(atlas.manifest.digests), atlas.unit_count, atlas.units_per_layer)
        network.search(lambda: self._has_met_enough(brief), job)
        if wishes.allows_peers:
            holders = sorted(
                network.holders(atlas.root), key=lambda pair: not (pair[1].ram or pair[1].running)
            )
            self._soundings.take([peer for peer, _ in holders])
        try:
            return choose(wishes, *self.facts(brief), brief.before)
        except PotluckError as error:
            leavers = "".join(
                f" {printable(peer.hello.name)} {reports.stepping_aside(holding.leaving)}."
                for peer, holding in network.holders(atlas.root)[:3]
                if holding.leaving
            )
            raise type(error)(f"{error}{leavers}{network.hint()}") from None

    def _has_met_enough(self, brief: Brief) -> bool:
        atlas, holdings = brief.atlas, [holding for _, holding in self._network.holders(brief.atlas.root)]
        if not holdings or not brief.wishes.allows_peers:
            return bool(holdings)
        running = union((holding.running for holding in holdings), atlas.unit_count)
        running[list(brief.donated.whole if atlas.is_dense else brief.donated.experts)] = True
        return int(atlas.unit_bytes[~running].sum()) <= (brief.wishes.ram or 0)

    def needs(self, atlas: Atlas, plan: Plan) -> Mask:
        """The chunks that this PC runs."""
        if plan.staging:
            own = (stage.layers for stage in plan.staging.stages if not stage.machine.key)
            return atlas.chunks_of_layers(atlas.layer_mask(*own), ends=True)
        return atlas.chunks_for(
            np.ones(atlas.unit_count, np.bool_) if atlas.is_dense else plan.kept, rest=True
        )

    def report(self, atlas: Atlas, plan: Plan) -> reports.Plan:
        holders = {peer.key: (peer, holding) for peer, holding in self._network.holders(atlas.root)}
        absent = self.needs(atlas, plan) & ~mask_of(atlas.manifest, self._library.store.inventory())
        report = reports.Plan(
            atlas.root,
            plan.split,
            self._corrections.get((atlas.root, plan.split), 1.0) / float(plan.seconds),
            fetch_bytes=int(atlas.manifest.sizes[absent].sum()),
        )
        if plan.split == "experts":
            report.peers = sum(bool(holding.share or holding.slow_share) for _, holding in holders.values())
        for stage in plan.staging.stages if plan.staging else ():
            key = stage.machine.key
            name = printable(holders[key][0].hello.name) if key in holders else key[:8]
            report.stages.append(reports.StageInfo(stage.layers[0], stage.layers[-1], name, key))
            report.peers = len({stage.key for stage in report.stages} - {""})
        report.reshapes = bool(plan.staging and plan.staging.positions)
        return report
