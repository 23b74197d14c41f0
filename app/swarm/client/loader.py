"""Gets a model ready for the owner: plans where it runs, and loads this PC's part."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.model import EmbedAndHead, Layer, Model
from app.engine.session import BaseSession, Session
from app.engine.state import Experts
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.schema import results
from app.schema.requests import RunOptions
from app.swarm.client.experts.executor import ExpertExecutor
from app.swarm.client.experts.local import LocalHost
from app.swarm.client.layers.executor import LayerExecutor, LayerSession
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.verify_policy import HedgePolicy, VerifyPolicy
from app.swarm.events import StatusChanged
from app.swarm.ingest.pull import ModelPuller, peek
from app.swarm.masks import Mask, union
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.models.registry import ModelRegistry
from app.swarm.models.weights import USUAL_POSITIONS, LoadedWeights, PackedModel, read_file
from app.swarm.plan.local_experts import ram_budget
from app.swarm.plan.partition import Partition
from app.swarm.plan.planner import Planner, PlanRequest
from app.swarm.plan.split import Plan

_STALLED_S = 30.0  # for donors that are loading their shares to add anything


@dataclass
class Runner:
    """What one reply is computed with."""

    kernels: Kernels
    experts: Experts
    resume: Callable[
        [BaseSession | None], BaseSession
    ]  # goes on with an earlier conversation's cache, if it can
    swarm: ExpertExecutor | LayerExecutor | None = None


class ModelLoader(ModelPuller):
    """Holds one model at a time."""

    def __init__(self, registry: ModelRegistry) -> None:
        super().__init__(registry)
        self._planner = Planner(registry)
        self._previewed: ChunkIndex | None = None
        self.plan: results.PlanInfo | None = None  # of the last chat
        self.passed_checks: Counter[str] = Counter()
        self._kernels: Kernels | None = None
        self._threads = 0
        self.unload()

    def unload(self) -> None:
        self._packed: PackedModel | None = None
        self._ends: EmbedAndHead | None = None
        self._trunks: dict[int, Layer] = {}
        self._experts: dict[int, Expert] = {}

    def open(self, root: str, job: Job) -> PackedModel:
        if (
            self._packed is None
            or self._packed.root != root
            or self._packed.store is not self._registry.store
        ):
            self.unload()
        manifest = self.manifest(root, job)
        self._packed = self._registry.packed(manifest, functools.partial(self.supply, manifest, job), job)
        return self._packed

    def read(self, packed: PackedModel, path: str, job: Job) -> bytes:
        supply = functools.partial(self.supply, packed.manifest, job)
        return read_file(self._registry.store, packed.manifest, path, supply, job)

    def _await_donors(self, packed: PackedModel, kept: Mask, job: Job) -> None:
        """Some may still be loading. If they give up, the first call that needs them says what is missing."""
        meter, done, stalled_s = None, 0, 0.0
        while stalled_s < _STALLED_S:
            holdings = [holding for _, holding in self._network.view.holders(packed.root)]
            running = kept | union((holding.running for holding in holdings), len(kept))
            promised = union((bitmap for h in holdings for bitmap in (h.share, h.slow_share)), len(kept))
            if not (promised & ~running).any():
                return
            meter = meter or Meter(job, Activity.WAITING_FOR_DONORS(), len(kept), unit="experts")
            done += (gained := max(0, int(running.sum()) - done))
            meter.advance(gained)
            stalled_s = 0 if gained > 0 else stalled_s + 0.1
            job.sleep(0.1)

    def _request(
        self, chunk_index: ChunkIndex, wishes: RunOptions, donated: LoadedWeights, positions: int
    ) -> PlanRequest:
        packed, loaded = self._packed, 0
        if packed:
            pack = packed.pack
            loaded = int(
                pack.expert_bytes[list(self._experts)].sum() + pack.trunk_bytes[list(self._trunks)].sum()
            )
            loaded += pack.end_bytes * bool(self._ends)
        return PlanRequest(chunk_index, wishes, positions, donated, loaded)

    def preview(self, root: str, wishes: RunOptions, donated: LoadedWeights, job: Job) -> results.PlanInfo:
        """Stores nothing, and may be called during a reply."""
        chunk_index = self._previewed
        if not chunk_index or chunk_index.root != root:
            chunk_index = self._previewed = peek(self._registry, root, job)
        request = self._request(chunk_index, wishes, donated, USUAL_POSITIONS // 2)
        return self._planner.report(chunk_index, self._planner.plan(request, job))

    def compare_with_plan(self, reply: results.Reply) -> None:
        if self.plan:
            reply.expected_tokens_per_s = self.plan.tokens_per_s
            self._planner.learn(self.plan, reply)

    def _load(self, packed: PackedModel, plan: Plan, donated: LoadedWeights, job: Job) -> LoadedWeights:
        """What the plan no longer needs is freed first."""
        supply, pack = functools.partial(self.supply, packed.manifest, job), packed.pack
        own = (
            [stage.layers for stage in plan.partition.stages if not stage.machine.key]
            if plan.partition
            else None
        )
        layers = packed.layer_mask(*(own if own is not None else [range(packed.shape.layers)]))
        kept = plan.kept if own is None else layers[pack.layer_of_expert]
        self._trunks = {number: trunk for number, trunk in self._trunks.items() if layers[number]}
        self._experts = {number: expert for number, expert in self._experts.items() if kept[number]}
        self.plan = self._planner.report(packed, plan)
        self._network.events.publish(StatusChanged())
        lent = np.isin(
            np.arange(packed.unit_count), list(donated.trunks if packed.is_dense else donated.experts)
        )
        self.keep(packed.manifest, self._planner.needs(packed, plan) & ~packed.chunks_for(lent), job)
        self._ends = self._ends or packed.load_ends(supply, job)
        trunks = packed.load_layers(np.flatnonzero(layers).tolist(), supply, job)
        experts = packed.load_experts(np.flatnonzero(kept).tolist(), supply, job)
        # The donor's must go back to the system when it stops.
        self._trunks = {n: trunk for n, trunk in trunks.items() if not (packed.is_dense and lent[n])}
        self._experts = {number: expert for number, expert in experts.items() if not lent[number]}
        return LoadedWeights(experts, trunks)

    @contextlib.contextmanager
    def running(
        self,
        packed: PackedModel,
        wishes: RunOptions,
        donated: LoadedWeights,
        job: Job,
        positions: int = 0,
        before: BaseSession | None = None,
    ) -> Iterator[Runner]:
        """`before` is the conversation so far, which the runner goes on with if it can."""
        if self._kernels is None or self._threads != wishes.threads:
            self._kernels, self._threads = Kernels(wishes.threads), wishes.threads
        kernels, supply = self._kernels, functools.partial(self.supply, packed.manifest, job)
        request = self._request(packed, wishes, donated, max(positions, 1))
        request.before = before.places if isinstance(before, LayerSession) else ()
        plan = self._planner.plan(request, job)
        checking = VerifyPolicy(
            wishes.verify_percent, self._network.membership.is_private, self.passed_checks
        )
        if plan.partition:
            with self._by_layer(packed, request, plan, kernels, checking, job) as runner:
                yield runner
            return

        loaded = self._load(packed, plan, donated, job)
        assert self._ends
        model = Model(self._ends, tuple(loaded.trunks[number] for number in range(packed.shape.layers)))

        def resume(earlier: BaseSession | None) -> BaseSession:
            if isinstance(earlier, Session) and earlier.model.ends is model.ends:
                earlier.model = model
                return earlier
            return Session(model, packed.shape)

        if plan.split == "local":
            yield Runner(kernels, LocalExperts(kernels, expert_tables(packed.shape, loaded.experts)), resume)
            return

        self._await_donors(packed, plan.kept, job)
        facts = self._planner.facts(request)[1]
        spare_ram = ram_budget(wishes, facts.free_ram) - int(facts.sizes[plan.kept & ~facts.donated].sum())
        here = LocalHost(
            self._network.view, packed, kernels, loaded.experts, facts.on_disk | plan.kept, supply, spare_ram
        )
        swarm = ExpertExecutor(self._network, here, checking, HedgePolicy(wishes.hedge_ms), job)
        with contextlib.closing(swarm.lanes):
            swarm.connect()
            yield Runner(kernels, swarm, resume, swarm)
            swarm.finish()

    @contextlib.contextmanager
    def _by_layer(
        self,
        packed: PackedModel,
        request: PlanRequest,
        plan: Plan,
        kernels: Kernels,
        checking: VerifyPolicy,
        job: Job,
    ) -> Iterator[Runner]:
        supply = functools.partial(self.supply, packed.manifest, job)

        def arranged(partition: Partition) -> None:
            self._load(
                packed,
                dataclasses.replace(plan, partition=partition, seconds=partition.seconds),
                request.donated,
                job,
            )

        def resume(earlier: BaseSession | None) -> BaseSession:
            assert plan.partition
            self._ends = self._ends or packed.load_ends(supply, job)
            pipeline = (
                earlier
                if isinstance(earlier, LayerSession) and earlier.ends is self._ends
                else LayerSession(self._ends, packed)
            )
            opened.callback(setattr, pipeline, "conductor", None)
            conductor.begin(pipeline, plan.partition)
            return pipeline

        local_stages = LocalStages(packed, kernels, supply, job)
        conductor = LayerExecutor(
            self._network, self._planner, request, local_stages, checking, arranged, job
        )
        with contextlib.ExitStack() as opened:
            opened.callback(conductor.close)
            yield Runner(kernels, LocalExperts(kernels, ()), resume, conductor)
            conductor.finish()
