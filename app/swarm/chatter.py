"""Gets a model ready for the owner: finds it, fetches what this PC needs, and loads that."""

import contextlib
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import psutil

from app.engine.experts import LocalExperts
from app.engine.kernels.buffers import Expert
from app.engine.kernels.operations import Kernels
from app.engine.state import Experts, Model
from app.errors import PotluckError, printable
from app.jobs import Job, Meter
from app.options import Placement
from app.reports import stepping_aside
from app.sizes import format_size
from app.store import catalogue
from app.store.manifest import Manifest
from app.store.names import hub_id
from app.store.shelf import require_space
from app.swarm import adding
from app.swarm.caution import Checking, Hedging
from app.swarm.fetch import Fetch, UnavailableError, fetch_manifest
from app.swarm.library import Library, mask_of
from app.swarm.messages import Mask, union
from app.swarm.model import PackedModel, read_file
from app.swarm.planning import Situation, plan_chat, ram_budget
from app.swarm.remote import SwarmExperts
from app.swarm.resident import Resident

_RAM_HEADROOM = 500 << 20  # for the cache and for other programs
_STALLED_S = 30.0  # for donors that are loading their shares to add anything


@dataclass
class Runner:
    """What one reply is computed with."""

    kernels: Kernels
    model: Model
    experts: Experts
    swarm: SwarmExperts | None = None


