"""Which second machine could repeat a donor's work. Pure."""

import contextlib
from collections.abc import Collection
from dataclasses import replace

import msgspec
import numpy as np

from app.errors import PotluckError
from app.messages.client import ClientCode
from app.schema.requests import RunOptions
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.local_experts import ExpertAvailability
from app.swarm.plan.partition import Partition, Partitioner
from app.swarm.plan.split import Places, Plan, choose

_SETUP_S = 5.0  # a check is not worth a longer wait for a donor to fetch the layers


def replica_for(
    partitioner: Partitioner,
    layers: range,
    in_use: Collection[str],
    before: Places = (),
    at_any_cost: bool = False,
) -> Partition | None:
    """Donors that can run these layers. Those `in_use` by the same reply are not asked to change theirs.

    `before` are those that have checked the conversation so far.
    """
    donors = {it.key: replace(it, ram=0) if it.key in in_use else it for it in partitioner.donors}
    if before and all(key in donors and donors[key].layers[span].all() for key, span in before):
        return partitioner.partition([Stage(donors[key], span) for key, span in before])
    others = replace(partitioner, here=replace(partitioner.here, ram=0), donors=list(donors.values()))
    partition = others.as_held(layers) or others.reshaped(layers)
    return partition if partition and (at_any_cost or partition.setup_s < _SETUP_S) else None


def is_checkable(plan: Plan, partitioner: Partitioner, experts: ExpertAvailability) -> bool:
    """Whether a replica or this PC's disk has all that donors would run."""
    if not plan.partition:
        holders = np.sum([donor.units[: len(plan.kept)] for donor in partitioner.donors], axis=0)
        return plan.split == "local" or bool((plan.kept | experts.on_disk | (holders > 1)).all())
    remote = [stage for stage in plan.partition.stages if stage.machine.key]
    in_use = {stage.machine.key for stage in remote}

    def has_replica(stage: Stage) -> bool:
        donors = [donor for donor in partitioner.donors if donor.key != stage.machine.key]
        return replica_for(replace(partitioner, donors=donors), stage.layers, in_use) is not None

    return all(partitioner.here.stored[stage.layers].all() or has_replica(stage) for stage in remote)


def checkable_plan(options: RunOptions, partitioner: Partitioner, experts: ExpertAvailability) -> Plan:
    """For when the fastest plan cannot be checked. Donors then keep their layers, and so stay replicas."""
    settled, plans = replace(partitioner, donors=[replace(it, ram=0) for it in partitioner.donors]), []
    for split in ("local", "experts", "layers") if options.split == "auto" else (options.split,):
        with contextlib.suppress(PotluckError):
            plans.append(choose(msgspec.structs.replace(options, split=split), settled, experts))
    may_run_here = partitioner.may_fetch or partitioner.here.stored.all()
    plans = [plan for plan in plans if may_run_here or plan.split != "local"]
    if not (plans := [plan for plan in plans if is_checkable(plan, partitioner, experts)]):
        raise PotluckError(ClientCode.NOT_CHECKABLE())
    return min(plans, key=lambda plan: plan.cost)
