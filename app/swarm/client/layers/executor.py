"""The layer split: opens the stages, replaces those that fail, and has them checked."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from app.engine.experts import LocalExperts
from app.engine.kernels.buffers import Floats
from app.engine.session import SCORED_AT_ONCE
from app.jobs import Job
from app.schema.results import Reply
from app.swarm.client.executor import Executor
from app.swarm.client.layers.assign import assigned
from app.swarm.client.layers.chain_costs import ChainCosts
from app.swarm.client.layers.failures import StageFailures, StageLostError
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import AnyStage, DonorStage, Pipeline
from app.swarm.client.layers.replay import StageOpener
from app.swarm.client.layers.session import GuessingChain, LayerSession
from app.swarm.client.layers.verify import StageVerifier
from app.swarm.client.pause import Pause
from app.swarm.peers.search import PeerSearch
from app.swarm.peers.view import PeerView
from app.swarm.plan.cost_model import Stage
from app.swarm.plan.partition import Partition, Partitioner
from app.swarm.plan.planner import Planner, PlanRequest
from app.swarm.plan.split import Plan, by_layer, missing_layers

_REPAIR_S = 4.0  # for a donor to come back, or for another to announce that it is taking over
_BUSY_S = 60.0  # for another chat to end
_GROWTH = 256  # positions that a new partition leaves room for
log = logging.getLogger(__name__)
_Logits = TypeVar("_Logits")


class LayerExecutor(Executor):
    session: LayerSession

    def __init__(
        self,
        session: LayerSession,
        view: PeerView,
        search: PeerSearch,
        planner: Planner,
        request: PlanRequest,
        plan: Plan,
        local: LocalStages,
        verifier: StageVerifier,
        job: Job,
    ) -> None:
        # Each stage runs its own experts, so the session itself is given none.
        super().__init__(session, local.kernels, LocalExperts(local.kernels, ()), job)
        self._view, self._search = view, search
        self._planner, self._request, self._plan = planner, request, plan
        self._local, self._verifier = local, verifier
        self._failures, self._pause = StageFailures(), Pause(view, job)
        self._pipeline: Pipeline | None = None
        self._chain: GuessingChain | None = None
        self._partition, self._expected_here_s = plan.partition, 0.0
        self._replayed_from: int | None = None  # before the first feed
        self._used: set[str] = set()
        self._failovers = self._furthest = 0

    @property
    def partition(self) -> Partition | None:
        """While its stages are open."""
        return self._partition if self._pipeline else None

    def open(self) -> None:
        self._open_any(self._partition)
        if not self.session.stages_copy:
            self.beginnings = ()

    def fork(self) -> LayerSession:
        self.close()
        try:
            return self.session.fork()
        finally:
            self._open_any(self._partition)

    def feed(self, tokens: Sequence[int]) -> Floats:
        feed = super().feed
        return self._with_failover(lambda: feed(tokens), len(tokens))

    def feed_each(self, tokens: Sequence[int]) -> Iterator[Floats]:
        for start in range(0, len(tokens), SCORED_AT_ONCE):
            yield from self._feed_batch(tokens[start : start + SCORED_AT_ONCE])

    def advance(self, token: int) -> Floats:
        pipeline, end = self._pipeline, len(self.session.tokens) + 1
        if not (self.guesser.has_drafters and pipeline and pipeline.takes_guesses):
            self.guesser.confirm(token)
            return self.feed([token])
        self._job.check()  # here, the stages can still go on from the last token
        self._chain = self._chain or GuessingChain(
            self.session, pipeline, self.guesser, self.kernels, self.experts
        )
        try:
            logits = self._chain.advance(token)
        except StageLostError as lost:
            self._fail_over(lost, end)
            return self.feed([token])
        self._note_through(end)
        return logits

    def finish(self) -> None:
        self._verifier.finish()

    def unconfirmed(self) -> set[str]:
        return self._verifier.unconfirmed

    def close(self) -> None:
        self._verifier.stop()
        self._pipeline = self._chain = None
        self.session.detach()

    def describe(self, reply: Reply) -> None:
        reply.split, reply.failovers, reply.peers_used = "layers", self._failovers, len(self._used)
        if self._replayed_from is not None:
            reply.cached_tokens = min(reply.cached_tokens, self._replayed_from)
        self._verifier.policy.describe(reply)

    @property
    def slowness(self) -> float:
        """The time that this PC's part took, relative to the planner's estimate."""
        return self.session.costs.here_s / self._expected_here_s if self.session.costs else 1.0

    def _feed_batch(self, tokens: Sequence[int]) -> list[Floats]:
        feed_each = super().feed_each
        return self._with_failover(lambda: list(feed_each(tokens)), len(tokens))

    def _with_failover(self, feed: Callable[[], _Logits], count: int) -> _Logits:
        """Repeats a feed of `count` tokens on new stages until it gets through."""
        self._verifier.before_feed()
        end = len(self.session.tokens) + count
        while True:
            try:
                logits = feed()
                break
            except StageLostError as lost:
                self._fail_over(lost, end)
        self._note_through(end)
        return logits

    def _fail_over(self, lost: StageLostError, end: int) -> None:
        self._verifier.before_failover()
        self._note_lost(lost)
        self._failovers += 1
        self._request.positions = max(self._request.positions, end + _GROWTH)
        self._open_any(None)

    def _note_through(self, end: int) -> None:
        if end > self._furthest:
            self._furthest = end
            self._failures.note_progress()
            self._pause.note_progress()
        assert self._pipeline
        self._used.update(stage.peer.key for stage in self._pipeline.donors)
        self._verifier.offer(end)

    def _note_lost(self, lost: StageLostError) -> None:
        log.info("%s", lost)
        self.close()
        self._failures.note_failure(lost.peer.key, lost.message, lost.busy)
        self._pause.note_trouble(lost.peer, lost.trouble)

    def _open_any(self, partition: Partition | None) -> None:
        """Tries that partition first, and plans others until one opens or waiting is no longer worth it."""
        started = failed_at = time.perf_counter()
        while True:
            try:
                if partition and self._open(partition):
                    return
            except StageLostError as lost:
                self._note_lost(lost)
                failed_at = time.perf_counter()
                started = started if lost.busy else failed_at
            avoided = self._donors_to_avoid()
            partitioner, _ = self._planner.facts(self._request, avoided)
            partition, now = self._replan(partitioner), time.perf_counter()
            # A donor that the cache has outgrown says "busy" too, and may go on with fewer layers.
            awaits_donor = any(self._failures.is_worth_awaiting(key, _REPAIR_S) for key in avoided)
            if partition and awaits_donor and partitioner.downloads_here(partition.stages):
                partition = None
            is_hopeless = not partition and now - failed_at > _REPAIR_S + self._search.reconnect_s
            if not partition and self._pause.goes_on():
                started = now
            elif is_hopeless or now - started > _BUSY_S:
                raise missing_layers(partitioner, self._failures.causes()[:2])
            with self._job.waiting():
                self._job.sleep(0 if partition else 0.1)

    def _donors_to_avoid(self) -> list[str]:
        def may_retry(key: str) -> bool:
            peer = self._view.peer(key)
            return peer is not None and self._failures.may_retry(key, time.perf_counter() - peer.probe())

        return [key for key in self._failures.failed_keys() if not may_retry(key)]

    def _replan(self, partitioner: Partitioner) -> Partition | None:
        """With no donor left, this PC runs every layer if it can."""
        if partition := by_layer(partitioner, self.session.places):
            return partition
        here, pack = partitioner.here, partitioner.cost_model.pack
        if here.ram >= pack.layer_bytes.sum() and partitioner.obtainable.all():
            return partitioner.partition([Stage(here, range(pack.shape.layers))])
        return None

    def _open(self, partition: Partition) -> bool:
        """False if one of its donors has gone since it was planned."""
        view, session, request = self._view, self.session, self._request
        peers = {peer.key: peer for peer in view.peers()}
        if not all(stage.machine.key in peers for stage in partition.stages if stage.machine.key):
            return False

        def make_stage(key: str, layers: range) -> AnyStage:
            return (
                DonorStage(layers, peers[key])
                if key
                else self._local.stage(layers, session.local_caches[layers])
            )

        session.move_to([stage.place for stage in partition.stages])
        with assigned(view, request.chunk_index, partition, peers, self._job):
            plan = dataclasses.replace(self._plan, partition=partition, seconds=partition.seconds)
            self._local.load(plan, request.donated)
            opener = StageOpener(session, view, request.chunk_index, make_stage, self._local, self._job)
            pipeline = opener.open()
        if not self._furthest and opener.replayed_from is not None:
            self._replayed_from = opener.replayed_from
        self._partition = partition
        self._pipeline, self._expected_here_s = pipeline, partition.trip.here_s
        session.costs = session.costs or ChainCosts.expected(partition.trip)
        self._verifier.follow(pipeline)
        return True