class Chatter:
    """Holds one model at a time."""

    def __init__(self, library: Library) -> None:
        self._library, self._network = library, library.network
        self.passed_checks: Counter[str] = Counter()
        self._kernels: Kernels | None = None
        self._threads = self.fetched_bytes = 0
        self.unload()

    def unload(self) -> None:
        self._packed: PackedModel | None = None
        self._model: Model | None = None
        self._experts: dict[int, Expert] = {}

    def resolve(self, reference: str, threads: int, job: Job) -> str:
        """The root. A hub id that no peer offers is downloaded."""
        library = self._library
        if not library.locate(reference):
            self._network.search(lambda: library.locate(reference), job)
        if root := library.find(reference):
            return root
        claimed = any(naming.name == reference for naming in library.namings())
        if hub_id(reference) and (not claimed or catalogue.listing_named(reference)):
            return adding.add(library, reference, None, None, threads, job).root
        raise library.unknown(reference)

    def manifest(self, root: str, job: Job) -> Manifest:
        """From here on the model is the owner's, and stays until it is removed."""
        store, record = self._library.store, self._library.store.record(root)
        manifest = store.manifest(root)
        if manifest is None:
            self._network.want(root)
            self._network.search(lambda: self._network.holders(root), job)
            manifest = fetch_manifest(self._network, root, job)
        if not (record and record.mine and store.kept.path(root).exists()):
            with store.writing() as writer:
                writer.keep(manifest)
            self._library.remember_claims(root)
        return manifest

    def supply(self, manifest: Manifest, job: Job, chunks: Sequence[int]) -> None:
        """Makes the chunks the owner's, from the donated ones or from peers."""
        if not len(chunks):
            return
        store, network = self._library.store, self._network
        with store.writing() as writer:
            absent = [index for index in chunks if not writer.adopt(manifest.digests[index])]
            if absent:
                network.want(manifest.root, len(manifest.digests))
                require_space(store.folder, int(manifest.sizes[absent].sum()))
                if not network.search(lambda: network.holders(manifest.root), job):
                    raise UnavailableError(
                        f"{format_size(int(manifest.sizes[absent].sum()))} of the model are missing or "
                        "damaged "
                        "here, and no peer has them. "
                        f"Add the model again, or start a PC that has it.{network.hint()}"
                    )
                fetch = Fetch(network, manifest, absent, writer.put, job)
                try:
                    fetch.run()
                finally:
                    self.fetched_bytes += fetch.fetched_bytes
        network.changes.notify()

    def keep(self, manifest: Manifest, wanted: Mask, job: Job) -> None:
        absent = wanted & ~mask_of(manifest, self._library.store.kept.inventory())
        self.supply(manifest, job, np.flatnonzero(absent).tolist())

    def open(self, root: str, job: Job) -> PackedModel:
        if self._packed is None or self._packed.root != root or self._packed.store is not self._library.store:
            self.unload()
        manifest = self.manifest(root, job)
        self._packed = self._library.packed(manifest, functools.partial(self.supply, manifest, job), job)
        return self._packed

    def read(self, packed: PackedModel, path: str, job: Job) -> bytes:
        supply = functools.partial(self.supply, packed.manifest, job)
        return read_file(self._library.store, packed.manifest, path, supply, job)

    def _situation(self, packed: PackedModel, donated: Mask) -> Situation:
        holdings = [holding for _, holding in self._network.holders(packed.root)]
        present = mask_of(packed.manifest, self._library.store.inventory())
        shares = (bitmap for holding in holdings for bitmap in (holding.share, holding.slow_share))
        loaded = int(packed.pack.expert_bytes[list(self._experts)].sum())
        free_ram = (
            psutil.virtual_memory().available + loaded - (0 if self._model else packed.pack.dense_bytes)
        )
        return Situation(
            packed.shape.experts,
            packed.pack.expert_bytes,
            packed.experts_within(present),
            packed.experts_within(present | union((holding.chunks for holding in holdings), len(present))),
            union(shares, packed.expert_count),
            donated,
            max(0, free_ram - min(_RAM_HEADROOM, free_ram // 2)),
        )

    def _plan(
        self, packed: PackedModel, wishes: Placement, donated: Mask, job: Job
    ) -> tuple[Situation, Mask]:
        """Unless everything is here, the plan waits for peers that may be about to turn up."""
        facts = self._situation(packed, donated)
        if not packed.expert_count:
            if wishes.split == "experts":
                raise PotluckError("This model is dense, and has no experts to split. Use --split local.")
            return facts, facts.on_disk
        with contextlib.suppress(PotluckError):
            if wishes.split != "experts" and (kept := plan_chat(wishes, facts)).all() and facts.on_disk.all():
                return facts, kept

        def covered() -> bool:
            holdings = [holding for _, holding in self._network.holders(packed.root)]
            if wishes.split == "local" or not (wishes.use_peers or wishes.split == "experts"):
                return bool(holdings)
            running = union((holding.running for holding in holdings), packed.expert_count) | donated
            return bool(holdings) and int(packed.pack.expert_bytes[~running].sum()) <= (wishes.ram or 0)

        self._network.want(
            packed.root, len(packed.manifest.digests), packed.expert_count, packed.shape.experts
        )
        self._network.search(covered, job)
        facts = self._situation(packed, donated)
        try:
            return facts, plan_chat(wishes, facts)
        except PotluckError as error:
            leavers = "".join(
                f" {printable(peer.hello.name)} {stepping_aside(holding.leaving)}."
                for peer, holding in self._network.holders(packed.root)[:3]
                if holding.leaving
            )
            raise type(error)(f"{error}{leavers}{self._network.hint()}") from None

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

    @contextlib.contextmanager
    def running(
        self, packed: PackedModel, wishes: Placement, share: Sequence[int], job: Job
    ) -> Iterator[Runner]:
        """`share` has the experts that this PC runs for others, which cost its owner nothing."""
        donated = np.isin(np.arange(packed.expert_count), share)
        if self._kernels is None or self._threads != wishes.threads:
            self._kernels, self._threads = Kernels(wishes.threads), wishes.threads
        kernels, supply = self._kernels, functools.partial(self.supply, packed.manifest, job)
        facts, kept = self._plan(packed, wishes, donated, job)
        self.keep(packed.manifest, packed.chunks_for(kept & ~donated, dense=True), job)
        self._experts = {number: expert for number, expert in self._experts.items() if kept[number]}
        self._model = self._model or packed.load_dense(supply, job)
        experts = packed.load_experts(np.flatnonzero(kept).tolist(), supply, job)
        # The donor's must go back to the system when it stops.
        self._experts = {number: expert for number, expert in experts.items() if not donated[number]}
        if kept.all() and wishes.split != "experts":
            yield Runner(kernels, self._model, LocalExperts(kernels, packed.shape, experts))
            return

        self._await_donors(packed, kept, job)
        spare_ram = ram_budget(wishes, facts.free_ram) - int(facts.sizes[kept & ~donated].sum())
        here = Resident(self._network, packed, kernels, experts, facts.on_disk | kept, supply, spare_ram)
        checking = Checking(wishes.verify_percent, self._network.membership.is_private, self.passed_checks)
        swarm = SwarmExperts(self._network, here, checking, Hedging(wishes.hedge_ms), job)
        with contextlib.closing(swarm.lanes):
            swarm.connect()
            yield Runner(kernels, self._model, swarm, swarm)
            swarm.finish()
