"""Which experts a chatter keeps for itself. A pure function."""

from dataclasses import dataclass

import numpy as np

from app.errors import ConsentError, PotluckError
from app.schema.requests import RunOptions
from app.sizes import format_size
from app.swarm.masks import Mask, Numbers, across_layers, fill


@dataclass(frozen=True)
class ExpertAvailability:
    """With an entry for each expert."""

    per_layer: int
    sizes: Numbers
    on_disk: Mask
    obtainable: Mask  # on this disk or a peer's
    on_donors: Mask  # running, or about to be
    donated: Mask  # in this PC's RAM anyway, as its share
    free_ram: int


def missing_experts(sizes: Numbers, missing: Mask, cause: str = "") -> PotluckError:
    needed = format_size(int(sizes[missing].sum()))
    return PotluckError(
        f"{cause}Nobody {'else ' * bool(cause)}runs {missing.sum()} of the model's {len(missing)} "
        f"experts, so {needed} are missing. "
        f"Another {needed} of RAM would cover them: contribute it on a PC, or give it here with --ram."
    )


def ram_budget(wishes: RunOptions, free_ram: int) -> int:
    return free_ram if wishes.ram is None else wishes.ram


def plan_chat(wishes: RunOptions, facts: ExpertAvailability) -> Mask:
    """Donors are asked only if some experts are left out, or if the user chose that split."""
    everything = np.ones_like(facts.on_disk)
    budget = ram_budget(wishes, facts.free_ram)
    costs = facts.sizes * ~facts.donated
    fits = int(costs.sum()) <= budget and wishes.ram != 0
    if wishes.split == "local" or (wishes.split == "auto" and not wishes.use_peers):
        if not fits:
            cause = (
                f"The model's experts need {format_size(int(costs.sum()))} of RAM, and this PC has "
                f"{format_size(budget)} for them."
            )
            if wishes.split == "auto" and facts.on_donors.any():
                raise ConsentError(f"{cause} Other PCs can run them, if you agree with --split experts.")
            raise PotluckError(f"{cause} Free some memory, raise --ram, or contribute on other PCs.")
        return everything
    if wishes.split == "auto" and fits and facts.on_disk.all():
        return everything

    # With --ram the chatter keeps a share. Otherwise it keeps only what it must, or has anyway.
    wanted = everything if wishes.ram else facts.donated | (~facts.on_donors & (wishes.split == "auto"))
    spread = across_layers(len(everything), facts.per_layer)
    order = np.lexsort([spread, ~facts.on_disk, facts.on_donors]).astype(np.int64)
    kept = np.zeros_like(everything)
    if wishes.ram != 0:
        kept[fill(order[(wanted & facts.obtainable)[order]], (costs, budget))] = True
    if (missing := ~(kept | facts.on_donors)).any():
        raise missing_experts(facts.sizes, missing)
    return kept
