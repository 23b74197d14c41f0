"""Checks a stage by replaying what it was given on another holder, and finds out who lied."""

import contextlib
import dataclasses
import secrets
from collections.abc import Callable

from app.engine.stage import Microbatch
from app.engine.state import MAX_BATCH
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.messages.common import Activity
from app.swarm.client.disputes import DisagreementError, convict, undecided
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.assign import in_shape
from app.swarm.client.layers.local_stage import LocalStages
from app.swarm.client.layers.pipeline import AnyStage, DonorStage, Pipeline, StageLostError, cut
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.view import PeerView
from app.swarm.plan.partition import Partition, Partitioner

_SPOT_SETUP_S = 5.0  # a spot check is not worth a longer wait for a donor to fetch the layers
_BUSY_TRIES, _BUSY_REST_S = 4, 0.2  # a replica may not yet have seen the end of the last stage's check


def _agree(one: ActivationLog, other: ActivationLog, start: int, end: int) -> bool:
    pieces = cut(Microbatch(start, end - start), 1)
    return all(one.read(p.position, p.rows) == other.read(p.position, p.rows) for p in pieces)


class StageVerifier:
    """Of one stage of a chain, for as long as that chain lasts."""

    def __init__(
        self,
        view: PeerView,
        chunk_index: ChunkIndex,
        chain: Pipeline,
        stage: DonorStage,
        local_stages: LocalStages,
        facts: Callable[[], Partitioner],
        job: Job,
    ) -> None:
        self._view, self._chunk_index, self._local_stages, self._facts, self._job = (
            view,
            chunk_index,
            local_stages,
            facts,
            job,
        )
        self.stage, index = stage, chain.links.index(stage)
        self._inputs, self._outputs = chain.tapes[index : index + 2]
        self._at_work = {link.peer.key for link in chain.donors}
        self._avoid = {stage.peer.key}
        self._replica: Pipeline | None = None
        self._checked = 0  # positions that the replica has read
        self.is_impossible = False

    def close(self) -> None:
        if self._replica:
            self._replica.close()
        self._replica, self._checked = None, 0

    def confirm(self, length: int, checking: VerifyPolicy) -> bool:
        """Whether the first `length` positions have been repeated. Raises if they came out otherwise."""
        tries = 0
        while not self.is_impossible:
            try:
                if not self._replica and not self._find_replica(length, checking):
                    break
                if self._replica:
                    self._replay(self._replica, length)
                checking.note_agreement([self.stage.peer.key])
                return True
            except StageLostError as lost:
                self.close()
                if lost.busy and (tries := tries + 1) < _BUSY_TRIES:
                    self._job.sleep(_BUSY_REST_S)
                else:
                    self._avoid.add(lost.peer.key)
        self.is_impossible = True
        return False

    def _find_replica(self, length: int, checking: VerifyPolicy) -> bool:
        """Or else checks here at once, a layer at a time."""
        partitioner, layers = self._facts(), self.stage.layers
        on_disk = bool(partitioner.here.stored[layers].all())
        # Donors of this very chat are not asked to change.
        donors = [
            dataclasses.replace(donor, ram=0) if donor.key in self._at_work else donor
            for donor in partitioner.donors
            if donor.key not in self._avoid
        ]
        others = dataclasses.replace(
            partitioner, here=dataclasses.replace(partitioner.here, ram=0), donors=donors
        )
        partition = others.as_held(layers) or others.reshaped(layers)
        if checking.is_total:
            fits = on_disk and self._chunk_index.pack.layer_bytes[layers].sum() <= partitioner.here.ram
            return self._open(partition) if partition else fits and self._open(None)
        if partition and partition.setup_s < _SPOT_SETUP_S and not (on_disk and checking.prefers_here()):
            return self._open(partition)
        if on_disk and self._lied(self.stage, self._inputs, self._outputs, length):
            raise convict(self._view, [self.stage.peer])
        return on_disk

    def _open(self, partition: Partition | None) -> bool:
        peers = {peer.key: peer for peer in self._view.peers()}
        if partition and not all(stage.machine.key in peers for stage in partition.stages):
            return False
        links: list[AnyStage] = (
            [DonorStage(s.layers, peers[s.machine.key]) for s in partition.stages] if partition else []
        )
        links = links or [self._local_stages.stage(self.stage.layers)]
        tapes = [self._inputs, *(ActivationLog(self._chunk_index.shape.width) for _ in links)]
        self._replica = Pipeline(self._view, self._chunk_index, links, tapes, self._job)
        with (
            in_shape(self._view, self._chunk_index, partition, peers, self._job)
            if partition
            else contextlib.nullcontext()
        ):
            self._replica.open(secrets.token_bytes(16), lasting=False)
        return True

    def _replay(self, replica: Pipeline, length: int) -> None:
        count = length - self._checked
        meter = Meter(self._job if count > MAX_BATCH else Job(), Activity.CHECKING(), count, unit="tokens")
        while (start := self._checked) < length:
            replica.run(Microbatch(start, rows := min(MAX_BATCH, length - start)))
            self._checked += rows
            if not _agree(self._outputs, replica.tapes[-1], start, self._checked):
                raise self._judge(replica)
            meter.advance(rows)

    def _lied(self, stage: DonorStage, inputs: ActivationLog, outputs: ActivationLog, length: int) -> bool:
        return not _agree(outputs, self._local_stages.recompute(stage.layers, inputs, length), 0, length)

    def _judge(self, replica: Pipeline) -> DisagreementError:
        """Each is held only to its own inputs, so that a lie is never blamed on a later stage."""
        suspects = [(self.stage, self._inputs, self._outputs)]
        for link, inputs, outputs in zip(replica.links, replica.tapes, replica.tapes[1:], strict=False):
            suspects += [(link, inputs, outputs)] if isinstance(link, DonorStage) else []
        try:
            return convict(self._view, [it[0].peer for it in suspects if self._lied(*it, self._checked)])
        except (PotluckError, OSError, MemoryError):
            return undecided([stage.peer for stage, _, _ in suspects])
