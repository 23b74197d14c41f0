"""How much more RAM would let a layer split run. Pure.

Layers cannot be divided, and a PC takes consecutive ones. So each amount is found by planning with it.
"""

import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.swarm.masks import Numbers
from app.swarm.plan.cost_model import Machine
from app.swarm.plan.partition import Partitioner
from app.swarm.plan.repair import around_fixed_shares

_DONORS_TRIED = 4


def _can_run(partitioner: Partitioner) -> bool:
    span = range(partitioner.cost_model.pack.shape.layers)
    return bool(partitioner.reshaped(span) or partitioner.as_held(span) or around_fixed_shares(partitioner))


def _least(sizes: Numbers, is_enough: Callable[[int], bool]) -> int | None:
    """Room for so many of the largest layers."""
    amounts = np.cumsum(np.sort(sizes)[::-1]).tolist()
    place = bisect.bisect_left(amounts, True, key=is_enough)
    return amounts[place] if place < len(amounts) else None


def ram_to_contribute(partitioner: Partitioner) -> int:
    """Enough on a further PC, and also on top of what a donor gives now."""
    cost_model, donors = partitioner.cost_model, partitioner.donors
    sizes = cost_model.pack.layer_bytes + cost_model.caches(cost_model.positions)
    nothing = np.zeros(len(sizes), np.bool_)
    further = Machine("further", partitioner.here.speed, nothing, nothing, nothing)
    givers = [further, *[donor for donor in donors if donor.ram][:_DONORS_TRIED]]

    def with_more(giver: Machine, amount: int) -> Partitioner:
        others = [donor for donor in donors if donor is not giver]
        return replace(partitioner, donors=[*others, replace(giver, ram=giver.ram + amount)])

    least = _least(sizes, lambda amount: all(_can_run(with_more(giver, amount)) for giver in givers))
    return least or int(sizes.sum())


def ram_to_allow_here(partitioner: Partitioner) -> int | None:
    """In all. None if no donor could run even one layer."""
    return _least(
        partitioner.local_bytes(partitioner.cost_model.positions),
        lambda amount: _can_run(replace(partitioner, here=replace(partitioner.here, ram=amount))),
    )
