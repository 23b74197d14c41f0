"""Which experts a chatter keeps for itself. A pure function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from app.errors import ConsentError, PotluckError
from app.messages.client import ClientCode
from app.messages.common import sentences
from app.messages.message import Message
from app.schema.fit import Disk
from app.schema.requests import RunOptions
from app.sizes import format_shortfall, format_size
from app.swarm.masks import Mask, Numbers, across_layers, fill


@dataclass(frozen=True)
class ExpertAvailability:
    """With an entry for each expert."""

    per_layer: int
    sizes: Numbers
    on_disk: Mask
    obtainable: Mask  # on this disk or a peer's
    on_donors: Mask  # running, or about to be
    donated: Mask  # in this PC's RAM anyway, as its share, or with room on its graphics card
    free_ram: int  # beside the dense part and the conversation's cache
    measure_disk: Callable[[], Disk] = Disk  # called only if it matters
    cache_bytes: int = 0  # of the conversation, if every layer runs here
    cache_shortfall: int = 0  # of RAM for that, beside the dense part


def ram_flag(size: int) -> str:
    return f"--ram {format_shortfall(max(size, 1)).replace(' ', '')}"


def missing_experts(
    sizes: Numbers, missing: Mask, causes: Sequence[Message] = (), kept_bytes: int = 0
) -> PotluckError:
    """`kept_bytes` are those of the experts that this PC runs, which `--ram` must go on covering."""
    size = int(sizes[missing].sum())
    shortage = ClientCode.EXPERTS_UNCOVERED(
        missing=missing.sum(),
        count=len(missing),
        size=format_shortfall(size),
        flags=ram_flag(kept_bytes + size),
    )
    return PotluckError(sentences(*causes, shortage))


def ram_budget(options: RunOptions, free_ram: int) -> int:
    return free_ram if options.ram is None else options.ram


def experts_to_keep(options: RunOptions, facts: ExpertAvailability) -> Mask:
    """The experts that run on this PC. Donors are used if any are left, or if the user chose that split."""
    everything = np.ones_like(facts.on_disk)
    budget = ram_budget(options, facts.free_ram)
    costs = facts.sizes * ~facts.donated
    fits = int(costs.sum()) <= budget and options.ram != 0
    if options.split == "local" or (options.split == "auto" and not options.use_peers):
        if not fits:
            sizes = {"needed": format_size(int(costs.sum())), "available": format_size(budget)}
            if options.split == "auto" and facts.on_donors.any():
                raise ConsentError(ClientCode.EXPERTS_NEED_CONSENT(**sizes))
            raise PotluckError(ClientCode.EXPERTS_DO_NOT_FIT(**sizes))
        return everything
    if options.split == "auto" and fits and facts.on_disk.all():
        return everything

    # With --ram the chatter keeps a share. Otherwise it keeps only what it must, or has anyway.
    wanted = everything if options.ram else facts.donated | (~facts.on_donors & (options.split == "auto"))
    spread = across_layers(len(everything), facts.per_layer)
    order = np.lexsort([spread, ~facts.on_disk, facts.on_donors]).astype(np.int64)
    kept = np.zeros_like(everything)
    if options.ram != 0:
        kept[fill(order[(wanted & facts.obtainable)[order]], (costs, budget))] = True
    if (missing := ~(kept | facts.on_donors)).any():
        if not facts.obtainable[missing].all():
            raise PotluckError(ClientCode.EXPERTS_NOWHERE())
        raise missing_experts(facts.sizes, missing, kept_bytes=int(costs[kept & ~facts.on_donors].sum()))
    return kept
