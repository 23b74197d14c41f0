"""Fetches and loads the part of a model that a plan gives to this PC."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from app.engine.kernels.buffers import Expert
from app.engine.model import EmbedAndHead, Layer
from app.errors import PotluckError
from app.jobs import Job
from app.messages.client import DiskCode, disk_message
from app.messages.common import sentences
from app.messages.store import StoreCode
from app.schema.results import PlanInfo
from app.sizes import format_size
from app.swarm.disk_experts.cache import ExpertCache
from app.swarm.events import StatusChanged
from app.swarm.gpu.offer import CHAT, DONOR, NO_GPU, GpuOffer
from app.swarm.gpu.placement import Placement
from app.swarm.ingest.pull import ModelPuller
from app.swarm.models.background_load import BackgroundLoad
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights, PackedModel, Supply, fetch_nothing
from app.swarm.plan.disk_share import DiskShare
from app.swarm.plan.planner import Planner
from app.swarm.plan.split import Plan


class ModelLoader:
    """Holds one model at a time, for one thread at a time.

    Other threads may read `plan` and `loaded_bytes`, which are only ever replaced whole.
    """

    def __init__(self, registry: ModelRegistry, planner: Planner) -> None:
        self._registry, self._planner = registry, planner
        self.puller = ModelPuller(registry)
        self.plan: PlanInfo | None = None  # of the last chat
        self.unload()

    def unload(self) -> None:
        self._packed: PackedModel | None = None
        self._gpu = NO_GPU
        self._drop_weights()

    def _drop_weights(self) -> None:
        self._ends: EmbedAndHead | None = None
        self._trunks: dict[int, Layer] = {}
        self._experts: dict[int, Expert] = {}
        self.cache: ExpertCache | None = None  # while the plan reads experts from the disk
        self._held_bytes, self._uses_donated = 0, False

    @property
    def loaded_bytes(self) -> int:
        """In RAM."""
        held = max(0, self._held_bytes - self._registry.gpu.outside_ram(CHAT))
        return held + (cache.used_bytes if (cache := self.cache) else 0)

    def prepare_gpu(self, packed: PackedModel, job: Job) -> GpuOffer:
        """Before a plan is made. If the card has come or gone since the last, the weights are loaded anew."""
        self._registry.gpu.prepare(job)
        before, self._gpu = self._gpu, self._registry.gpu.for_chat(packed.pack)
        if before.key != self._gpu.key:
            self._drop_weights()
        return self._gpu

    def gpu_bytes(self) -> int:
        """With those of this PC's donor, if the last load has shared its weights."""
        gpu, root = self._registry.gpu, self._packed.root if self._packed else "?"
        return (gpu.used(self._gpu.key, root) if self._gpu.key else 0) + gpu.used(
            DONOR, root
        ) * self._uses_donated

    def holds(self, root: str) -> bool:
        return bool(self._packed and self._packed.root == root and self._packed.store is self._registry.store)

    def open(self, root: str, job: Job, may_fetch: bool = True) -> PackedModel:
        if not self.holds(root):
            self.unload()
        manifest = self.puller.manifest(root, job) if may_fetch else self._registry.store.manifest(root)
        if manifest is None:
            raise PotluckError(StoreCode.NOT_ALL_HERE())
        supply = functools.partial(self.puller.supply, manifest, job) if may_fetch else fetch_nothing
        self._packed = self._registry.packed(manifest, supply, job)
        return self._packed

    def supply(self, packed: PackedModel, job: Job, may_fetch: bool = True) -> Supply:
        return functools.partial(self.puller.supply, packed.manifest, job) if may_fetch else fetch_nothing

    def ends(self, packed: PackedModel, job: Job) -> EmbedAndHead:
        """The embeddings and the head, which run on this PC in every split."""
        return self._load_ends(packed, self.supply(packed, job), job)

    def _load_ends(self, packed: PackedModel, supply: Supply, job: Job) -> EmbedAndHead:
        packed.supply_lookups(supply)
        if not self._ends:
            self._ends = packed.load_ends(supply, job, Placement(self._gpu, packed.pack.end_work))
            self._held_bytes += packed.pack.end_bytes
        return self._ends

    def load(self, packed: PackedModel, plan: Plan, donated: LoadedWeights, job: Job) -> LoadedWeights:
        with self.loading(packed, plan, donated, job) as load:
            load.wait()
        return LoadedWeights(load.experts, load.trunks)

    @contextlib.contextmanager
    def loading(
        self, packed: PackedModel, plan: Plan, donated: LoadedWeights, job: Job, may_fetch: bool = True
    ) -> Iterator[BackgroundLoad]:
        """Frees what the plan no longer needs, and loads the rest while the block runs.

        What has been loaded when the block ends stays, however it ends.
        """
        if plan.partition:
            layers = packed.layer_mask(*(s.layers for s in plan.partition.stages if not s.machine.key))
            kept = layers[packed.pack.layer_of_expert]
        else:
            layers, kept = packed.layer_mask(range(packed.shape.layers)), plan.kept
        self._hold(
            packed,
            {number: trunk for number, trunk in self._trunks.items() if layers[number]},
            {number: expert for number, expert in self._experts.items() if kept[number]},
        )
        self._size_cache(packed, plan.from_disk)
        shared = np.isin(
            range(packed.unit_count), list(donated.trunks if packed.is_dense else donated.experts)
        )
        supply = self.supply(packed, job, may_fetch)
        if may_fetch:
            self._announce(packed, plan, job)
            needs = self._planner.needs(packed, plan) & ~packed.chunks_for(shared)
            self.puller.keep(packed.manifest, needs, job)
        self._load_ends(packed, supply, job)
        load = BackgroundLoad(packed, np.flatnonzero(layers).tolist(), kept, supply, job, self._gpu)
        try:
            yield load
        finally:
            load.stop()
            # Weights shared with this PC's donor are not held here, so that they are freed when it stops.
            dense = donated.trunks if packed.is_dense else {}
            trunks = {n: trunk for n, trunk in load.trunks.items() if trunk is not dense.get(n)}
            experts = {
                n: expert for n, expert in load.experts.items() if expert is not donated.experts.get(n)
            }
            self._uses_donated = len(trunks) + len(experts) < len(load.trunks) + len(load.experts)
            self._hold(packed, self._trunks | trunks, self._experts | experts)
            packed.store.save_checksums(packed.manifest)

    def _announce(self, packed: PackedModel, plan: Plan, job: Job) -> None:
        before, self.plan = self.plan, (report := self._planner.report(packed, plan))
        self._registry.network.events.publish(StatusChanged())
        if report.disk_bytes and not (before and before.root == report.root and before.disk_bytes):
            speed = DiskCode.EXPECTED_SPEED(speed=f"{float(f'{report.tokens_per_s:.2g}'):g}")
            job.notify(sentences(disk_message(format_size(report.disk_bytes), report.spinning_disk), speed))

    def _size_cache(self, packed: PackedModel, share: DiskShare | None) -> None:
        """The experts that earlier replies used stay in it."""
        if share is None:
            self.cache = None
        else:
            self.cache = self.cache or ExpertCache(packed)
            self.cache.resize(share.ram, share.is_direct)
            self.cache.bytes_read = 0

    def _hold(self, packed: PackedModel, trunks: dict[int, Layer], experts: dict[int, Expert]) -> None:
        pack, self._trunks, self._experts = packed.pack, trunks, experts
        parts = int(pack.expert_bytes[list(experts)].sum() + pack.trunk_bytes[list(trunks)].sum())
        self._held_bytes = parts + pack.end_bytes * bool(self._ends)
