"""Moves microbatches through consecutive stages, so that they all work at once."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from app.config.keys import is_signed
from app.engine.stage import MAX_MICROBATCH, Microbatch
from app.engine.state import Extent, KVCache
from app.jobs import Job
from app.messages.client import ClientCode
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.connection import DonorConnection, receive
from app.swarm.client.disputes import ban_liars
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.failures import StageLostError
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.protocol import (
    OpenStage,
    Refusal,
    StageAnswer,
    StageInput,
    StageOpened,
    StageOutput,
    read_stage_answer,
    statement,
)
from app.swarm.peers.view import Neighbour, PeerView

_POLL_EVERY_S = 0.05
_RESEND_S = 0.5  # after this long, a microbatch that a donor says it forwarded is sent from here too
_MIN_MICROBATCH = 32  # below this, reading the weights again costs more than overlap gains


@dataclass
class LocalStage:
    layers: range
    cache: KVCache
    run: Callable[[KVCache, Microbatch, bytes], bytes]
    done: int = 0  # microbatches


@dataclass(eq=False)
class DonorStage:
    """Its counts are of microbatches, from the opening of the pipeline."""

    layers: range
    peer: Neighbour
    connection: DonorConnection | None = None
    done: int = 0
    sent: int = 0  # from here
    owed: int = 0  # up to here they must be sent from this PC, because no donor has forwarded them
    needs_relay: bool = False  # what the donor before it forwards does not get through
    answers: deque[StageOutput] = field(default_factory=deque)


AnyStage = LocalStage | DonorStage


def microbatches(whole: Microbatch, stages: int) -> list[Microbatch]:
    """Enough of them that the stages are busy for about four fifths of the time."""
    size = min(max(-(-whole.rows // (4 * stages - 3)), _MIN_MICROBATCH), MAX_MICROBATCH)
    return [
        Microbatch(whole.position + start, min(size, whole.rows - start), whole.marks and not start)
        for start in range(0, whole.rows, size)
    ]


class Pipeline:
    """For one thread. Stage i reads log i and writes log i + 1. A failing donor raises StageLostError."""

    def __init__(
        self,
        view: PeerView,
        chunk_index: ChunkIndex,
        stages: Sequence[AnyStage],
        logs: Sequence[ActivationLog],
        job: Job,
    ) -> None:
        self._view, self._root, self._job = view, chunk_index.root, job
        self.stages, self.logs = stages, logs
        self.donors = [stage for stage in stages if isinstance(stage, DonorStage)]
        self._run_id = secrets.token_bytes(16)
        self._batches: list[Microbatch] = []  # of the current `run`
        self._first_serial = 0  # of those

    def open(self, conversation: bytes, lasting: bool) -> list[Extent]:
        """How far each stage remembers the conversation."""
        keys = [None, *(s.peer.key if isinstance(s, DonorStage) else None for s in self.stages), None]

        def open_one(index: int) -> Extent:
            if isinstance(stage := self.stages[index], LocalStage):
                return stage.cache.extent()
            place = self._root, stage.layers.start, stage.layers.stop, conversation, self._run_id
            try:
                channel = self._view.open_channel(stage.peer)
                answer_bytes = MAX_MICROBATCH * self.logs[index + 1].row_bytes
                stage.connection = DonorConnection(stage.peer, channel, answer_bytes)
                request = OpenStage(*place, lasting, keys[index], keys[index + 2])
                answer = read_stage_answer(stage.connection.ask(request))
            except LinkError as error:
                raise StageLostError(stage.peer, error.message) from None
            if not isinstance(answer, StageOpened):
                raise _unexpected(stage, answer)
            return Extent(answer.length, answer.stops)

        with ThreadPoolExecutor(len(self.stages)) as pool:
            return list(pool.map(open_one, range(len(self.stages))))

    def close(self) -> None:
        for stage in self.donors:
            if stage.connection:
                stage.connection.close()

    def run(self, whole: Microbatch) -> None:
        """Returns when these rows of the first log have reached the last."""
        self._first_serial += len(self._batches)
        self._batches = microbatches(whole, len(self.stages))
        first, last, end = self.stages[0], self.stages[-1], self._first_serial + len(self._batches)
        window = len(self.stages) + 1  # microbatches in flight
        while True:
            ready, has_worked = min(end, last.done + window), False
            for index, stage in enumerate(self.stages):
                if isinstance(stage, DonorStage):
                    self._advance(index, stage, ready)
                elif stage.done < ready:
                    batch = self._batches[stage.done - self._first_serial]
                    values = stage.run(stage.cache, batch, self.logs[index].read(batch.position, batch.rows))
                    self.logs[index + 1].write(batch.position, values)
                    stage.done, has_worked = stage.done + 1, True
                ready = stage.done
            if last.done == end:
                return
            self._job.check()
            fed = first.done if isinstance(first, LocalStage) else first.sent
            self._collect(0 if has_worked or fed < min(end, last.done + window) else _POLL_EVERY_S)

    def _input(self, index: int, serial: int) -> StageInput:
        batch, layer = self._batches[serial - self._first_serial], self.stages[index].layers.start
        values = self.logs[index].read(batch.position, batch.rows)
        return StageInput(self._run_id, layer, serial, batch.position, batch.rows, batch.marks, values)

    def _advance(self, index: int, stage: DonorStage, ready: int) -> None:
        """Takes its answers, and sends what it lacks. `ready` microbatches have reached its input log."""
        connection, now = stage.connection, time.perf_counter()
        assert connection
        while stage.answers and stage.done < ready:
            self._accept(index, stage, stage.answers.popleft(), now - (connection.awaited_since or now))
            connection.awaited_since = 0.0
        if stage.done < ready and not connection.awaited_since:
            connection.awaited_since = now
        follows_donor = index > 0 and isinstance(self.stages[index - 1], DonorStage)
        is_overdue = now - (connection.awaited_since or now) > _RESEND_S + 4 * stage.peer.latency_s
        if stage.needs_relay or not follows_donor or is_overdue:
            stage.owed = ready
        try:
            for serial in range(max(stage.sent, stage.done), stage.owed):
                connection.post(self._input(index, serial))
                stage.sent = serial + 1
            connection.keep_alive()
        except LinkError as error:
            raise StageLostError(stage.peer, error.message) from None

    def _accept(self, index: int, stage: DonorStage, answer: StageOutput, waited_s: float) -> None:
        batch = self._batches[stage.done - self._first_serial]
        if answer.serial != stage.done:
            raise StageLostError(stage.peer, ClientCode.UNASKED_ANSWER())
        if len(answer.values) != batch.rows * self.logs[index + 1].row_bytes:
            raise StageLostError(stage.peer, ClientCode.MISSIZED_ANSWER())
        if answer.input_digest and answer.input_digest != self._input(index, stage.done).digest():
            # Its input was not what the stage before it showed here. The signature tells which one lies.
            before = self.stages[index - 1] if index else None
            claim = statement(answer.input_digest), answer.input_signature
            liar = before if isinstance(before, DonorStage) and is_signed(before.peer.key, *claim) else stage
            raise ban_liars(self._view, [liar.peer])
        if not answer.input_digest and waited_s > _RESEND_S:
            stage.needs_relay = True
        self.logs[index + 1].write(batch.position, answer.values)
        stage.done += 1
        after = self.stages[index + 1] if index + 1 < len(self.stages) else None
        if not answer.forwarded and isinstance(after, DonorStage):
            after.owed = stage.done

    def _collect(self, timeout_s: float) -> None:
        connections = {stage: stage.connection for stage in self.donors if stage.connection}
        for stage, arrival in receive(connections, timeout_s):
            try:
                if isinstance(arrival, LinkError):
                    raise arrival
                if isinstance(answer := read_stage_answer(arrival), Refusal | StageOpened):
                    raise _unexpected(stage, answer)
                if isinstance(answer, StageOutput):  # anything else answers a keep-alive
                    stage.answers.append(answer)
                if len(stage.answers) > len(self._batches):
                    raise ProtocolError(ClientCode.UNASKED_ANSWER())
            except LinkError as error:
                raise StageLostError(stage.peer, error.message) from None


def _unexpected(stage: DonorStage, answer: StageAnswer) -> StageLostError:
    if isinstance(answer, Refusal):
        return StageLostError(stage.peer, answer.message, answer.busy)
    return StageLostError(stage.peer, ClientCode.UNASKED_ANSWER())
