"""Chooses and opens the models that this PC donates to, and keeps their chunks within the disk quota."""

import contextlib
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from app.errors import CancelledError, PotluckError
from app.jobs import Job
from app.store.manifest import Manifest
from app.store.quota import DonatedChunks, footprint
from app.store.store import ModelRecord
from app.swarm.donor.config import DonorConfig
from app.swarm.donor.incoming import IncomingModels
from app.swarm.donor.model_state import ModelState, PeerHolding
from app.swarm.donor.status import WHOLE_DONOR, DonorStatus
from app.swarm.models.fetch import fetch_manifest
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import MAX_MODELS

REOPEN_S = 1.0  # every announcement wakes the reconciler, and a model that failed is not tried that often


class DonatedModels:
    """Only the reconciler's thread changes anything here. It replaces `by_root` whole, for others to read."""

    def __init__(
        self, registry: ModelRegistry, speed: int, status: DonorStatus, incoming: IncomingModels
    ) -> None:
        self._registry, self._network, self._speed, self._status = registry, registry.network, speed, status
        self.chunks = DonatedChunks(registry.store)
        self._incoming = incoming
        self.room: int | None = None  # the disk for shares and for incoming models
        self._reopen_at: dict[str, float] = {}
        self.by_root: dict[str, ModelState] = {}

    @property
    def disk_used(self) -> int:
        return self.chunks.used

    def close(self) -> None:
        self.by_root = {}
        self.chunks.close()

    def on_peers(self, root: str) -> list[PeerHolding]:
        ours, holders = self._network.mesh.identity.key, self._network.view.holders(root)
        return [PeerHolding(peer.key < ours, peer.is_far, holding) for peer, holding in holders]

    def refresh(self, config: DonorConfig, job: Job) -> int:
        """Opens the wanted models, and sees what is stored of each. Returns the disk left for shares."""
        store = self._registry.store
        self.chunks.renew_lock()
        self.chunks.recount()
        room = self.chunks.set_quota(config.disk)
        models = self._open_wanted(config, job)
        kept, donated = store.kept.inventory(), set(self.chunks.digests())
        for root, model in list(models.items()):
            model.kept, model.at_source = (
                model.manifest.mask_of(kept),
                self._registry.sources.offers(model.manifest),
            )
            model.set_donated(donated)
            cost = model.description_bytes() + (0 if root in kept else footprint(len(model.manifest.data)))
            if cost > room:
                del models[root]
            else:
                room -= cost
        self.by_root, self.room = models, room
        return room

    def _unlisted(self) -> set[str]:
        """The incoming chunks that no open model has counted yet."""
        chunks = self._incoming.chunks()
        for model in self.by_root.values() if chunks else ():
            chunks.difference_update(itertools.compress(model.manifest.digests, model.present), [model.root])
        return chunks

    def incoming_bytes(self) -> int:
        return self.chunks.bytes_of(self._unlisted()) + self._incoming.to_come()

    def _wanted_roots(self, config: DonorConfig, records: dict[str, ModelRecord]) -> list[str]:
        """Those that members asked for come first, the newest before the others."""
        registry, view = self._registry, self._network.view
        own = {root for root in records if records[root].mine}
        unwanted = set(registry.store.unwanted()) - own - set(config.roots)
        for root in unwanted & records.keys():  # a record written while the owner was removing it
            registry.store.forget(root, unless_mine=True)
        keys = registry.trusted_keys()
        asked = [r for r in records.values() if r.asked_by in keys and (r.mine or not config.roots)]
        others = registry.names().trusted_roots() if config.ram or config.disk else set()
        if not config.always_joins:
            others -= {r for r in others - records.keys() if any(h.asked for _, h in view.holders(r))}
        roots = [record.root for record in sorted(asked, key=lambda record: -record.asked_at)]
        roots += config.roots or sorted(own | others)
        return [root for root in dict.fromkeys(roots) if root not in unwanted]

    def _open_wanted(self, config: DonorConfig, job: Job) -> dict[str, ModelState]:
        registry = self._registry
        records = {record.root: record for record in registry.store.records()}
        wanted = self._wanted_roots(config, records)
        models = {}
        for root in wanted[:MAX_MODELS]:
            model = self.by_root.get(root) if root in records else None
            if model is None and registry.clock.monotonic() >= self._reopen_at.get(root, 0):
                model = self._try_opening(root, job)
            if model and (record := registry.store.record(root)):
                model.claims, model.licence = registry.claims(record), registry.licence(root, record)
                model.asked_at = record.asked_at
                model.keeps_spares = not (record.asked_by and record.asked_by == registry.publisher())
                if set(model.claims) != set(record.claims):
                    with contextlib.suppress(OSError):
                        registry.remember_claims(root)
                models[root] = model
        self._status.keep_problems({WHOLE_DONOR, *wanted})
        return models

    def _try_opening(self, root: str, job: Job) -> ModelState | None:
        store = self._registry.store
        self._network.search.want(root)
        try:
            manifest = store.manifest(root) or fetch_manifest(self._network, root, job)
            if not store.kept.path(root).exists() and root not in self.chunks.digests():
                self._make_room(footprint(len(manifest.data)), root)
                self.chunks.put(root, manifest.data)
            if store.record(root) is None:
                self._registry.remember_claims(root)
            supply = functools.partial(self._fetch_description, manifest, job)
            packed = self._registry.packed(manifest, supply, job) if manifest.kind == "pack" else None
            model = ModelState(manifest, packed, self._speed)
            experts = (packed.unit_count, packed.units_per_layer) if packed else ()
            self._network.search.want(root, len(manifest.digests), *experts)
        except CancelledError:
            raise
        except PotluckError as error:
            self._reopen_at[root] = self._registry.clock.monotonic() + REOPEN_S
            self._status.note_problem(root, error)
            return None
        self._status.clear_problem(root)
        return model

    def fetch(self, manifest: Manifest, job: Job, chunks: Sequence[int]) -> None:
        """Brings chunks that the plan has made room for into the donated part of the store."""
        self._registry.sources.obtain(manifest, chunks, self.chunks.put, job)

    def _fetch_description(self, manifest: Manifest, job: Job, chunks: Sequence[int]) -> None:
        self._make_room(int(footprint(manifest.sizes[list(chunks)]).sum()), manifest.root)
        self.fetch(manifest, job, chunks)

    def _make_room(self, size: int, root: str) -> None:
        """Evicts spare chunks for a new model's manifest or description. Other manifests go last."""
        needed = {root} | self._unlisted()
        for model in self.by_root.values():
            needed.update(itertools.compress(model.manifest.digests, model.needed()), [model.root])
        roots = {record.root for record in self._registry.store.records()}
        self.chunks.make_room(size, sorted(self.chunks.digests() - needed, key=roots.__contains__))

    def evict_unplanned(self) -> None:
        planned: dict[str, set[str]] = {}
        to_come: dict[str, int] = {}
        for root, model in self.by_root.items():
            digests, wanted = model.manifest.digests, model.needed() | model.spare
            planned[root] = set(itertools.compress(digests, wanted & ~model.kept))
            to_come |= {digests[i]: int(model.footprints[i]) for i in np.flatnonzero(wanted & ~model.present)}
        self.chunks.evict_unplanned(planned, sum(to_come.values()) + self._incoming.to_come(), self._unlisted)
        donated = set(self.chunks.digests())
        for model in self.by_root.values():
            model.set_donated(donated)
            model.hold()
