"""A conversation whose layers run on several machines, and which outlives any of them."""

import contextlib
import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable

from app.engine.model import EmbedAndHead
from app.engine.session import BaseSession, ForgottenError
from app.engine.stage import Microbatch, fill_stream, stream_bytes
from app.engine.state import Extent, KVCache, Step, resume_point
from app.errors import CancelledError
from app.jobs import Job
from app.schema.results import Reply
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.assign import in_shape
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import AnyStage, DonorStage, Pipeline, StageLostError
from app.swarm.client.layers.verify import StageVerifier
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.network import Network
from app.swarm.peers.view import Neighbour
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partition
from app.swarm.plan.planner import Planner, PlanRequest
from app.swarm.plan.split import Places, by_layer, missing_layers

_REPAIR_S = 4.0  # for a donor to come back, or for another to announce that it is taking over
_BUSY_S = 60.0  # for another chat to end
_REST_S = 1.0
_MAX_FAILURES = 3  # of one donor, with no step between them
_GROWTH = 256  # positions that a new arrangement leaves room for
log = logging.getLogger(__name__)


class LayerSession(BaseSession):
    """It lasts from one reply to the next, as do the caches of its stages."""

    def __init__(self, ends: EmbedAndHead, chunk_index: ChunkIndex) -> None:
        super().__init__(ends, chunk_index.shape)
        self.ends = ends
        self.places: Places = ()
        self.conversation, self.tapes, self.memories = b"", list[ActivationLog](), dict[range, KVCache]()
        self.conductor: LayerExecutor | None = None

    def move_to(self, places: Places) -> None:
        """Other stages know nothing of the conversation, so it is read again."""
        if places != self.places:
            self.places, self.conversation = places, secrets.token_bytes(16)
            self.tapes = [ActivationLog(self._shape.width) for _ in range(len(places) + 1)]
            self.memories = {layers: KVCache(self._shape, layers) for key, layers in places if not key}

    def _resume_point(self, limit: int) -> int:
        assert self.conductor
        return resume_point(limit, self.conductor.extents)

    def _run_layers(self, step: Step, wanted: int) -> None:
        assert self.conductor
        end = step.position + step.rows
        self.tapes[0].write(step.position, stream_bytes(step.work, step.rows))
        self.conductor.run(Microbatch(step.position, step.rows, step.marks), self._is_recurrent)
        fill_stream(step.work, wanted, self.tapes[-1].read(end - wanted, wanted))
        step.rows = wanted


class LayerExecutor:
    """For one reply: opens the stages, replaces those that fail, and has them checked."""

    def __init__(
        self,
        network: Network,
        planner: Planner,
        request: PlanRequest,
        local_stages: LocalStages,
        checking: VerifyPolicy,
        arranged: Callable[[Partition], None],
        job: Job,
    ) -> None:
        """`arranged` hears of each arrangement before it is loaded."""
        self._network, self._planner, self._request, self._local_stages = (
            network,
            planner,
            request,
            local_stages,
        )
        self.checking, self._arranged, self._job = checking, arranged, job
        self.extents: list[Extent] = []
        self._chain: Pipeline | None = None
        self._audits: list[StageVerifier] = []
        self._lost: dict[str, tuple[StageLostError, float]] = {}
        self._failures: Counter[str] = Counter()
        self._used: set[str] = set()
        self._failovers = self._length = 0

    def begin(self, pipeline: LayerSession, partition: Partition) -> None:
        self._pipeline, pipeline.conductor = pipeline, self
        self._arrange(partition)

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

    def _arrange(self, partition: Partition | None) -> None:
        started = since = time.perf_counter()
        while True:
            if partition:
                try:
                    return self._open(partition)
                except StageLostError as lost:
                    self._note(lost)
                    since, started = time.perf_counter(), started if lost.busy else time.perf_counter()
            partitioner, _ = self._planner.facts(
                self._request, [key for key in self._lost if self._is_shunned(key)]
            )
            partition, now = by_layer(partitioner, self._pipeline.places), time.perf_counter()
            if (
                not partition
                and partitioner.here.ram >= partitioner.cost_model.pack.layer_bytes.sum()
                and partitioner.obtainable.all()
            ):
                partition = partitioner.partition(
                    [Stage(partitioner.here, range(self._request.chunk_index.shape.layers))]
                )
            if (
                not partition and now - since > _REPAIR_S + self._network.search.reconnect_s
            ) or now - started > _BUSY_S:
                causes = "".join(f"{lost}. " for lost, _ in list(self._lost.values())[:2])
                raise missing_layers(partitioner, causes)
            self._job.sleep(0 if partition else 0.1)

    def _open(self, partition: Partition) -> None:
        view, pipeline, chunk_index = self._network.view, self._pipeline, self._request.chunk_index
        peers: dict[str, Neighbour] = {}
        for stage in partition.stages:
            if key := stage.machine.key:
                if not (peer := view.peer(key)):
                    return self._arrange(None)
                peers[key] = peer
        pipeline.move_to([stage.place for stage in partition.stages])
        with in_shape(view, chunk_index, partition, peers, self._job):
            self._arranged(partition)
            links: list[AnyStage] = [
                DonorStage(layers, peers[key])
                if key
                else self._local_stages.stage(layers, pipeline.memories[layers])
                for key, layers in pipeline.places
            ]
            self._chain = chain = Pipeline(view, chunk_index, links, pipeline.tapes, self._job)
            self.extents = chain.open(pipeline.conversation, lasting=True)
        facts = lambda: self._planner.facts(self._request)[0]  # noqa: E731
        self._audits = [
            StageVerifier(view, chunk_index, chain, s, self._local_stages, facts, self._job)
            for s in chain.donors
        ]
        return None

    def run(self, piece: Microbatch, is_recurrent: bool) -> None:
        assert self._chain
        end = piece.position + piece.rows
        try:
            self._chain.run(piece)
        except StageLostError as lost:
            self._note(lost)
            self._failovers += 1
            self._request.positions = max(self._request.positions, end + _GROWTH)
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

    def _check(self, audit: StageVerifier, length: int) -> None:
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
