"""Chooses between running a model here, by expert and by layer. Pure."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.errors import ConsentError, PotluckError
from app.messages.client import ClientCode
from app.messages.common import sentences
from app.messages.message import Message
from app.schema.requests import RunOptions
from app.sizes import format_shortfall, format_size
from app.swarm.masks import Mask
from app.swarm.plan.cost_model import HORIZON_TOKENS, Stage
from app.swarm.plan.disk_share import DiskShare, disk_share
from app.swarm.plan.local_experts import ExpertAvailability, experts_to_keep, ram_flag
from app.swarm.plan.partition import Partition, Partitioner
from app.swarm.plan.repair import around_fixed_shares, keeping_stages
from app.swarm.plan.shortfall import ram_to_allow_here, ram_to_contribute
from app.swarm.plan.trip import Trip

_WORTH_LEAVING = 1.08  # a chat stays on this PC unless others are this much faster
_WORTH_CHANGING = 1.1  # the same for other stages, which would have to read the conversation again
_WORTH_REPLANNING = 1.5  # the same after a stage is lost, when the reply waits for that reading

Places = Sequence[tuple[str, range]]  # each stage's donor key, empty for this PC, and its layers


@dataclass(frozen=True)
class Plan:
    split: Literal["local", "experts", "layers"]
    seconds: float  # for a token
    cost: float  # the same, with a share of the time to fetch what is missing
    kept: Mask  # the routed experts that run here, unless it is split by layer
    partition: Partition | None = None
    only_pcs: tuple[str, ...] = ()  # as in the options that it was made for
    from_disk: DiskShare | None = None  # experts that run here besides the kept ones
    lacks_replica: bool = False  # as in PlanInfo


def missing_layers(partitioner: Partitioner, causes: Sequence[Message] = ()) -> PotluckError:
    cost_model, machines = partitioner.cost_model, [partitioner.here, *partitioner.donors]
    sizes = cost_model.pack.layer_bytes + cost_model.caches(cost_model.positions)
    if not (partitioner.obtainable | np.any([m.layers for m in machines], axis=0)).all():
        return PotluckError(sentences(*causes, ClientCode.LAYERS_NOWHERE()))
    short, here = ram_to_contribute(partitioner), ram_to_allow_here(partitioner)
    alone = f"--split local {ram_flag(int(cost_model.pack.layer_bytes.sum()))}"
    shortage = ClientCode.LAYERS_UNCOVERED(
        count=len(sizes),
        needed=format_size(int(sizes.sum())),
        offered=format_size(int(sizes.sum()) - short),
        short=format_shortfall(short),
        flags=alone if here is None else ram_flag(here),
    )
    return PotluckError(sentences(*causes, shortage))


def _disk_share(
    options: RunOptions, partitioner: Partitioner, experts: ExpertAvailability, wanted: Mask
) -> DiskShare | None:
    shape = partitioner.cost_model.pack.shape
    return disk_share(options, experts, wanted & ~experts.donated, shape.experts_per_row / shape.experts)


def _check_cache(experts: ExpertAvailability, others_could_help: bool = False) -> None:
    """For the splits that keep the conversation's cache on this PC."""
    if experts.cache_shortfall:
        cache, short = format_size(experts.cache_bytes), format_shortfall(experts.cache_shortfall)
        if others_could_help:
            raise ConsentError(ClientCode.CACHE_NEEDS_CONSENT(cache=cache, short=short))
        raise PotluckError(ClientCode.CACHE_DOES_NOT_FIT(cache=cache, short=short))


def _local(options: RunOptions, partitioner: Partitioner, experts: ExpertAvailability) -> Plan:
    pack, here = partitioner.cost_model.pack, partitioner.here
    kept, disk = np.ones_like(experts.on_disk), None
    may_ask = options.split == "auto" and any(donor.ram or donor.layers.any() for donor in partitioner.donors)
    needed = int(pack.layer_bytes[~here.layers].sum())
    if len(experts.sizes) or experts.cache_shortfall > needed - here.ram:  # or else the layers lack more
        _check_cache(experts, may_ask)
    if len(experts.sizes):
        if disk := _disk_share(options, partitioner, experts, kept):
            kept = experts.donated
        else:
            experts_to_keep(RunOptions(options.split, options.ram), experts)  # which says why they do not fit
    elif needed > here.ram or options.ram == 0:
        sizes = {"needed": format_size(needed), "available": format_size(here.ram)}
        if may_ask:
            raise ConsentError(ClientCode.LAYERS_NEED_CONSENT(**sizes))
        raise PotluckError(ClientCode.LAYERS_DO_NOT_FIT(**sizes))
    partition = partitioner.partition([Stage(here, range(pack.shape.layers))])
    wait_s = disk.seconds if disk else 0.0
    cost = (partition.cost + wait_s) / _WORTH_LEAVING
    return Plan("local", partition.seconds + wait_s, cost, kept, from_disk=disk)


