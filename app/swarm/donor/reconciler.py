"""Keeps this machine's share and spare chunks in step with its terms and its neighbours."""

import contextlib
import functools
import itertools
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from app.engine.kernels.operations import lower_thread_priority
from app.errors import CancelledError, PotluckError, explain
from app.jobs import Job
from app.messages.donor import RefusalCode
from app.messages.message import Message
from app.net.mesh.link import MAX_ANNOUNCEMENT_BYTES
from app.store.manifest import Manifest
from app.store.quota import DonatedChunks, footprint
from app.swarm.donor.model_state import ModelState, Other, Others
from app.swarm.donor.placement import plan_shares, plan_spares
from app.swarm.donor.reservations import Reservations, Use
from app.swarm.events import HoldersChanged, StatusChanged, StoreChanged
from app.swarm.masks import Mask
from app.swarm.models.fetch import fetch_manifest
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import MAX_MODELS, Announcement, Refusal, encode

_SETTLE_S = 0.15  # for neighbours to object to a plan before anything is fetched for it
_RETRY_S = 3.0
_BATCH_BYTES = 64 << 20  # fetched between two looks at the plan
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Terms:
    ram: int
    disk: int
    from_disk: bool = False
    roots: tuple[str, ...] = ()  # none means the owner's models, and those that a trusted name stands for
    reshapes: bool = True


