"""Fetches and loads the part of a model that a plan gives to this PC."""

import functools

import numpy as np

from app.engine.kernels.buffers import Expert
from app.engine.model import EmbedAndHead, Layer
from app.jobs import Job
from app.schema.results import PlanInfo
from app.swarm.events import StatusChanged
from app.swarm.ingest.pull import ModelPuller
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import LoadedWeights, PackedModel, Supply, read_file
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
        self._ends: EmbedAndHead | None = None
        self._trunks: dict[int, Layer] = {}
        self._experts: dict[int, Expert] = {}
        self.loaded_bytes = 0

    def holds(self, root: str) -> bool:
        return bool(self._packed and self._packed.root == root and self._packed.store is self._registry.store)

    def open(self, root: str, job: Job) -> PackedModel:
        if not self.holds(root):
            self.unload()
        manifest = self.puller.manifest(root, job)
        supply = functools.partial(self.puller.supply, manifest, job)
        self._packed = self._registry.packed(manifest, supply, job)
        return self._packed

    def supply(self, packed: PackedModel, job: Job) -> Supply:
        return functools.partial(self.puller.supply, packed.manifest, job)

    def read(self, packed: PackedModel, path: str, job: Job) -> bytes:
        return read_file(self._registry.store, packed.manifest, path, self.supply(packed, job), job)

    def ends(self, packed: PackedModel, job: Job) -> EmbedAndHead:
        """The embeddings and the head, which run on this PC in every split."""
        packed.supply_lookups(self.supply(packed, job))
        if not self._ends:
            self._ends = packed.load_ends(self.supply(packed, job), job)
            self.loaded_bytes += packed.pack.end_bytes
        return self._ends

    def load(self, packed: PackedModel, plan: Plan, donated: LoadedWeights, job: Job) -> LoadedWeights:
        """What the plan no longer needs is freed first."""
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
        self.plan = self._planner.report(packed, plan)
        self._registry.network.events.publish(StatusChanged())

        shared = np.isin(
            range(packed.unit_count), list(donated.trunks if packed.is_dense else donated.experts)
        )
        self.puller.keep(packed.manifest, self._planner.needs(packed, plan) & ~packed.chunks_for(shared), job)
        self.ends(packed, job)
        supply = self.supply(packed, job)
        trunks = packed.load_layers(np.flatnonzero(layers).tolist(), supply, job)
        experts = packed.load_experts(np.flatnonzero(kept).tolist(), supply, job)
        # Weights shared with this PC's donor are not held here, so that they are freed when it stops.
        self._hold(
            packed,
            {number: trunk for number, trunk in trunks.items() if not (packed.is_dense and shared[number])},
            {number: expert for number, expert in experts.items() if not shared[number]},
        )
        return LoadedWeights(experts, trunks)

    def _hold(self, packed: PackedModel, trunks: dict[int, Layer], experts: dict[int, Expert]) -> None:
        pack, self._trunks, self._experts = packed.pack, trunks, experts
        parts = int(pack.expert_bytes[list(experts)].sum() + pack.trunk_bytes[list(trunks)].sum())
        self.loaded_bytes = parts + pack.end_bytes * bool(self._ends)