def _own_experts(
    options: RunOptions, partitioner: Partitioner, experts: ExpertAvailability
) -> tuple[Mask, DiskShare | None]:
    """For the expert split. If the RAM cannot make up for what donors lack, the disk may."""
    _check_cache(experts)
    if experts.on_donors.any() and (disk := _disk_share(options, partitioner, experts, ~experts.on_donors)):
        return experts.donated, disk
    return experts_to_keep(options, experts), None


def _by_expert(
    partitioner: Partitioner, experts: ExpertAvailability, kept: Mask, disk: DiskShare | None = None
) -> Plan:
    cost_model = partitioner.cost_model
    pass_s = cost_model.experts_s(partitioner.here, kept | disk.experts if disk else kept, partitioner.donors)
    seconds = Trip((pass_s,), (True,), 0, 0, cost_model.row_share).token_s(cost_model.guessing)
    seconds += disk.seconds if disk else 0.0
    bandwidth = max((donor.bandwidth for donor in partitioner.donors), default=1.0)
    absent = (
        experts.sizes[kept & ~experts.on_disk].sum()
        + partitioner.cost_model.pack.trunk_bytes[~partitioner.here.stored].sum()
    )
    return Plan("experts", seconds, seconds + absent / bandwidth / HORIZON_TOKENS, kept, from_disk=disk)


def by_layer(partitioner: Partitioner, before: Places = ()) -> Partition | None:
    """`before` is where the conversation's caches are."""
    best = partitioner.best(range(len(partitioner.obtainable))) or around_fixed_shares(partitioner)
    if not (kept := keeping_stages(partitioner, before)):
        return best
    worth = _WORTH_CHANGING if len(kept.settled) == len(kept.stages) else _WORTH_REPLANNING
    return kept if not best or kept.cost <= worth * best.cost else best


def _by_layer(partitioner: Partitioner, experts: ExpertAvailability, before: Places) -> Plan:
    if not (partition := by_layer(partitioner, before)):
        raise missing_layers(partitioner)
    return Plan("layers", partition.seconds, partition.cost, np.zeros_like(experts.on_disk), partition)


def choose(
    options: RunOptions, partitioner: Partitioner, experts: ExpertAvailability, before: Places = ()
) -> Plan:
    if not options.allows_peers:
        return _local(options, partitioner, experts)
    if options.split == "experts":
        if not len(experts.sizes):
            raise PotluckError(ClientCode.NO_EXPERTS())
        return _by_expert(partitioner, experts, *_own_experts(options, partitioner, experts))
    if options.split == "layers":
        return _by_layer(partitioner, experts, before)
    plans, local = [], None
    with contextlib.suppress(PotluckError):
        local = _local(options, partitioner, experts)
        plans += [local] if partitioner.may_fetch or partitioner.here.stored.all() else []
    with contextlib.suppress(PotluckError):
        plans.append(_by_layer(partitioner, experts, before))
    if len(experts.sizes):
        fits_here = any(plan is local and not plan.from_disk for plan in plans)
        if fits_here and any(donor.units.any() for donor in partitioner.donors):
            # With every expert here too, a donor gets only the part that it can finish as soon.
            plans.append(_by_expert(partitioner, experts, np.ones_like(experts.on_disk)))
        try:
            kept, disk = _own_experts(options, partitioner, experts)
            plans += [] if local and kept.all() else [_by_expert(partitioner, experts, kept, disk)]
        except PotluckError:
            if not plans and not local:
                raise
    if not (plan := min(plans, key=lambda plan: plan.cost, default=local)):
        raise missing_layers(partitioner)
    return plan
