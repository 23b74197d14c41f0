"""Checks a stage by replaying what it was given on another holder, and finds out who lied."""

import contextlib
import dataclasses
import secrets
from collections.abc import Callable

from app.engine.stage import Piece
from app.engine.state import MAX_BATCH
from app.errors import PotluckError
from app.jobs import Job, Meter
from app.swarm.atlas import Atlas
from app.swarm.caution import Checking
from app.swarm.chain import Chain, DonorStage, Link, StageLostError, cut
from app.swarm.network import Network
from app.swarm.referee import DisagreementError, convict, undecided
from app.swarm.reshaping import in_shape
from app.swarm.staging import Stager, Staging
from app.swarm.tape import Tape
from app.swarm.workshop import Workshop

_SPOT_SETUP_S = 5.0  # a spot check is not worth a longer wait for a donor to fetch the layers
_BUSY_TRIES, _BUSY_REST_S = 4, 0.2  # a replica may not yet have seen the end of the last stage's check


def _agree(one: Tape, other: Tape, start: int, end: int) -> bool:
    pieces = cut(Piece(start, end - start), 1)
    return all(one.read(p.position, p.rows) == other.read(p.position, p.rows) for p in pieces)


class Audit:
    """Of one stage of a chain, for as long as that chain lasts."""

    def __init__(
        self,
        network: Network,
        atlas: Atlas,
        chain: Chain,
        stage: DonorStage,
        workshop: Workshop,
        facts: Callable[[], Stager],
        job: Job,
    ) -> None:
        self._network, self._atlas, self._workshop, self._facts, self._job = (
            network,
            atlas,
            workshop,
            facts,
            job,
        )
        self.stage, index = stage, chain.links.index(stage)
        self._inputs, self._outputs = chain.tapes[index : index + 2]
        self._at_work = {link.peer.key for link in chain.donors}
        self._avoid = {stage.peer.key}
        self._replica: Chain | None = None
        self._checked = 0  # positions that the replica has read
        self.is_impossible = False

    def close(self) -> None:
        if self._replica:
            self._replica.close()
        self._replica, self._checked = None, 0

    def confirm(self, length: int, checking: Checking) -> bool:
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

    def _find_replica(self, length: int, checking: Checking) -> bool:
        """Or else checks here at once, a layer at a time."""
        stager, layers = self._facts(), self.stage.layers
        on_disk = bool(stager.here.stored[layers].all())
        # Donors of this very chat are not asked to change.
        donors = [
            dataclasses.replace(donor, ram=0) if donor.key in self._at_work else donor
            for donor in stager.donors
            if donor.key not in self._avoid
        ]
        others = dataclasses.replace(stager, here=dataclasses.replace(stager.here, ram=0), donors=donors)
        staging = others.as_held(layers) or others.reshaped(layers)
        if checking.is_total:
            fits = on_disk and self._atlas.pack.layer_bytes[layers].sum() <= stager.here.ram
            return self._open(staging) if staging else fits and self._open(None)
        if staging and staging.setup_s < _SPOT_SETUP_S and not (on_disk and checking.prefers_here()):
            return self._open(staging)
        if on_disk and self._lied(self.stage, self._inputs, self._outputs, length):
            raise convict(self._network, [self.stage.peer])
        return on_disk

    def _open(self, staging: Staging | None) -> bool:
        peers = {peer.key: peer for peer in self._network.peers()}
        if staging and not all(stage.machine.key in peers for stage in staging.stages):
            return False
        links: list[Link] = (
            [DonorStage(s.layers, peers[s.machine.key]) for s in staging.stages] if staging else []
        )
        links = links or [self._workshop.stage(self.stage.layers)]
        tapes = [self._inputs, *(Tape(self._atlas.shape.width) for _ in links)]
        self._replica = Chain(self._network, self._atlas, links, tapes, self._job)
        with (
            in_shape(self._network, self._atlas, staging, peers, self._job)
            if staging
            else contextlib.nullcontext()
        ):
            self._replica.open(secrets.token_bytes(16), lasting=False)
        return True

    def _replay(self, replica: Chain, length: int) -> None:
        count = length - self._checked
        meter = Meter(self._job if count > MAX_BATCH else Job(), "Checking", count, unit="tokens")
        while (start := self._checked) < length:
            replica.run(Piece(start, rows := min(MAX_BATCH, length - start)))
            self._checked += rows
            if not _agree(self._outputs, replica.tapes[-1], start, self._checked):
                raise self._judge(replica)
            meter.advance(rows)

    def _lied(self, stage: DonorStage, inputs: Tape, outputs: Tape, length: int) -> bool:
        return not _agree(outputs, self._workshop.recompute(stage.layers, inputs, length), 0, length)

    def _judge(self, replica: Chain) -> DisagreementError:
        """Each is held only to its own inputs, so that a lie is never blamed on a later stage."""
        suspects = [(self.stage, self._inputs, self._outputs)]
        for link, inputs, outputs in zip(replica.links, replica.tapes, replica.tapes[1:], strict=False):
            suspects += [(link, inputs, outputs)] if isinstance(link, DonorStage) else []
        try:
            return convict(self._network, [it[0].peer for it in suspects if self._lied(*it, self._checked)])
        except (PotluckError, OSError, MemoryError):
            return undecided([stage.peer for stage, _, _ in suspects])
