"""Gathers the facts that a chat is planned from: what is here, what donors hold, and how far they are."""

import contextlib
import functools
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.engine.bench import bytes_per_token, weight_rate
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import chosen_kernel_set
from app.errors import PotluckError
from app.host.memory import available_ram
from app.jobs import Job
from app.messages.common import sentences
from app.messages.donor import stepping_aside
from app.messages.members import MemberCode
from app.messages.message import printable
from app.schema import results
from app.schema.requests import RunOptions
from app.swarm.disk_experts.speed import measure_disk
from app.swarm.gpu.offer import NO_GPU, GpuOffer
from app.swarm.masks import Mask, across_layers, fill, from_bitmap, union
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights
from app.swarm.peers.capabilities import Capability
from app.swarm.plan.checkable import checkable_plan, is_checkable
from app.swarm.plan.cost_model import CostModel, Machine, Stage
from app.swarm.plan.experience import Experience
from app.swarm.plan.link_probe import LinkProbe
from app.swarm.plan.local_experts import ExpertAvailability, ram_budget
from app.swarm.plan.partition import Partitioner
from app.swarm.plan.split import Places, Plan, choose
from app.swarm.plan.trip import Guessing

_NEAR_S = 0.004
_MIN_MEASURED_TOKENS = 16  # a shorter reply says little of the speed
_RAM_HEADROOM = 500 << 20  # for the cache and for other programs


@dataclass
class PlanRequest:
    """What is to be planned."""

    chunk_index: ChunkIndex
    options: RunOptions
    positions: int  # that the conversation is expected to reach
    donated: LoadedWeights  # what this PC runs for others, which costs its owner nothing
    loaded_bytes: int = 0  # of an earlier chat, which would be freed or used again
    before: Places = ()  # the stages that have the conversation's caches
    has_drafter: bool = False  # a model or a head, and not only lookup
    gpu: GpuOffer = NO_GPU

    def mask(self, numbers: Collection[int], count: int) -> Mask:
        return np.isin(np.arange(count), list(numbers))


def _needs_far_donors(donors: Sequence[Machine]) -> bool:
    """Whether some of the model runs only outside the home network, so that a download may pay."""
    near = np.any([donor.units for donor in donors if donor.latency_s < _NEAR_S], axis=0)
    return any((donor.units & ~near).any() for donor in donors) or not near.any()


