"""Keeps a conversation's stages and replaces the lost ones. Pure."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import MAX_STAGES_PER_DONOR, Partition, Partitioner


def keeping_stages(partitioner: Partitioner, before: Sequence[tuple[str, range]]) -> Partition | None:
    """With every stage that can stay as it is, so that only the others have to read the conversation."""
    cost_model, here = partitioner.cost_model, partitioner.here
    machines = {machine.key: machine for machine in (here, *partitioner.donors)}

    def is_intact(key: str, layers: range) -> bool:
        if not key or not (donor := machines.get(key)):
            return not key
        cached = [layer for owner, own in before if owner == key for layer in own if donor.layers[layer]]
        return bool(donor.layers[layers].all()) and cost_model.has_cache_room(donor, cached)

    lost = [layers for key, layers in before if not is_intact(key, layers)]
    gap = range(lost[0].start, lost[-1].stop) if lost else range(0)
    stages = [Stage(machines[key], layers) for key, layers in before if layers.start not in gap]
    settled, sizes = tuple(stage.layers for stage in stages), partitioner.local_bytes(cost_model.positions)
    room = here.ram - sum(int(sizes[stage.layers].sum()) for stage in stages if not stage.machine.key)
    if not stages or room < 0:
        return None
    staying, positions = {stage.machine.key for stage in stages}, 0
    donors = [replace(donor, ram=0) if donor.key in staying else donor for donor in partitioner.donors]
    if gap and (filling := replace(partitioner, here=replace(here, ram=room), donors=donors).best(gap)):
        stages += [Stage(machines[stage.machine.key], stage.layers) for stage in filling.stages]
        positions = filling.positions
    elif gap:
        if sizes[gap].sum() > room or not partitioner.obtainable[gap].all():
            return None
        stages.append(Stage(here, gap))
    stages.sort(key=lambda stage: stage.layers.start)
    counts = Counter(stage.machine.key for stage in stages if stage.machine.key)
    if not 0 < max(counts.values(), default=0) <= MAX_STAGES_PER_DONOR:
        return None
    return replace(partitioner.partition(stages, positions), settled=settled)


def around_fixed_shares(partitioner: Partitioner) -> Partition | None:
    """Donors that do not reshape run what they hold, and the others take the layers that are left."""
    fixed = [donor for donor in partitioner.donors if not donor.ram]
    keys = [
        next((donor.key for donor in fixed if donor.layers[layer]), "nobody")
        for layer in range(len(partitioner.obtainable))
    ]
    places, first = [], 0
    for key, run in itertools.groupby(keys):
        places.append((key, range(first, first := first + len(list(run)))))
    return keeping_stages(partitioner, places)
