"""Gathers the facts for the pool's arithmetic: what the PCs give, and what each known model needs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from app.config.settings import installed_ram
from app.engine.bench import weight_rate
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import chosen_kernel_set
from app.engine.pack import PACK_FILE, Pack
from app.errors import PotluckError
from app.host.memory import available_ram
from app.schema.fit import Capacity, Disk, Footprint, Pc
from app.schema.pool import Pool, PoolPc
from app.schema.results import ModelInfo, Models
from app.store import catalogue
from app.store.blobs import spare_space
from app.swarm.disk_experts.speed import measure_disk
from app.swarm.donor.service import DonorService
from app.swarm.masks import union
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import usual_layout
from app.swarm.peers.view import Neighbour
from app.swarm.plan import footprints
from app.swarm.plan.cost_model import STAGE_S

_SYSTEM_BYTES = 3 * 10**9  # the most RAM that is left to the system and everyday programs
_FREE_STEP = 250 * 10**6  # so that the window is not told of every change
_DISK_STEP = 10**9
_LARGE_CHUNK_BYTES = 256 << 10  # smaller ones say little of the disk's speed


def usable_ram(installed: int) -> int:
    return installed - min(_SYSTEM_BYTES, installed // 2)


def _hop_s(peer: Neighbour | None) -> float:
    return STAGE_S + (round(min(peer.latency_s, 60), 3) if peer else 0.0)


def _listed(listing: catalogue.Listing, size: int) -> Footprint:
    # Only a recommended model is sure to state its share.
    is_stated = listing.tier or listing.active_share < 1
    share = listing.active_share if is_stated else footprints.active_share(listing.name, not listing.roots)
    loaded = max(1, size - listing.disk_only_bytes)
    if known := listing.measured:
        model = footprints.estimated(loaded, share, known.layers)
        model = replace(model, end_bytes=min(known.end_bytes, loaded), cache_bytes=known.cache_bytes)
    else:
        model = footprints.estimated(loaded, share)
    return replace(model, expert_bytes=0, active_expert_bytes=0) if listing.is_dense else model


class CapacityReporter:
    def __init__(self, registry: ModelRegistry, donor: DonorService, chat_bytes: Callable[[], int]) -> None:
        """`chat_bytes` tells how much the owner's last chat has loaded."""
        self._registry, self._view = registry, registry.network.view
        self._donor, self._chat_bytes = donor, chat_bytes
        self._exact: dict[str, Footprint] = {}

    def capacity(self, pool: Pool) -> Capacity:
        gpu, ram = self._registry.gpu.status(), usable_ram(installed_ram())
        speed, on_card = weight_rate(usable_cores(), chosen_kernel_set()), gpu.added_memory
        free = available_ram() + self._chat_bytes() + on_card - min(gpu.given, on_card)
        # Release 0.1 takes no requests, so it counts only for the models that it holds.
        others = [pc for pc in pool.others if not pc.old_release]
        roots = {root for peer in self._view.peers() for root in peer.announced}
        names = {pc.key: pc.name for pc in pool.pcs}
        return Capacity(
            Pc("", "", ram + on_card, speed, gpu_memory=on_card, gpu_speed=gpu.speed),
            free // _FREE_STEP * _FREE_STEP + _FREE_STEP // 2,
            [self._pc(pc) for pc in others if pc.member],
            [self._pc(pc) for pc in others if not pc.member and pc.available and self._is_near(pc)],
            {root: donors for root in sorted(roots) if (donors := self._donors(root, names))},
            {root: model.ram_used for root, model in self._donor.models.items()},
            *self._disk(),
        )

    def _disk(self) -> tuple[Disk, int]:
        store = self._registry.store

        def large_chunks() -> Iterator[str]:
            kept = store.kept.inventory()
            for manifest in filter(None, (store.manifest(record.root) for record in store.records())):
                yield from itertools.compress(
                    manifest.digests, manifest.mask_of(kept) & (manifest.sizes >= _LARGE_CHUNK_BYTES)
                )

        try:
            return measure_disk(store, large_chunks()), spare_space(store.folder) // _DISK_STEP * _DISK_STEP
        except (PotluckError, OSError):  # the status reports a store that is gone
            return Disk(), 0

    def _is_near(self, pc: PoolPc) -> bool:
        return bool((peer := self._view.peer(pc.key)) and not peer.is_far)

    def _pc(self, pc: PoolPc) -> Pc:
        peer = self._view.peer(pc.key)
        speed = max((holding.speed for holding in peer.announced.values()), default=0) if peer else 0
        given = min(pc.ram, pc.disk)  # a share is stored before it is loaded
        could_add = max(0, usable_ram(pc.installed_ram) + pc.gpu_memory - given)
        busy = pc.ram_used if pc.replies else 0
        return Pc(pc.name, pc.key, given, speed, _hop_s(peer), pc.available, could_add, busy)

    def _donors(self, root: str, names: dict[str, str]) -> list[Pc]:
        """One that keeps its share counts for what no nearer donor runs, and for its room for caches."""
        holders = self._view.holders(root)
        layout, donors = usual_layout(holding for _, holding in holders), []
        covered = np.zeros(layout.layers * layout.experts if layout else 0, np.bool_)
        for peer, holding in holders:
            share = union((holding.share, holding.slow_share), len(covered)) & ~covered
            covered |= share
            fixed = int(share.sum()) * layout.expert_bytes if layout else 0
            if ram := max(holding.ram, fixed and fixed + holding.cache_room):
                name = names.get(peer.key, peer.key[:8])
                donors.append(Pc(name, peer.key, ram, holding.speed, _hop_s(peer), not holding.leaving))
        return donors

    def footprints(self, models: Models) -> dict[str, Footprint]:
        """By root, and for the catalogue by name."""
        listed = {listing.name: _listed(listing, listing.pack_bytes) for listing in catalogue.CATALOGUE}
        return listed | {model.root: self._footprint(model) for model in (*models.models, *models.network)}

    def _footprint(self, model: ModelInfo) -> Footprint:
        if model.root not in self._exact and (pack := self._stored_pack(model.root)):
            self._exact[model.root] = footprints.exact(pack.specs.values(), pack.sizes, pack.shape)
        if model.root in self._exact:
            return self._exact[model.root]
        if listing := catalogue.listing_of(model.root) or catalogue.listing_named(model.name):
            return _listed(listing, model.bytes)
        if layout := usual_layout(holding for _, holding in self._view.holders(model.root)):
            share = footprints.active_share(model.name, not layout.is_dense)
            return footprints.estimated(model.bytes, share, layout.layers)
        return footprints.estimated(model.bytes, footprints.active_share(model.name, True))

    def _stored_pack(self, root: str) -> Pack | None:
        """Nothing is fetched for this."""
        store = self._registry.store
        with contextlib.suppress(PotluckError, OSError):
            if (manifest := store.manifest(root)) and manifest.kind == "pack":
                parts = [store.read(manifest.digests[index]) for index in manifest.files.get(PACK_FILE, ())]
                return Pack(b"".join(part or b"" for part in parts), manifest.file_sizes)
        return None