def usable_ram(free: int) -> int:
    return max(0, free - min(_RAM_HEADROOM, free // 2))


def _spare_ram(request: PlanRequest, besides: int) -> int:
    return usable_ram(available_ram() + request.loaded_bytes - besides)


def _dense_on_gpu(request: PlanRequest) -> int:
    pack = request.chunk_index.pack
    return min(request.gpu.added, pack.end_work + int(pack.trunk_bytes.sum()))


def _gpu_room_to_fill(request: PlanRequest) -> int:
    """Beside the head. In a split that the user has chosen, `--ram` alone says how much runs on this PC."""
    options = request.options
    may_fill = options.split in ("auto", "local") and options.ram != 0
    return max(0, request.gpu.added - request.chunk_index.pack.end_work) * may_fill


def _experts_on_gpu(request: PlanRequest, candidates: Mask) -> Mask:
    """As many as the graphics card has room for after the dense part. They cost no RAM."""
    pack, chosen = request.chunk_index.pack, np.zeros_like(candidates)
    if (room := _gpu_room_to_fill(request) - int(pack.trunk_bytes.sum())) > 0:
        order = np.argsort(across_layers(len(candidates), pack.shape.experts))
        chosen[fill(order[candidates[order]], (pack.expert_bytes, room))] = True
    return chosen


def _own_cache_bytes(request: PlanRequest) -> int:
    """If every layer runs on this PC."""
    shape = request.chunk_index.shape.with_windows_keeping_all(False)
    return shape.cache_bytes(range(shape.layers), min(request.positions, shape.context))


def _cache_shortfall(request: PlanRequest, cache_bytes: int, donated_layers: Mask) -> int:
    """The cache may use the headroom. A mixture can do with very few experts in RAM."""
    pack, free = request.chunk_index.pack, available_ram() + request.loaded_bytes
    weights = pack.end_bytes + int(
        pack.trunk_bytes[~donated_layers].sum() + 2 * pack.expert_bytes.max(initial=0)
    )
    weights = max(0, weights - _dense_on_gpu(request))
    if request.options.ram and weights > free:  # its owner asks for more than there is, and is warned
        weights = 0
    return max(weights + cache_bytes - free, 0)


def ram_needed(request: PlanRequest, plan: Plan) -> tuple[int, int]:
    """On this PC: for the weights that its donor does not hold anyway, and for the conversation's cache."""
    pack, donated = request.chunk_index.pack, request.donated
    shared = request.mask(donated.whole, pack.shape.layers)
    if plan.partition:
        own = [layer for stage in plan.partition.stages if not stage.machine.key for layer in stage.layers]
        weights = pack.end_bytes + int((pack.layer_bytes * ~shared)[own].sum())
        return max(0, weights - request.gpu.added), pack.shape.cache_bytes(own, request.positions)
    experts = pack.expert_bytes[plan.kept & ~request.mask(donated.experts, len(plan.kept))].sum()
    weights = max(0, pack.end_bytes + int(pack.trunk_bytes[~shared].sum() + experts) - request.gpu.added)
    return weights + (plan.from_disk.ram if plan.from_disk else 0), _own_cache_bytes(request)


def _own_speed(request: PlanRequest) -> float:
    cpu_rate = weight_rate(request.options.threads or usable_cores(), chosen_kernel_set())
    return request.gpu.model_rate(request.chunk_index.pack, cpu_rate)


class Planner:
    def __init__(self, registry: ModelRegistry) -> None:
        self._registry, self._network = registry, registry.network
        self._link_probe = LinkProbe(self._network.view)
        self._corrections: dict[tuple[str, str, bool], float] = {}  # by root, split and use of the disk
        self._experience = Experience()

    def learn(self, plan: results.PlanInfo, reply: results.Reply) -> None:
        """Moves the estimate halfway to what was measured. That changes the speed shown, not the choice."""
        if len(reply.tokens) >= _MIN_MEASURED_TOKENS and reply.tokens_per_s and not reply.failovers:
            key = plan.root, plan.split, bool(plan.disk_bytes)
            correction = self._corrections.get(key, 1.0) * math.sqrt(reply.tokens_per_s / plan.tokens_per_s)
            self._corrections[key] = min(max(correction, 0.1), 10)

    def review(self, request: PlanRequest, reply: results.Reply, seen: Guessing, slowness: float) -> None:
        """Learns from the reply's guesses, and records in it what the other PCs gained."""
        chunk_index, options, experience = request.chunk_index, request.options, self._experience
        root, pack, before = chunk_index.root, chunk_index.pack, self._guessing(request)
        if reply.peers_used:
            shared = sum(int(pack.layer_bytes[layer]) for layer in request.donated.whole)
            room = _spare_ram(request, 0) + request.gpu.added
            reply.fits_here = int(pack.layer_bytes.sum()) + pack.end_bytes - shared <= room
        if len(reply.tokens) < _MIN_MEASURED_TOKENS or not reply.tokens_per_s:
            return
        experience.note_guessing(root, options.draft or "off", request.has_drafter, before, seen)
        nothing = np.zeros(0, np.bool_)
        here = Machine("", _own_speed(request), nothing, nothing, nothing)
        cost_model = CostModel(pack, reply.prompt_tokens + len(reply.tokens) // 2)
        alone = cost_model.trip(here, [Stage(here, range(pack.shape.layers))])
        if reply.split == "local" and not reply.disk_bytes_read:
            experience.note_alone(root, options.threads, alone, seen, reply.tokens_per_s)
        elif reply.peers_used and reply.fits_here:
            reply.gain = reply.tokens_per_s * experience.alone_s(root, options.threads, alone, seen, slowness)

    def _guessing(self, request: PlanRequest) -> Guessing:
        chunk_index, options = request.chunk_index, request.options
        pass_s = bytes_per_token(chunk_index.pack) / _own_speed(request)
        return self._experience.guessing(
            chunk_index.root, options.draft or "off", request.has_drafter, pass_s
        )

    def facts(
        self, request: PlanRequest, avoid: Collection[str] = ()
    ) -> tuple[Partitioner, ExpertAvailability]:
        chunk_index, options, pack = request.chunk_index, request.options, request.chunk_index.pack
        holders = [
            (p, h)
            for p, h in self._network.view.holders(chunk_index.root)
            if p.key not in avoid and not h.leaving
        ]
        present = chunk_index.manifest.mask_of(self._registry.store.inventory())
        obtainable = present | union((holding.chunks for _, holding in holders), len(present))
        obtainable |= self._registry.sources.offers(chunk_index.manifest)
        donors = []
        for peer, holding in holders:
            if options.only_pcs and peer.key not in options.only_pcs:
                continue  # its chunks may still be fetched, which tells it nothing of the chat
            link, stored = self._link_probe.of(peer), from_bitmap(holding.chunks, len(present))
            shares = union((holding.share, holding.slow_share), chunk_index.unit_count)
            layers, on_disk = chunk_index.promised_layers(holding), chunk_index.layers_within(stored)
            terms = holding.ram, holding.cache_room, link.latency_s, link.bandwidth, link.unlinked
            guesses = Capability.GUESSES in self._network.view.shared_capabilities(peer)
            slow = from_bitmap(holding.slow_share, chunk_index.unit_count)
            speed: float = max(holding.speed, 1)
            donors.append(Machine(peer.key, speed, layers, on_disk, shares, *terms, guesses, slow))

        # With --split layers, this PC runs layers only if --ram gives it room.
        ends = pack.end_bytes - min(request.gpu.added, pack.end_work)
        ram = (
            0
            if options.split == "layers" and options.ram is None
            else ram_budget(options, _spare_ram(request, ends)) + _gpu_room_to_fill(request)
        )
        speed = _own_speed(request)
        donated = request.mask(request.donated.experts, chunk_index.expert_count)
        if request.gpu.added:
            at_hand = present if options.allows_peers else obtainable
            donated |= _experts_on_gpu(request, chunk_index.units_within(at_hand)[: len(donated)] & ~donated)
        whole = request.mask(request.donated.whole, pack.shape.layers)
        here = Machine("", speed, whole, chunk_index.layers_within(present), donated, ram)
        cost_model = CostModel(pack, min(request.positions, pack.shape.context), self._guessing(request))
        count = chunk_index.expert_count
        cache_bytes = _own_cache_bytes(request)
        stored_experts = itertools.compress(
            chunk_index.manifest.digests, present & (chunk_index.expert_of_chunk >= 0)
        )
        experts = ExpertAvailability(
            pack.shape.experts,
            pack.expert_bytes,
            chunk_index.units_within(present)[:count],
            chunk_index.units_within(obtainable)[:count],
            np.any([np.zeros(count, np.bool_), *(donor.units[:count] for donor in donors)], axis=0),
            donated,
            _spare_ram(
                request, pack.end_bytes + int(pack.trunk_bytes.sum()) - _dense_on_gpu(request) + cache_bytes
            ),
            functools.cache(lambda: measure_disk(self._registry.store, stored_experts)),
            cache_bytes,
            _cache_shortfall(request, cache_bytes, whole),
        )
        may_fetch = options.may_fetch and (bool(options.ram) or _needs_far_donors(donors))
        return Partitioner(
            cost_model, here, donors, chunk_index.layers_within(obtainable), may_fetch
        ), experts

    def _choose(self, request: PlanRequest, partitioner: Partitioner, experts: ExpertAvailability) -> Plan:
        options = request.options
        plan = choose(options, partitioner, experts, request.before)
        if options.checked_percent(self._network.membership.is_private) == 0:
            return plan
        if is_checkable(plan, partitioner, experts):
            return plan
        if options.checked_only:
            return checkable_plan(options, partitioner, experts)
        return replace(plan, lacks_replica=True)

    def plan(self, request: PlanRequest, job: Job) -> Plan:
        """Unless everything is here, the plan waits for peers that may be about to turn up."""
        chunk_index, options, network = request.chunk_index, request.options, self._network
        if options.allows_peers:
            network.search.meet_peers(job)  # who may speed up even a model that is all here
            # A ping is too rough to tell whether a donor of experts is near enough to do that.
            running = (p for p, h in network.view.holders(chunk_index.root) if h.running and not p.is_far)
            self._link_probe.measure([] if chunk_index.is_dense else list(running))
        partitioner, experts = self.facts(request)
        with contextlib.suppress(PotluckError):
            plan = self._choose(request, partitioner, experts)
            is_alone = plan.split == "local" and not (options.allows_peers and partitioner.donors)
            if (is_alone or (plan.split != "layers" and plan.kept.all())) and partitioner.here.stored.all():
                return replace(plan, only_pcs=options.only_pcs)
        network.search.want(
            chunk_index.root,
            len(chunk_index.manifest.digests),
            chunk_index.unit_count,
            chunk_index.units_per_layer,
        )
        network.search.wait_for(lambda: self._has_met_enough(request), job)
        if options.allows_peers:
            holders = sorted(
                network.view.holders(chunk_index.root), key=lambda pair: not (pair[1].ram or pair[1].running)
            )
            self._link_probe.measure([peer for peer, _ in holders])
        try:
            return replace(self._choose(request, *self.facts(request)), only_pcs=options.only_pcs)
        except PotluckError as error:
            leavers = [
                stepping_aside(peer.hello.name, holding.leaving)
                for peer, holding in network.view.holders(chunk_index.root)[:3]
                if holding.leaving
            ]
            kept = [MemberCode.CHAT_IS_KEPT()] if options.only_pcs else []
            hint = network.search.hint(chunk_index.root)
            raise type(error)(sentences(error.message, *kept, *leavers, hint)) from None

    def _has_met_enough(self, request: PlanRequest) -> bool:
        chunk_index, view = request.chunk_index, self._network.view
        usable = view.limited_to(request.options.only_pcs) if request.options.allows_peers else view
        holdings = [holding for _, holding in usable.holders(chunk_index.root)]
        if not holdings or not request.options.allows_peers:
            return bool(holdings)
        running = union((holding.running for holding in holdings), chunk_index.unit_count)
        running[list(request.donated.whole if chunk_index.is_dense else request.donated.experts)] = True
        return int(chunk_index.unit_bytes[~running].sum()) <= (request.options.ram or 0)

    def needs(self, chunk_index: ChunkIndex, plan: Plan) -> Mask:
        """The chunks that this PC runs."""
        if plan.partition:
            own = (stage.layers for stage in plan.partition.stages if not stage.machine.key)
            return chunk_index.chunks_of_layers(chunk_index.layer_mask(*own), ends=True)
        experts = plan.kept | plan.from_disk.experts if plan.from_disk else plan.kept
        return chunk_index.chunks_for(
            np.ones(chunk_index.unit_count, np.bool_) if chunk_index.is_dense else experts, rest=True
        )

    def report(self, chunk_index: ChunkIndex, plan: Plan) -> results.PlanInfo:
        holders = {
            peer.key: (peer, holding)
            for peer, holding in self._network.view.limited_to(plan.only_pcs).holders(chunk_index.root)
        }
        absent = self.needs(chunk_index, plan) & ~chunk_index.manifest.mask_of(
            self._registry.store.inventory()
        )
        report = results.PlanInfo(
            chunk_index.root,
            plan.split,
            self._corrections.get((chunk_index.root, plan.split, bool(plan.from_disk)), 1.0)
            / float(plan.seconds),
            fetch_bytes=int(chunk_index.manifest.sizes[absent].sum()),
            lacks_replica=plan.lacks_replica,
        )
        if share := plan.from_disk:
            report.disk_bytes, report.spinning_disk = share.bytes - share.ram, share.disk.is_spinning
        if plan.split == "experts":
            report.peers = sum(bool(holding.share or holding.slow_share) for _, holding in holders.values())
        for stage in plan.partition.stages if plan.partition else ():
            key = stage.machine.key
            name = printable(holders[key][0].hello.name) if key in holders else key[:8]
            report.stages.append(results.StageInfo(stage.layers[0], stage.layers[-1], name, key))
            report.peers = len({stage.key for stage in report.stages} - {""})
        report.reshapes = bool(plan.partition and plan.partition.positions)
        return report
