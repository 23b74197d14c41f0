"""Turns donating on and off, and says how it is going."""

import contextlib

from app.errors import BusyError
from app.host.awake import Awake
from app.reports import ShareInfo
from app.settings import Settings
from app.sizes import MAX_SIZE
from app.store import mirrors
from app.store.donation import Donation, donated_bytes
from app.swarm.compute import Compute
from app.swarm.donor import Donor, Terms
from app.swarm.ledger import Ledger
from app.swarm.library import Library
from app.swarm.messages import to_bitmap, union
from app.swarm.offer import Loaded, Offer
from app.swarm.serving import Server


class Contribution:
    def __init__(self, library: Library, ledger: Ledger, awake: Awake) -> None:
        self._library, self._network, self.ledger, self._awake = library, library.network, ledger, awake
        self.roots: tuple[str, ...] = ()
        self.donor: Donor | None = None
        self.server: Server | None = None

    @property
    def offers(self) -> dict[str, Offer]:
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
                self.server.compute = Compute(settings.cores, self.ledger)
            return
        compute = Compute(settings.cores, self.ledger)
        self.donor = Donor(self._library, terms, compute.speed)
        self.server = Server(self._library, self.donor, compute, self.ledger, self._awake)
        self._network.serve = self.server.serve

    def step_aside(self, reason: str) -> None:
        if self.donor:
            self.donor.step_aside(reason)

    def stop(self) -> None:
        if self.donor and self.server:
            self._network.serve = lambda channel: None
            self.server.close()
            self.donor.stop()
            self.donor = self.server = None

    def tidy(self, quota: int = MAX_SIZE) -> None:
        """Evicts what is over the quota or belongs to no model. A donor at work does so by itself."""
        store = self._library.store
        if donor := self.donor:
            mirrors.trim(store, quota - donor.disk_used)
            donor.interrupt()
        elif store.donated.inventory() or mirrors.used(store):
            with contextlib.suppress(BusyError), contextlib.closing(Donation(store)) as donation:
                donation.set_quota(quota)
                donation.evict_unplanned({})

    def tidy_mirrors(self, quota: int) -> None:
        store, donor = self._library.store, self.donor
        donated = donor.disk_used if donor else donated_bytes(store)
        mirrors.trim(store, quota - donated)

    def experts_of(self, root: str) -> list[int]:
        return list(self.loaded(root).experts)

    def loaded(self, root: str) -> Loaded:
        return offer.loaded if (offer := self.offers.get(root)) else Loaded()

    def shares(self) -> list[ShareInfo]:
        shares = []
        for offer in self.offers.values():
            others = union((h.running for _, h in self._network.holders(offer.root)), len(offer.running))
            shares.append(
                ShareInfo(
                    self._library.name_of(offer.root),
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
