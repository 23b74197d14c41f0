"""Chooses between running a model here, by expert and by layer. Pure."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.errors import ConsentError, PotluckError
from app.schema.requests import RunOptions
from app.sizes import format_size
from app.swarm.masks import Mask
from app.swarm.plan.cost_model import HORIZON_TOKENS, Stage
from app.swarm.plan.local_experts import ExpertAvailability, plan_chat
from app.swarm.plan.partition import Partition, Partitioner

_WORTH_LEAVING = 1.08  # a chat stays on this PC unless others are this much faster
_WORTH_CHANGING = 1.1  # another pipeline must read the conversation again

Places = Sequence[tuple[str, range]]


@dataclass(frozen=True)
class Plan:
    split: Literal["local", "experts", "layers"]
    seconds: float  # for a token
    cost: float
    kept: Mask  # the routed experts that run here, unless it is split by layer
    partition: Partition | None = None


def missing_layers(partitioner: Partitioner, cause: str = "") -> PotluckError:
    cost_model, machines = partitioner.cost_model, [partitioner.here, *partitioner.donors]
    sizes = cost_model.pack.layer_bytes + cost_model.caches(cost_model.positions)
    if not (partitioner.obtainable | np.any([m.layers for m in machines], axis=0)).all():
        return PotluckError(
            f"{cause}Some of the model's layers are on no PC in sight. Start a PC that has them."
        )
    offered = sum(max(machine.ram, int(sizes[machine.layers].sum())) for machine in machines)
    short = max(int(sizes.sum()) - offered, int(sizes.max()))
    return PotluckError(
        f"{cause}The model's {len(sizes)} layers need {format_size(int(sizes.sum()))} of RAM for this "
        f"conversation, and the PCs that are free to run them have {format_size(offered)}. "
        f"Contribute another {format_size(short)} on a PC, or give it here with --ram."
    )


def _local(wishes: RunOptions, partitioner: Partitioner, experts: ExpertAvailability) -> Plan:
    pack, here = partitioner.cost_model.pack, partitioner.here
    if len(experts.sizes):
        plan_chat(RunOptions(wishes.split, wishes.ram), experts)  # which says why, if they do not fit
    elif (needed := int(pack.layer_bytes[~here.layers].sum())) > here.ram or wishes.ram == 0:
        cause = (
            f"The model's layers need {format_size(needed)} of RAM, and this PC has "
            f"{format_size(here.ram)} for them."
        )
        if wishes.split == "auto" and any(donor.ram or donor.layers.any() for donor in partitioner.donors):
            raise ConsentError(f"{cause} Other PCs can run them, if you agree with --split layers.")
        raise PotluckError(f"{cause} Free some memory, raise --ram, or contribute on other PCs.")
    partition = partitioner.partition([Stage(here, range(pack.shape.layers))])
    return Plan("local", partition.seconds, partition.cost / _WORTH_LEAVING, np.ones_like(experts.on_disk))


def _by_expert(wishes: RunOptions, partitioner: Partitioner, experts: ExpertAvailability) -> Plan:
    if not len(experts.sizes):
        raise PotluckError("This model is dense, and has no experts to split. Use --split layers.")
    kept = plan_chat(wishes, experts)
    seconds = partitioner.cost_model.experts_s(partitioner.here, kept, partitioner.donors)
    bandwidth = max((donor.bandwidth for donor in partitioner.donors), default=1.0)
    absent = (
        experts.sizes[kept & ~experts.on_disk].sum()
        + partitioner.cost_model.pack.trunk_bytes[~partitioner.here.stored].sum()
    )
    return Plan("experts", seconds, seconds + absent / bandwidth / HORIZON_TOKENS, kept)


def by_layer(partitioner: Partitioner, before: Places = ()) -> Partition | None:
    """`before` is where the conversation's caches are."""
    best = partitioner.best(range(partitioner.cost_model.pack.shape.layers))
    machines, caches = (
        {m.key: m for m in (partitioner.here, *partitioner.donors)},
        partitioner.cost_model.caches(partitioner.cost_model.positions),
    )
    if not best or not before or not all(key in machines for key, _ in before):
        return best
    stages = [Stage(machines[key], layers) for key, layers in before]
    own = np.array([layer for key, layers in before if not key for layer in layers], np.int64)
    sizes = partitioner.cost_model.pack.layer_bytes * ~partitioner.here.layers + caches
    is_intact = sizes[own].sum() <= partitioner.here.ram and all(
        stage.machine.layers[stage.layers].all() and caches[stage.layers].sum() <= stage.machine.cache_room
        for stage in stages
        if stage.machine.key
    )
    same = partitioner.partition(stages)
    return same if is_intact and same.cost <= _WORTH_CHANGING * best.cost else best


def _by_layer(partitioner: Partitioner, experts: ExpertAvailability, before: Places) -> Plan:
    if not (partition := by_layer(partitioner, before)):
        raise missing_layers(partitioner)
    return Plan("layers", partition.seconds, partition.cost, np.zeros_like(experts.on_disk), partition)


def choose(
    wishes: RunOptions, partitioner: Partitioner, experts: ExpertAvailability, before: Places = ()
) -> Plan:
    if not wishes.allows_peers:
        return _local(wishes, partitioner, experts)
    if wishes.split == "experts":
        return _by_expert(wishes, partitioner, experts)
    if wishes.split == "layers":
        return _by_layer(partitioner, experts, before)
    plans, local = [], None
    with contextlib.suppress(PotluckError):
        local = _local(wishes, partitioner, experts)
        plans += [local] if partitioner.may_fetch or partitioner.here.stored.all() else []
    with contextlib.suppress(PotluckError):
        plans.append(_by_layer(partitioner, experts, before))
    if len(experts.sizes):
        try:
            by_expert = _by_expert(wishes, partitioner, experts)
            plans += [] if local and by_expert.kept.all() else [by_expert]
        except PotluckError:
            if not plans and not local:
                raise
    if not (plan := min(plans, key=lambda plan: plan.cost, default=local)):
        raise missing_layers(partitioner)
    return plan
