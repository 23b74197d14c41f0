"""Turns donating on and off, and says how it is going."""

import contextlib

from app.config.settings import Settings
from app.errors import BusyError
from app.host.awake import Awake
from app.schema.results import ShareInfo
from app.sizes import MAX_SIZE
from app.store import mirrors
from app.store.quota import DonatedChunks, donated_bytes
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.reconciler import Reconciler, Terms
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.server import LaneServer
from app.swarm.donor.usage import UsageLog
from app.swarm.masks import to_bitmap, union
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights


class DonorService:
    def __init__(self, registry: ModelRegistry, usage: UsageLog, awake: Awake) -> None:
        self._registry, self._network, self.usage, self._awake = registry, registry.network, usage, awake
        self.roots: tuple[str, ...] = ()
        self.donor: Reconciler | None = None
        self.server: LaneServer | None = None

    @property
    def offers(self) -> dict[str, ModelState]:
        return donor.offers if (donor := self.donor) else {}

    @property
    def ram_used(self) -> int:
        return self.cache_bytes + sum(offer.ram_used for offer in self.offers.values())

    @property
    def cache_bytes(self) -> int:
        return server.stages.caches.bytes if (server := self.server) else 0

    @property
    def replies(self) -> int:
        return len(server.replies) if (server := self.server) else 0

    def start(self, settings: Settings) -> None:
        """Or, if it has started, changes its terms."""
        terms = Terms(settings.ram, settings.disk, settings.from_disk, self.roots, settings.reshape)
        if self.donor and self.server:
            self.donor.set_terms(terms)
            if self.server.compute.cores != settings.cores:
                self.server.compute = Scheduler(settings.cores, self.usage)
            return
        compute = Scheduler(settings.cores, self.usage)
        self.donor = Reconciler(self._registry, terms, compute.speed)
        self.server = LaneServer(self._registry, self.donor, compute, self.usage, self._awake)
        self._network.requests.attach(self.server)

    def step_aside(self, reason: str) -> None:
        if self.donor:
            self.donor.step_aside(reason)

    def stop(self) -> None:
        if self.donor and self.server:
            self._network.requests.detach()
            self.server.close()
            self.donor.stop()
            self.donor = self.server = None

    def tidy(self, quota: int = MAX_SIZE) -> None:
        """Evicts what is over the quota or belongs to no model. A donor at work does so by itself."""
        store = self._registry.store
        if donor := self.donor:
            mirrors.trim(store, quota - donor.disk_used)
            donor.interrupt()
        elif store.donated.inventory() or mirrors.used(store):
            with contextlib.suppress(BusyError), contextlib.closing(DonatedChunks(store)) as donation:
                donation.set_quota(quota)
                donation.evict_unplanned({})

    def tidy_mirrors(self, quota: int) -> None:
        store, donor = self._registry.store, self.donor
        donated = donor.disk_used if donor else donated_bytes(store)
        mirrors.trim(store, quota - donated)

    def experts_of(self, root: str) -> list[int]:
        return list(self.loaded(root).experts)

    def loaded(self, root: str) -> LoadedWeights:
        return offer.loaded if (offer := self.offers.get(root)) else LoadedWeights()

    def shares(self) -> list[ShareInfo]:
        shares = []
        for offer in self.offers.values():
            others = union((h.running for _, h in self._network.view.holders(offer.root)), len(offer.running))
            shares.append(
                ShareInfo(
                    self._registry.name_of(offer.root),
                    offer.root,
                    len(offer.loaded.experts),
                    int((offer.running & offer.slow_share).sum()),
                    offer.packed.expert_count if offer.packed else 0,
                    int((~(offer.running | others)).sum()),
                    int(offer.manifest.sizes[offer.present].sum()),
                    to_bitmap(offer.running)[::-1].hex() or "0",
                    sorted(offer.loaded.whole),
                    len(offer.pinned),
                )
            )
        return shares
