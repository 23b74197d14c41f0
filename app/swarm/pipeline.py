"""A conversation whose layers run on several machines, and which outlives any of them."""

import contextlib
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable

from app.engine.model import Ends
from app.engine.session import ForgottenError, Reader
from app.engine.stage import Piece, fill_stream, stream_bytes
from app.engine.state import Extent, Memory, Step, resume_point
from app.errors import CancelledError
from app.jobs import Job
from app.reports import Reply
from app.swarm.atlas import Atlas
from app.swarm.audit import Audit
from app.swarm.caution import Checking
from app.swarm.chain import Chain, DonorStage, Link, StageLostError
from app.swarm.choosing import Places, by_layer, missing_layers
from app.swarm.network import Neighbour, Network
from app.swarm.pace import Stage
from app.swarm.planner import Brief, Planner
from app.swarm.reshaping import in_shape
from app.swarm.staging import Staging
from app.swarm.tape import Tape
from app.swarm.workshop import Workshop

_REPAIR_S = 4.0  # for a donor to come back, or for another to announce that it is taking over
_BUSY_S = 60.0  # for another chat to end
_REST_S = 1.0
_MAX_FAILURES = 3  # of one donor, with no step between them
_GROWTH = 256  # positions that a new arrangement leaves room for
log = logging.getLogger(__name__)


class Pipeline(Reader):
    """It lasts from one reply to the next, as do the caches of its stages."""

    def __init__(self, ends: Ends, atlas: Atlas) -> None:
        super().__init__(ends, atlas.shape)
        self.ends = ends
        self.places: Places = ()
        self.conversation, self.tapes, self.memories = b"", list[Tape](), dict[range, Memory]()
        self.conductor: Conductor | None = None

    def move_to(self, places: Places) -> None:
        """Other stages know nothing of the conversation, so it is read again."""
        if places != self.places:
            self.places, self.conversation = places, secrets.token_bytes(16)
            self.tapes = [Tape(self._shape.width) for _ in range(len(places) + 1)]
            self.memories = {layers: Memory(self._shape, layers) for key, layers in places if not key}

    def _resume_point(self, limit: int) -> int:
        assert self.conductor
        return resume_point(limit, self.conductor.extents)

    def _run_layers(self, step: Step, wanted: int) -> None:
        assert self.conductor
        end = step.position + step.rows
        self.tapes[0].write(step.position, stream_bytes(step.work, step.rows))
        self.conductor.run(Piece(step.position, step.rows, step.marks), self._is_recurrent)
        fill_stream(step.work, wanted, self.tapes[-1].read(end - wanted, wanted))
        step.rows = wanted


