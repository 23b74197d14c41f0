"""Divides a donor's RAM and disk: first to reserved layers, then to experts, then to spare chunks."""

from collections.abc import Callable, Sequence

from app.swarm.donor.config import DonorConfig
from app.swarm.donor.model_state import ModelState, PeerHoldings
from app.swarm.donor.placement import plan_shares, plan_spares
from app.swarm.donor.reservations import Reservations


def replan(
    models: Sequence[ModelState],
    on_peers: Callable[[str], PeerHoldings],
    reservations: Reservations,
    config: DonorConfig,
    disk: int,
    speed: int,
) -> bool:
    """Sets what each model is to hold. Returns whether any share or spare chunk has changed."""
    before = [model.holding() for model in models]
    peers = {model.root: on_peers(model.root) for model in models}
    packs = [model for model in models if model.packed]

    ram = unpinned_ram = config.ram
    unpinned_disk = disk
    for model in sorted(packs, key=lambda model: not reservations.is_in_use(model.root)):
        assert model.packed
        pins = reservations.pins(model, model.obtainable(peers[model.root]), unpinned_ram, unpinned_disk)
        model.pinned = pins.layers
        ram, disk = ram - pins.extra_ram, disk - pins.extra_disk
        unpinned_ram -= int(model.packed.pack.layer_bytes[pins.layers].sum())
        unpinned_disk -= model.donated_bytes(model.packed.chunks_of_layers(pins.layers))

    facts = [model.expert_facts(peers[model.root], reservations.is_in_use(model.root)) for model in packs]
    shares = plan_shares(facts, ram, disk, config.from_disk, speed)
    for model, own_facts, (share, slow_share) in zip(packs, facts, shares, strict=True):
        model.share, model.slow_share = share, slow_share
        model.hold()
        disk -= int(own_facts.disk_bytes[share | slow_share].sum())

    spares = plan_spares([model.chunk_facts(peers[model.root]) for model in models], disk)
    for model, spare in zip(models, spares, strict=True):
        model.spare = spare

    return any(
        (old.share, old.slow_share, old.spare) != (new.share, new.slow_share, new.spare)
        for old, new in zip(before, (model.holding() for model in models), strict=True)
    )
