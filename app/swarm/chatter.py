"""Gets a model ready for the owner: plans where it runs, and loads this PC's part."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from app import reports
from app.engine.experts import LocalExperts, expert_tables
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.model import Ends, Layer, Model
from app.engine.session import Reader, Session
from app.engine.state import Experts
from app.jobs import Job, Meter
from app.options import Placement
from app.swarm.atlas import Atlas
from app.swarm.caution import Checking, Hedging
from app.swarm.choosing import Plan
from app.swarm.keeper import Keeper, peek
from app.swarm.library import Library
from app.swarm.messages import Mask, union
from app.swarm.model import PackedModel, read_file
from app.swarm.offer import USUAL_POSITIONS, Loaded
from app.swarm.pipeline import Conductor, Pipeline
from app.swarm.planner import Brief, Planner
from app.swarm.planning import ram_budget
from app.swarm.remote import SwarmExperts
from app.swarm.resident import Resident
from app.swarm.staging import Staging
from app.swarm.workshop import Workshop

_STALLED_S = 30.0  # for donors that are loading their shares to add anything


@dataclass
class Runner:
    """What one reply is computed with."""

    kernels: Kernels
    experts: Experts
    resume: Callable[[Reader | None], Reader]  # goes on with an earlier conversation's cache, if it can
    swarm: SwarmExperts | Conductor | None = None


class Chatter(Keeper):
    """Holds one model at a time."""

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self._planner = Planner(library)
        self._previewed: Atlas | None = None
        self.plan: reports.Plan | None = None  # of the last chat
        self.passed_checks: Counter[str] = Counter()
        self._kernels: Kernels | None = None
        self._threads = 0
        self.unload()

    def unload(self) -> None:
        self._packed: PackedModel | None = None
        self._ends: Ends | None = None
        self._trunks: dict[int, Layer] = {}
        self._experts: dict[int, Expert] = {}

    def open(self, root: str, job: Job) -> PackedModel:
        if self._packed is None or self._packed.root != root or self._packed.store is not self._library.store:
            self.unload()
        manifest = self.manifest(root, job)
        self._packed = self._library.packed(manifest, functools.partial(self.supply, manifest, job), job)
        return self._packed

    def read(self, packed: PackedModel, path: str, job: Job) -> bytes:
        supply = functools.partial(self.supply, packed.manifest, job)
        return read_file(self._library.store, packed.manifest, path, supply, job)

    def _await_donors(self, packed: PackedModel, kept: Mask, job: Job) -> None:
        """Some may still be loading. If they give up, the first call that needs them says what is missing."""
        meter, done, stalled_s = None, 0, 0.0
        while stalled_s < _STALLED_S:
            holdings = [holding for _, holding in self._network.holders(packed.root)]
            running = kept | union((holding.running for holding in holdings), len(kept))
            promised = union((bitmap for h in holdings for bitmap in (h.share, h.slow_share)), len(kept))
            if not (promised & ~running).any():
                return
            meter = meter or Meter(job, "Waiting for donors", len(kept), unit="experts")
            done += (gained := max(0, int(running.sum()) - done))
            meter.advance(gained)
            stalled_s = 0 if gained > 0 else stalled_s + 0.1
            job.sleep(0.1)

    def _brief(self, atlas: Atlas, wishes: Placement, donated: Loaded, positions: int) -> Brief:
        packed, loaded = self._packed, 0
        if packed:
            pack = packed.pack
            loaded = int(
                pack.expert_bytes[list(self._experts)].sum() + pack.trunk_bytes[list(self._trunks)].sum()
            )
            loaded += pack.end_bytes * bool(self._ends)
        return Brief(atlas, wishes, positions, donated, loaded)

    def preview(self, root: str, wishes: Placement, donated: Loaded, job: Job) -> reports.Plan:
        """Stores nothing, and may be called during a reply."""
        atlas = self._previewed
        if not atlas or atlas.root != root:
            atlas = self._previewed = peek(self._library, root, job)
        brief = self._brief(atlas, wishes, donated, USUAL_POSITIONS // 2)
        return self._planner.report(atlas, self._planner.plan(brief, job))

    def compare_with_plan(self, reply: reports.Reply) -> None:
        if self.plan:
            reply.expected_tokens_per_s = self.plan.tokens_per_s
            self._planner.learn(self.plan, reply)

    def _load(self, packed: PackedModel, plan: Plan, donated: Loaded, job: Job) -> Loaded:
        """What the plan no longer needs is freed first."""
        supply, pack = functools.partial(self.supply, packed.manifest, job), packed.pack
        own = (
            [stage.layers for stage in plan.staging.stages if not stage.machine.key] if plan.staging else None
        )
        layers = packed.layer_mask(*(own if own is not None else [range(packed.shape.layers)]))
        kept = plan.kept if own is None else layers[pack.layer_of_expert]
        self._trunks = {number: trunk for number, trunk in self._trunks.items() if layers[number]}
        self._experts = {number: expert for number, expert in self._experts.items() if kept[number]}
        self.plan = self._planner.report(packed, plan)
        self._network.changes.notify()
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
        return Loaded(experts, trunks)

    @contextlib.contextmanager
    def running(
        self,
        packed: PackedModel,
        wishes: Placement,
        donated: Loaded,
        job: Job,
        positions: int = 0,
        before: Reader | None = None,
    ) -> Iterator[Runner]:
        """`before` is the conversation so far, which the runner goes on with if it can."""
        if self._kernels is None or self._threads != wishes.threads:
            self._kernels, self._threads = Kernels(wishes.threads), wishes.threads
        kernels, supply = self._kernels, functools.partial(self.supply, packed.manifest, job)
        brief = self._brief(packed, wishes, donated, max(positions, 1))
        brief.before = before.places if isinstance(before, Pipeline) else ()
        plan = self._planner.plan(brief, job)
        checking = Checking(wishes.verify_percent, self._network.membership.is_private, self.passed_checks)
        if plan.staging:
            with self._by_layer(packed, brief, plan, kernels, checking, job) as runner:
                yield runner
            return

        loaded = self._load(packed, plan, donated, job)
        assert self._ends
        model = Model(self._ends, tuple(loaded.trunks[number] for number in range(packed.shape.layers)))

        def resume(earlier: Reader | None) -> Reader:
            if isinstance(earlier, Session) and earlier.model.ends is model.ends:
                earlier.model = model
                return earlier
            return Session(model, packed.shape)

        if plan.split == "local":
            yield Runner(kernels, LocalExperts(kernels, expert_tables(packed.shape, loaded.experts)), resume)
            return

        self._await_donors(packed, plan.kept, job)
        facts = self._planner.facts(brief)[1]
        spare_ram = ram_budget(wishes, facts.free_ram) - int(facts.sizes[plan.kept & ~facts.donated].sum())
        here = Resident(
            self._network, packed, kernels, loaded.experts, facts.on_disk | plan.kept, supply, spare_ram
        )
        swarm = SwarmExperts(self._network, here, checking, Hedging(wishes.hedge_ms), job)
        with contextlib.closing(swarm.lanes):
            swarm.connect()
            yield Runner(kernels, swarm, resume, swarm)
            swarm.finish()

    @contextlib.contextmanager
    def _by_layer(
        self, packed: PackedModel, brief: Brief, plan: Plan, kernels: Kernels, checking: Checking, job: Job
    ) -> Iterator[Runner]:
        supply = functools.partial(self.supply, packed.manifest, job)

        def arranged(staging: Staging) -> None:
            self._load(
                packed,
                dataclasses.replace(plan, staging=staging, seconds=staging.seconds),
                brief.donated,
                job,
            )

        def resume(earlier: Reader | None) -> Reader:
            assert plan.staging
            self._ends = self._ends or packed.load_ends(supply, job)
            pipeline = (
                earlier
                if isinstance(earlier, Pipeline) and earlier.ends is self._ends
                else Pipeline(self._ends, packed)
            )
            opened.callback(setattr, pipeline, "conductor", None)
            conductor.begin(pipeline, plan.staging)
            return pipeline

        workshop = Workshop(packed, kernels, supply, job)
        conductor = Conductor(self._network, self._planner, brief, workshop, checking, arranged, job)
        with contextlib.ExitStack() as opened:
            opened.callback(conductor.close)
            yield Runner(kernels, LocalExperts(kernels, ()), resume, conductor)
            conductor.finish()
