"""Turns donating on and off, and says how it is going."""

import contextlib

from app.config.settings import Settings
from app.errors import BusyError
from app.host.awake import Awake
from app.schema.results import ShareInfo
from app.sizes import MAX_SIZE
from app.store import mirrors
from app.store.quota import DonatedChunks, donated_bytes
from app.swarm.donor.config import DonorConfig
from app.swarm.donor.incoming import IncomingModels
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.reconciler import Reconciler
from app.swarm.donor.request_server import DonorServer
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.usage import UsageLog
from app.swarm.gpu.offer import DONOR, NO_GPU, GpuOffer
from app.swarm.masks import to_bitmap, union
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights


class DonorService:
    """The caller makes sure that `start`, `step_aside`, `stop` and `enforce_quota` never overlap."""

    def __init__(self, registry: ModelRegistry, usage: UsageLog, awake: Awake) -> None:
        self._registry, self._network, self.usage, self._awake = registry, registry.network, usage, awake
        self.roots: tuple[str, ...] = ()
        self.incoming = IncomingModels()
        self.reconciler: Reconciler | None = None
        self.server: DonorServer | None = None
        registry.gpu.on_wrong_for_others = self._drop_caches

    def _drop_caches(self) -> None:
        """Their chatters have them read again."""
        if server := self.server:
            server.stages.caches.clear()

    @property
    def models(self) -> dict[str, ModelState]:
        return reconciler.models if (reconciler := self.reconciler) else {}

    @property
    def ram_used(self) -> int:
        """Without what is on the graphics card."""
        weights = sum(model.ram_used for model in self.models.values())
        return self.cache_bytes + max(0, weights - self._registry.gpu.outside_ram(DONOR))

    @property
    def gpu(self) -> GpuOffer:
        return reconciler.config.gpu if (reconciler := self.reconciler) else NO_GPU

    def has_stale_gpu(self, settings: Settings) -> bool:
        """Whether `start` would give it another part of the graphics card."""
        is_working = self.reconciler and not self.reconciler.leaving
        return bool(is_working) and self._registry.gpu.for_donor(settings.gpu_memory).key != self.gpu.key

    @property
    def cache_bytes(self) -> int:
        return server.stages.caches.bytes if (server := self.server) else 0

    @property
    def replies(self) -> int:
        return server.replies if (server := self.server) else 0

    def start(self, settings: Settings) -> None:
        """Starts donating or, if it has started, applies the new settings."""
        gpu = self._registry.gpu.for_donor(settings.gpu_memory)
        config = DonorConfig(
            settings.ram + gpu.added,
            settings.disk,
            settings.from_disk,
            self.roots,
            settings.reshape,
            settings.pool_requests == "always",
            gpu,
        )
        if self.reconciler and self.server:
            self.reconciler.configure(config)
            self.server.set_cores(settings.cores)
            return
        scheduler = Scheduler(settings.cores, self.usage, self._network.precedence)
        self.reconciler = Reconciler(self._registry, config, scheduler.speed, self.incoming)
        self.server = DonorServer(self._registry, self.reconciler, scheduler, self.usage, self._awake)
        self._network.requests.attach(self.server)

    def step_aside(self, reason: str) -> None:
        if self.reconciler:
            self.reconciler.step_aside(reason)

    def stop(self) -> None:
        if self.reconciler and self.server:
            self._network.requests.detach()
            self.server.close()
            self.reconciler.stop()
            self.reconciler = self.server = None
            self._registry.gpu.take_back()

    def enforce_quota(self, quota: int = MAX_SIZE) -> None:
        """Evicts what is over the quota or belongs to no model. A donor at work does so by itself."""
        store = self._registry.store
        if reconciler := self.reconciler:
            mirrors.trim(store, quota - reconciler.disk_used)
            reconciler.interrupt()
        elif store.donated.inventory() or mirrors.used(store):
            with contextlib.suppress(BusyError), contextlib.closing(DonatedChunks(store)) as chunks:
                chunks.set_quota(quota)
                chunks.evict_unplanned({}, spared=self.incoming.chunks)

    def trim_mirrors(self, quota: int) -> None:
        store, reconciler = self._registry.store, self.reconciler
        donated = reconciler.disk_used if reconciler else donated_bytes(store)
        mirrors.trim(store, quota - donated)

    def experts_of(self, root: str) -> list[int]:
        return list(self.loaded(root).experts)

    def loaded(self, root: str) -> LoadedWeights:
        return model.loaded if (model := self.models.get(root)) else LoadedWeights()

    def shares(self) -> list[ShareInfo]:
        shares = []
        for model in self.models.values():
            others = union((h.running for _, h in self._network.view.holders(model.root)), len(model.running))
            shares.append(
                ShareInfo(
                    self._registry.name_of(model.root),
                    model.root,
                    len(model.loaded.experts),
                    int((model.running & model.slow_share).sum()),
                    model.packed.expert_count if model.packed else 0,
                    int((~(model.running | others)).sum()),
                    int(model.manifest.sizes[model.present].sum()),
                    to_bitmap(model.running)[::-1].hex() or "0",
                    sorted(model.loaded.whole),
                    len(model.pinned),
                )
            )
        return shares