class Conductor:
    """For one reply: opens the stages, replaces those that fail, and has them checked."""

    def __init__(
        self,
        network: Network,
        planner: Planner,
        brief: Brief,
        workshop: Workshop,
        checking: Checking,
        arranged: Callable[[Staging], None],
        job: Job,
    ) -> None:
        """`arranged` hears of each arrangement before it is loaded."""
        self._network, self._planner, self._brief, self._workshop = network, planner, brief, workshop
        self.checking, self._arranged, self._job = checking, arranged, job
        self.extents: list[Extent] = []
        self._chain: Chain | None = None
        self._audits: list[Audit] = []
        self._lost: dict[str, tuple[StageLostError, float]] = {}
        self._failures: Counter[str] = Counter()
        self._used: set[str] = set()
        self._failovers = self._length = 0

    def begin(self, pipeline: Pipeline, staging: Staging) -> None:
        self._pipeline, pipeline.conductor = pipeline, self
        self._arrange(staging)

    def close(self) -> None:
        for audit in self._audits:
            audit.close()
        if self._chain:
            self._chain.close()
        self._chain, self._audits = None, []

    def _is_shunned(self, key: str) -> bool:
        """A donor that failed is tried again once it has given a sign of life."""
        (lost, when), now = self._lost[key], time.perf_counter()
        peer = self._network.mesh.peer(key)
        is_alive = peer and peer.probe() > when + _REST_S / 2
        return (
            not is_alive or now - when < _REST_S or (self._failures[key] >= _MAX_FAILURES and not lost.busy)
        )

    def _note(self, lost: StageLostError) -> None:
        log.info("%s", lost)
        self.close()
        self._lost[lost.peer.key] = lost, time.perf_counter()
        self._failures[lost.peer.key] += 1

    def _arrange(self, staging: Staging | None) -> None:
        started = since = time.perf_counter()
        while True:
            if staging:
                try:
                    return self._open(staging)
                except StageLostError as lost:
                    self._note(lost)
                    since, started = time.perf_counter(), started if lost.busy else time.perf_counter()
            stager, _ = self._planner.facts(self._brief, [key for key in self._lost if self._is_shunned(key)])
            staging, now = by_layer(stager, self._pipeline.places), time.perf_counter()
            if (
                not staging
                and stager.here.ram >= stager.pace.pack.layer_bytes.sum()
                and stager.obtainable.all()
            ):
                staging = stager.staging([Stage(stager.here, range(self._brief.atlas.shape.layers))])
            if (not staging and now - since > _REPAIR_S + self._network.mending_s) or now - started > _BUSY_S:
                causes = "".join(f"{lost}. " for lost, _ in list(self._lost.values())[:2])
                raise missing_layers(stager, causes)
            self._job.sleep(0 if staging else 0.1)

    def _open(self, staging: Staging) -> None:
        network, pipeline, atlas = self._network, self._pipeline, self._brief.atlas
        peers: dict[str, Neighbour] = {}
        for stage in staging.stages:
            if key := stage.machine.key:
                if not (peer := network.mesh.peer(key)):
                    return self._arrange(None)
                peers[key] = peer
        pipeline.move_to([stage.place for stage in staging.stages])
        with in_shape(network, atlas, staging, peers, self._job):
            self._arranged(staging)
            links: list[Link] = [
                DonorStage(layers, peers[key])
                if key
                else self._workshop.stage(layers, pipeline.memories[layers])
                for key, layers in pipeline.places
            ]
            self._chain = chain = Chain(network, atlas, links, pipeline.tapes, self._job)
            self.extents = chain.open(pipeline.conversation, lasting=True)
        facts = lambda: self._planner.facts(self._brief)[0]  # noqa: E731
        self._audits = [
            Audit(network, atlas, chain, s, self._workshop, facts, self._job) for s in chain.donors
        ]
        return None

    def run(self, piece: Piece, is_recurrent: bool) -> None:
        assert self._chain
        end = piece.position + piece.rows
        try:
            self._chain.run(piece)
        except StageLostError as lost:
            self._note(lost)
            self._failovers += 1
            self._brief.positions = max(self._brief.positions, end + _GROWTH)
            self._arrange(None)
            raise ForgottenError from None
        self.extents = [Extent(end, (end,) if is_recurrent else None)]
        self._used.update(link.peer.key for link in self._chain.donors)
        if end > self._length:
            self._failures.clear()
        self._length = max(end, self._length)
        if self.checking.is_total:
            for audit in self._audits:
                self._check(audit, end)

    def _check(self, audit: Audit, length: int) -> None:
        if not audit.confirm(length, self.checking):
            if self.checking.is_total and not self.checking.impossible:
                self._job.notify("No second PC can repeat some of this reply, so it is unchecked.")
            self.checking.impossible += 1

    def finish(self) -> None:
        """Spot checks come after the last token, so that they delay none."""
        if self._length and not self.checking.is_total and not self._job.cancelled:
            with contextlib.suppress(CancelledError):
                for audit in self._audits:
                    if self.checking.is_due(audit.stage.peer.key):
                        self._check(audit, min(extent.length for extent in self.extents))
                        audit.close()

    def describe(self, reply: Reply) -> None:
        reply.split, reply.failovers, reply.peers_used = "layers", self._failovers, len(self._used)
        self.checking.describe(reply)