class Reconciler:
    def __init__(self, registry: ModelRegistry, terms: Terms, speed: int) -> None:
        self._registry, self._network, self._terms, self._speed = registry, registry.network, terms, speed
        self._donation = DonatedChunks(registry.store)
        self.offers: dict[str, ModelState] = {}
        self._changes = self._network.events.subscribe(HoldersChanged, StoreChanged)
        self.reservations = Reservations(self._changes.wake)
        self._disk_room = 0
        self.ready = threading.Event()  # the first share is held, or has failed
        self.activity = "Looking for peers"
        self.problems: dict[str, Message] = {}  # by root, or by "" for the donor as a whole
        self._retry_at: dict[str, float] = {}
        self._announced = b""
        self._stopping = False
        self.leaving = ""  # why it only finishes the replies in hand
        self._job = Job()
        self._thread = threading.Thread(target=self._run, name="donor", daemon=True)
        self._thread.start()

    @property
    def disk_used(self) -> int:
        return self._donation.used

    @property
    def cache_room(self) -> int:
        return max(0, self._terms.ram - sum(offer.ram_planned for offer in self.offers.values()))

    def reshape(self, wish: Use) -> Refusal | None:
        """If it agrees, the caller holds the wish as a pledge for as long as the chatter waits."""
        offer, terms = self.offers.get(wish.root), self._terms
        if not (offer and (packed := offer.packed) and terms.reshapes):
            return Refusal.of(RefusalCode.FIXED_SHARE)
        chunks, others = packed.chunks_of_layers(packed.layer_mask(wish.layers)), self._others(wish.root)
        if not offer.obtainable(others)[chunks].all():
            return Refusal.of(RefusalCode.LAYERS_UNAVAILABLE)
        last_copies = offer.present & ~offer.on_peers(others) & ~offer.at_source
        if offer.footprints[(chunks | last_copies) & ~offer.kept].sum() > self._disk_room:
            return Refusal.of(RefusalCode.NO_DISK)
        if not self.reservations.reshape(wish, self.offers, terms.ram):
            return Refusal.of(RefusalCode.NO_RAM, busy=True)
        self.interrupt()
        return None

    def set_terms(self, terms: Terms) -> None:
        self._terms, self.leaving = terms, ""
        self.interrupt()

    def step_aside(self, reason: str) -> None:
        if reason != self.leaving:
            self.leaving = reason
            self.interrupt()

    def interrupt(self) -> None:
        """Drops the work in hand, and plans again."""
        self._job.cancel()
        self._changes.wake()

    def stop(self) -> None:
        self._stopping = True
        self.interrupt()
        self._thread.join()

    def _run(self) -> None:
        lower_thread_priority()
        with contextlib.suppress(CancelledError):
            self._network.search.meet_peers(self._job)
        try:
            while True:
                self._changes.take()
                self._job, started = Job(), time.monotonic()
                if self._stopping:
                    return
                try:
                    if self._step():
                        continue
                    self._clear_problem("")
                    # However often neighbours announce, planning takes a small part of a core.
                    self._job.sleep(min(4 * (time.monotonic() - started), 1.0))
                except CancelledError:
                    continue
                except Exception as error:
                    self._note_problem("", error)
                    self._withdraw_promises()
                    self.ready.set()
                    with contextlib.suppress(CancelledError):
                        self._job.sleep(_RETRY_S)
                    continue
                self._changes.wait(_RETRY_S if self.problems else None)
        finally:
            self.offers = {}
            self._announce()
            self._donation.close()

    def _withdraw_promises(self) -> None:
        """What this donor has failed to load is left for others to take."""
        for offer in self.offers.values():
            offer.share, offer.slow_share = offer.share & offer.running, offer.slow_share & offer.running
            offer.spare = offer.spare & offer.present
            offer.pinned = offer.pinned & np.isin(np.arange(len(offer.pinned)), list(offer.loaded.whole))
        self._announce()

    def _note_problem(self, root: str, error: Exception) -> None:
        if self.problems.get(root) != explain(error):
            log.warning("%s", explain(error), exc_info=not isinstance(error, PotluckError | OSError))
            self.problems = self.problems | {root: explain(error)}
            self._network.events.publish(StatusChanged())

    def _clear_problem(self, root: str) -> None:
        if root in self.problems:
            self.problems = {other: text for other, text in self.problems.items() if other != root}
            self._network.events.publish(StatusChanged())

    def _step(self) -> bool:
        """Plans, then does one batch of work. False when there is nothing to do."""
        if self.leaving:
            self._announce()
            return False
        terms = self._terms
        self._registry.store.check_present()
        self._donation.recount()
        room = self._choose_models(terms, self._donation.set_quota(terms.disk))
        changed = self._plan(terms, room)
        self._evict()
        self._announce()
        if changed and (peers := self._network.view.peers()):
            self._job.sleep(_SETTLE_S + 2 * min(peers[-1].latency_s, 1.0))
            return True
        return self._work()

    def _choose_models(self, terms: Terms, room: int) -> int:
        """Returns the room that their descriptions leave."""
        registry = self._registry
        records = {record.root: record for record in registry.store.records()}
        vouched = registry.names().trusted_roots() if terms.ram or terms.disk else set()
        wanted = list(terms.roots) or sorted({r for r in records if records[r].mine} | vouched)
        offers = {}
        for root in wanted[:MAX_MODELS]:
            offer = self.offers.get(root) if root in records else None
            if offer is None and time.monotonic() >= self._retry_at.get(root, 0):
                offer = self._try_opening(root)
            if offer and (record := registry.store.record(root)):
                offer.claims, offer.licence = registry.claims(record), registry.licence(root, record)
                if set(offer.claims) != set(record.claims):
                    with contextlib.suppress(OSError):
                        registry.remember_claims(root)
                offers[root] = offer
        self.problems = {root: text for root, text in self.problems.items() if root in ("", *wanted)}
        kept, donated = registry.store.kept.inventory(), set(self._donation.digests())
        for root, offer in list(offers.items()):
            offer.netcheck(kept, donated)
            offer.at_source = registry.sources.offers(offer.manifest)
            cost = offer.description_bytes() + (0 if root in kept else footprint(len(offer.manifest.data)))
            if cost > room:
                del offers[root]
            else:
                room -= cost
        self.offers = offers
        return room

    def _try_opening(self, root: str) -> ModelState | None:
        store = self._registry.store
        self._network.search.want(root)
        try:
            manifest = store.manifest(root) or fetch_manifest(self._network, root, self._job)
            if not store.kept.path(root).exists() and root not in self._donation.digests():
                self._make_room(footprint(len(manifest.data)), root)
                self._donation.put(root, manifest.data)
            if store.record(root) is None:
                self._registry.remember_claims(root)
            supply = functools.partial(self._supply, manifest, pressing=True)
            packed = self._registry.packed(manifest, supply, self._job) if manifest.kind == "pack" else None
            offer = ModelState(manifest, packed, self._speed)
            experts = (packed.unit_count, packed.units_per_layer) if packed else ()
            self._network.search.want(root, len(manifest.digests), *experts)
        except CancelledError:
            raise
        except PotluckError as error:
            self._note_problem(root, error)
            self._retry_at[root] = time.monotonic() + 1.0
            return None
        self._clear_problem(root)
        return offer

    def _make_room(self, size: int, sparing: str) -> None:
        """For a model's description, which comes before anything that is merely spare."""
        needed = {sparing}
        for offer in self.offers.values():
            needed.update(itertools.compress(offer.manifest.digests, offer.needed()), [offer.root])
        roots = {record.root for record in self._registry.store.records()}
        self._donation.make_room(size, sorted(self._donation.digests() - needed, key=roots.__contains__))

    def _others(self, root: str) -> Others:
        ours = self._network.mesh.identity.key
        return [
            Other(peer.key < ours, peer.is_far, holding) for peer, holding in self._network.view.holders(root)
        ]

    def _plan(self, terms: Terms, room: int) -> bool:
        offers = list(self.offers.values())
        before = [offer.holding() for offer in offers]
        routed = [offer for offer in offers if offer.packed]
        facts, ram, self._disk_room = [], terms.ram, room
        unpinned_ram, unpinned_room = ram, room
        for offer in sorted(routed, key=lambda offer: not self.reservations.is_in_use(offer.root)):
            assert offer.packed
            obtainable = offer.obtainable(self._others(offer.root))
            extra_ram, extra_disk = self.reservations.pin(offer, obtainable, unpinned_ram, unpinned_room)
            ram, room = ram - extra_ram, room - extra_disk
            unpinned_ram -= int(offer.packed.pack.layer_bytes[offer.pinned].sum())
            unpinned_room -= int(
                offer.footprints[offer.packed.chunks_of_layers(offer.pinned) & ~offer.kept].sum()
            )
        for offer in routed:
            facts.append(
                offer.expert_facts(self._others(offer.root), self.reservations.is_in_use(offer.root))
            )
        for offer, model, shares in zip(
            routed, facts, plan_shares(facts, ram, room, terms.from_disk, self._speed), strict=True
        ):
            offer.share, offer.slow_share = shares
            offer.hold()
            room -= int(model.disk_bytes[offer.share | offer.slow_share].sum())
        spares = plan_spares([offer.chunk_facts(self._others(offer.root)) for offer in offers], room)
        for offer, spare in zip(offers, spares, strict=True):
            offer.spare = spare
        return any(
            (old.share, old.slow_share, old.spare) != (new.share, new.slow_share, new.spare)
            for old, new in zip(before, (offer.holding() for offer in offers), strict=True)
        )

    def _evict(self) -> None:
        planned: dict[str, set[str]] = {}
        to_come: dict[str, int] = {}
        for root, offer in self.offers.items():
            digests, wanted = offer.manifest.digests, offer.needed() | offer.spare
            planned[root] = set(itertools.compress(digests, wanted & ~offer.kept))
            to_come |= {digests[i]: int(offer.footprints[i]) for i in np.flatnonzero(wanted & ~offer.present)}
        self._donation.evict_unplanned(planned, sum(to_come.values()))
        donated = set(self._donation.digests())
        for offer in self.offers.values():
            offer.present = offer.kept | offer.manifest.mask_of(donated)
            offer.hold()

    def _announce(self) -> None:
        ram, cache_room = self._terms.ram * self._terms.reshapes, self.cache_room
        holdings = [
            offer.holding(min(ram, 1 << 50), min(cache_room, 1 << 50)) for offer in self.offers.values()
        ]
        if reason := self.leaving:
            # Its experts still run, but nobody should plan on them.
            withdrawn = {
                "share": b"",
                "slow_share": b"",
                "spare": b"",
                "chunks": b"",
                "pinned": b"",
                "ram": 0,
                "leaving": reason,
            }
            holdings = [msgspec.structs.replace(holding, **withdrawn) for holding in holdings]
        while len(announcement := encode(Announcement(tuple(holdings)))) >= MAX_ANNOUNCEMENT_BYTES:
            holdings.pop()
        if announcement != self._announced:
            self._announced = announcement
            self._network.mesh.announce(announcement)
            self._network.events.publish(StatusChanged())

    def _supply(self, manifest: Manifest, chunks: Sequence[int], pressing: bool = False) -> None:
        if pressing:
            self._make_room(int(footprint(manifest.sizes[list(chunks)]).sum()), manifest.root)
        self._registry.sources.obtain(manifest, chunks, self._donation.put, self._job)

    def _work(self) -> bool:
        """The shares come first, then what every chatter needs, then the rest."""
        if any(self._load_some(offer, pinned) for pinned in (True, False) for offer in self.offers.values()):
            return True
        if any(
            self._fetch_some(offer, offer.needed() | (offer.spare & offer.dense))
            for offer in self.offers.values()
        ):
            return True
        if any(offer.running.any() for offer in self.offers.values()):
            self.ready.set()
        if any(self._fetch_some(offer, offer.spare) for offer in self.offers.values()):
            return True
        activity = "Ready" if self.offers else "Waiting for a model to share"
        if activity != self.activity:
            self.activity = activity
            self._network.events.publish(StatusChanged())
        self.ready.set()
        return False

    def _load_some(self, offer: ModelState, only_pinned: bool) -> bool:
        if not (packed := offer.packed):
            return False
        supply, loaded = functools.partial(self._supply, offer.manifest), offer.loaded
        trunks = np.setdiff1d(
            np.flatnonzero(offer.pinned if only_pinned else offer.layers), list(loaded.trunks)
        )
        absent = offer.share & ~offer.running & (offer.pinned[packed.layer_of_unit] | (not only_pinned))
        if len(trunks):
            self.activity = f"Taking its share: {len(loaded.trunks)} of {offer.layers.sum()} layers"
            offer.hold(trunks=packed.load_layers(_batch(trunks, packed.pack.trunk_bytes), supply, self._job))
        elif absent.any():
            self.activity = f"Taking its share: {len(loaded.experts)} of {offer.share.sum()} experts"
            numbers = _batch(np.flatnonzero(absent), packed.unit_bytes)
            offer.hold(packed.load_experts(numbers, supply, self._job))
        return bool(len(trunks) or absent.any())

    def _fetch_some(self, offer: ModelState, wanted: Mask) -> bool:
        on_offer = offer.on_peers(self._others(offer.root)) | offer.at_source & offer.needed()
        absent = np.flatnonzero(wanted & ~offer.present & on_offer)
        if len(absent):
            self.activity = f"Storing parts of models: {len(absent):,} chunks to go"
            self._supply(offer.manifest, _batch(absent, offer.manifest.sizes))
        return bool(len(absent))


def _batch(items: np.ndarray, sizes: np.ndarray) -> list[int]:
    """The first few. A large model gets larger batches, since planning it takes longer."""
    limit = max(_BATCH_BYTES, int(sizes.sum()) // 200)
    return list(items[: 1 + np.searchsorted(np.cumsum(sizes[items]), limit)].tolist())
