"""Has the donors' stages of a pipeline checked while the reply is written, and waits for that at its end."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.engine.kernels.operations import Kernels
from app.engine.state import MAX_BATCH
from app.errors import CancelledError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.swarm.client.disputes import WrongResultError
from app.swarm.client.layers.checker import StageChecker
from app.swarm.client.layers.liars import Suspect, find_liars
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import Pipeline
from app.swarm.client.layers.replica_cache import ReplicaCache
from app.swarm.client.layers.replicas import DiskReplica, DonorReplica, Replica, Subject
from app.swarm.client.layers.session import LayerSession
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.peers.view import PeerView
from app.swarm.plan.checkable import replica_for
from app.swarm.plan.planner import Planner, PlanRequest
from app.swarm.plan.split import Places

# A check that takes longer than this after the last token, and than such a share of the reply, is late.
GRACE_S, _GRACE_SHARE = 3.0, 0.1
_LOOK_EVERY_S = 0.05


class _Doubt(NamedTuple):
    """Rows from which tokens were sampled, and which were still unconfirmed when their pipeline failed."""

    rows: range
    digest: bytes  # of those rows of the last log
    keys: list[str]


class StageVerifier:
    """For one reply, through all of its pipelines. Only real tokens are offered to the checkers."""

    def __init__(
        self,
        session: LayerSession,
        view: PeerView,
        planner: Planner,
        request: PlanRequest,
        make_stages: Callable[[Kernels, Job], LocalStages],
        kernels: Kernels,
        policy: VerifyPolicy,
        job: Job,
    ) -> None:
        self._session, self._view, self._planner, self._request = session, view, planner, request
        self._make_stages, self._kernels, self.policy, self._job = make_stages, kernels, policy, job
        self._is_due, self._started = policy.is_reply_due(), time.monotonic()
        self._stages: Sequence[Suspect] = ()  # of the pipeline that is open
        self._checkers: list[StageChecker] = []
        self._credited: dict[range, int] = {}  # by layers: positions that have counted toward trust
        self._offered = 0
        self._choosing = threading.Lock()
        self._claims: dict[range, Places] = {}  # by a stage's layers, the donors that check it, or last did
        self._reshaping: set[str] = set()  # those of them that are about to drop the layers that they run
        self._local_bytes: dict[range, int] = {}  # and the weights that this PC has loaded to check it
        self._doubts: list[_Doubt] = []
        self.unconfirmed: set[str] = set()  # keys of donors, some of whose work nobody has repeated

    def follow(self, pipeline: Pipeline) -> None:
        self._stages, self._offered, self._credited = pipeline.donors_with_logs(), 0, {}
        self._last, pipeline.on_arrival = pipeline.logs[-1], self._pass_on
        wanted, caches = {stage.layers for stage in pipeline.donors}, self._session.replica_caches
        self._session.replica_caches = {layers: it for layers, it in caches.items() if layers in wanted}
        self._claims = {layers: it.places for layers, it in self._session.replica_caches.items()}
        self._checkers = list(map(self._checker, self._stages)) if self._is_due else []

    def _checker(self, stage: Suspect) -> StageChecker:
        subject = Subject(self._view, self._request, *stage, self.policy.is_total, Job())
        cache = self._session.replica_caches.get(subject.stage.layers) or ReplicaCache()
        return StageChecker(subject, cache, self._find_replica)

    def before_feed(self) -> None:
        """Tokens that were taken back are about to be overwritten in the logs."""
        if len(self._session.tokens) < self._offered:
            self.finish()
            self.stop()
            self._checkers, self._offered = [self._checker(it) for it in self._stages if self._is_due], 0

    def offer(self, length: int) -> None:
        """So many positions have been through every stage. Raises if a check has failed."""
        self._pass_on(length)
        if self.policy.is_total:
            self._wait_for(self._checkers)
            self._job.check()
            if self._lacking():
                self.policy.note_impossible()
        if any(checker.dispute for checker in self._checkers):
            self._judge()

    def _pass_on(self, length: int) -> None:
        self._offered = length
        for checker in self._checkers:
            self._start(checker)

    def _start(self, checker: StageChecker) -> None:
        session, subject = self._session, checker.subject
        self._credited.setdefault(subject.stage.layers, subject.outputs.confirmed)
        checker.offer(self._offered, session.mark if session.shape.needs_marks else -1)

    def _lacking(self) -> list[str]:
        return [stage.peer.key for stage, _, outputs in self._stages if outputs.confirmed < self._offered]

    def before_failover(self) -> None:
        """A liar might leave to escape its check. What is not confirmed by then is compared at the end."""
        self._wait_for(self._checkers, time.monotonic() + GRACE_S)
        if keys := self._lacking():
            rows = range(min(outputs.confirmed for _, _, outputs in self._stages), self._offered)
            self._doubts.append(_Doubt(rows, self._last.digest(rows), keys))

    def finish(self) -> None:
        """After the last token."""
        grace_s = max(GRACE_S, _GRACE_SHARE * (time.monotonic() - self._started))
        self._wait_for(self._checkers, time.monotonic() + grace_s)
        self._wait_for([it for it in self._checkers if not it.has_ended and self._is_worth_waiting(it)])
        self._check_in_turn()
        doubts, self._doubts = self._doubts, []
        if any(it.digest != self._last.digest(it.rows) for it in doubts if it.rows.stop <= self._offered):
            raise WrongResultError(())
        if (lacking := self._lacking()) or any(it.rows.stop > self._offered for it in doubts):
            self.unconfirmed.update(lacking, *(doubt.keys for doubt in doubts))
            self.policy.note_impossible(is_stopped=self._job.cancelled)

    def _is_worth_waiting(self, checker: StageChecker) -> bool:
        return bool(checker.behind) and self.policy.waits_for_late_check(checker.subject.stage.peer.key)

    def _check_in_turn(self) -> None:
        """A lost replica may be back by now, and one spare donor can take several stages' layers in turn."""
        for index, checker in enumerate(self._checkers):
            if checker.has_ended and not self._job.cancelled and self._is_worth_waiting(checker):
                self.stop()
                self._checkers[index] = second = self._checker(self._stages[index])
                self._start(second)
                self._wait_for([second])

    def _wait_for(self, checkers: Sequence[StageChecker], deadline: float = float("inf")) -> None:
        for checker in checkers:
            checker.hurry()
        behind = sum(checker.behind for checker in checkers)
        meter = Meter(self._job if behind > MAX_BATCH else Job(), Activity.CHECKING(), behind, unit="tokens")
        with contextlib.suppress(CancelledError):
            for checker in checkers:
                while time.monotonic() < deadline and not any(it.dispute for it in self._checkers):
                    meter.advance(behind - (behind := sum(it.behind for it in checkers)))
                    self._job.check()
                    with self._job.waiting():
                        if checker.wait(_LOOK_EVERY_S):
                            break
            meter.advance(behind)
        self._judge()

    def _judge(self) -> None:
        """Credits the work that has been confirmed, or raises for work that came out otherwise."""
        if dispute := next((checker.dispute for checker in self._checkers if checker.dispute), None):
            self.stop()
            raise find_liars(self._view, self._make_stages(self._kernels, self._job), *dispute)
        for stage, _, outputs in self._stages:
            if (rows := outputs.confirmed - self._credited.get(stage.layers, outputs.confirmed)) > 0:
                self._credited[stage.layers] += rows
                share = len(stage.layers) / self._session.shape.layers
                self.policy.note_agreement({stage.peer.key: rows * share})

    def stop(self) -> None:
        """The logs keep how far they are confirmed, so a later checker goes on from there."""
        for checker in self._checkers:
            if not checker.subject.job.cancelled:
                self._session.replica_caches[checker.subject.stage.layers] = checker.stop()
        self._claims, self._reshaping, self._local_bytes = {}, set(), {}

    def _find_replica(self, subject: Subject, cache: ReplicaCache, avoid: set[str]) -> Replica | None:
        """For the checkers' threads."""
        layers, request = subject.stage.layers, self._request
        with self._choosing:
            subject.job.check()
            self._reshaping.difference_update(key for key, _ in self._claims.pop(layers, ()))
            peers = {peer.key: peer for peer in self._view.peers()}
            partitioner, _ = self._planner.facts(request, avoid | self._reshaping)
            donors = [donor for donor in partitioner.donors if donor.key in peers]
            in_use = {stage.peer.key for stage, _, _ in self._stages}
            in_use.update(key for places in self._claims.values() for key, _ in places)
            partition = replica_for(
                dataclasses.replace(partitioner, donors=donors),
                layers,
                in_use,
                cache.places,
                subject.is_urgent,
            )
            on_disk, size = partitioner.here.stored[layers].all(), request.chunk_index.pack.layer_bytes
            # Whoever has the conversation's cache goes on checking it.
            is_local = bool(cache.local) if cache.length else self.policy.prefers_local()
            if partition and not (on_disk and is_local and not subject.is_urgent):
                self._claims[layers] = [stage.place for stage in partition.stages]
                self._reshaping.update(key for key, _ in self._claims[layers] if partition.positions)
                return DonorReplica(subject, cache, partition, peers, self._session.replicas_on)
            own = [layer for key, span in self._session.places if not key for layer in span]
            needed = int(partitioner.local_bytes(request.positions)[layers].sum())
            fits = needed + size[own].sum() + sum(self._local_bytes.values()) <= partitioner.here.ram
            if not on_disk or (subject.is_urgent and not fits):
                return None
            self._local_bytes[layers] = needed * fits
            return DiskReplica(subject, cache, self._make_stages, bool(fits))
