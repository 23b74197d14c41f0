"""Moves microbatches through consecutive stages, so that they all work at once."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.config.keys import is_signed
from app.engine.stage import MAX_MICROBATCH, Microbatch, StageBatch, StageRun, StageWeights
from app.engine.state import Extent, KVCache
from app.jobs import Job
from app.messages.client import ClientCode
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.client.batching import Member
from app.swarm.client.connection import DonorConnection, receive
from app.swarm.client.disputes import DisagreementError, ban_liars, undecided
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.client.layers.chain_costs import ChainCosts
from app.swarm.client.layers.failures import StageLostError
from app.swarm.models.chunk_index import ChunkIndex
from app.swarm.peers.capabilities import Capability
from app.swarm.peers.protocol import (
    MAX_AHEAD,
    Confirm,
    OpenStage,
    Refusal,
    Rewind,
    StageAnswer,
    StageInput,
    StageInputs,
    StageOpened,
    StageOutput,
    StageOutputs,
    StageRequest,
    read_stage_answer,
    statement,
)
from app.swarm.peers.view import Neighbour, PeerView

_POLL_EVERY_S = 0.05
_RESEND_S = 0.5  # after this long, a microbatch that a donor says it forwarded is sent from here too
_RELEASE_S = 2.0  # for a busy donor to notice that a stage has ended
_MIN_MICROBATCH = 32  # below this, reading the weights again costs more than overlap gains


@dataclass
class LocalStage:
    layers: range
    cache: KVCache
    weights: StageWeights
    alone: StageBatch  # for when it shares no passes with other replies
    job: Job
    done: int = 0  # microbatches
    running: "_LocalBatch | None" = None

    def run(self, cache: KVCache, batch: Microbatch, values: bytes) -> Iterator[bytes]:
        """Without a pipeline. Yields after each layer, and only the last gives any bytes."""
        run = StageRun(self.weights, cache, batch, values)
        while not run.is_through:
            self.job.check()
            self.alone.run_layer([run])
            yield run.values if run.is_through else b""


@dataclass
class _LocalBatch:
    run: StageRun
    end_serial: int
    seconds: float = 0.0


@dataclass(eq=False)
class DonorStage:
    """Its counts are of microbatches, from the opening of the pipeline."""

    layers: range
    peer: Neighbour
    connection: DonorConnection | None = None
    done: int = 0
    sent: int = 0  # from here
    owed: int = 0  # up to here they must be sent from this PC, because no donor has forwarded them
    rows: int = 0  # that it has answered, and has not been credited with yet
    needs_relay: bool = False  # what the donor before it forwards does not get through
    answers: deque[StageOutput] = field(default_factory=deque)


AnyStage = LocalStage | DonorStage


class Keeping(NamedTuple):
    """The fields of OpenStage that concern a lasting cache."""

    settled: int | None = None
    copy_of: bytes | None = None
    kept: tuple[bytes, ...] = ()


def microbatches(whole: Microbatch, stages: int) -> list[Microbatch]:
    """Enough of them that the stages are busy for about four fifths of the time."""
    size = min(max(-(-whole.rows // (4 * stages - 3)), _MIN_MICROBATCH), MAX_MICROBATCH)
    return [
        Microbatch(whole.position + start, min(size, whole.rows - start), whole.marks and not start)
        for start in range(0, whole.rows, size)
    ]


class Pipeline:
    """For one thread. Stage i reads log i and writes log i + 1. A failing donor raises StageLostError.

    `run` takes rows all the way. Rows that may be cancelled `enter` instead, and move on with each `work`.

    Donors run a `background` pipeline after all other work, and free its caches first. They keep those apart
    from ordinary ones, even under one name, so its `copy_of` and `kept` concern only other background caches.
    """

    def __init__(
        self,
        view: PeerView,
        chunk_index: ChunkIndex,
        stages: Sequence[AnyStage],
        logs: Sequence[ActivationLog],
        job: Job,
        background: bool = False,
    ) -> None:
        self._view, self._root, self._job, self._background = view, chunk_index.root, job, background
        self.stages, self.logs, self._model_layers = stages, logs, chunk_index.shape.layers
        self.donors = [stage for stage in stages if isinstance(stage, DonorStage)]
        self.takes_guesses, self.copies_caches = (
            all(capability in view.shared_capabilities(stage.peer) for stage in self.donors)
            for capability in (Capability.GUESSES, Capability.CONVERSATIONS)
        )
        self.costs: ChainCosts | None = None  # to be told what the batches of `enter` take
        self.member: Member | None = None  # through which this PC's stages share passes with other replies
        self.on_arrival: Callable[[int], None] = lambda arrived: None  # while `run` has more on its way
        self.arrived = 0  # positions that have reached the last log
        self._run_id = secrets.token_bytes(16)
        self._batches: dict[int, Microbatch] = {}  # on their way, by serial
        self._are_cancellable = False  # those batches
        self._count = self._end = 0  # the serial and the position at which the next would follow on
        self._cancelled_before = 0  # a serial
        self._confirmed = 0  # positions

    def open(self, conversation: bytes, keeping: Sequence[Keeping] = ()) -> list[Extent]:
        """How far each stage remembers the conversation. Without `keeping`, their caches end with this."""

        def open_one(index: int) -> Extent:
            if isinstance(stage := self.stages[index], LocalStage):
                return stage.cache.extent()
            request = self._opening(index, stage, conversation, keeping[index] if keeping else None)
            try:
                channel = self._view.open_channel(stage.peer)
                answer_bytes = MAX_MICROBATCH * self.logs[index + 1].row_bytes
                stage.connection = DonorConnection(stage.peer, channel, answer_bytes)
                answer = read_stage_answer(stage.connection.ask(request))
            except LinkError as error:
                raise StageLostError(stage.peer, error.message) from None
            if not isinstance(answer, StageOpened):
                raise _unexpected(stage, answer)
            return Extent(answer.length, answer.stops)

        with ThreadPoolExecutor(len(self.stages)) as pool:
            return list(pool.map(open_one, range(len(self.stages))))

    def _opening(self, index: int, stage: DonorStage, name: bytes, keeping: Keeping | None) -> OpenStage:
        # Background results go by way of this PC, so that they take none of the channels between donors.
        keys = [
            it.peer.key if isinstance(it, DonorStage) and not self._background else None for it in self.stages
        ]
        neighbours = [None, *keys][index], [*keys, None][index + 1]
        background = self._background and Capability.BACKGROUND in self._view.shared_capabilities(stage.peer)
        if self._background and not background:  # a lasting cache would replace this PC's conversation there
            name, keeping = secrets.token_bytes(16), None
        place = self._root, stage.layers.start, stage.layers.stop, name, self._run_id
        settled, copy_of, kept = keeping or Keeping()
        return OpenStage(
            *place, bool(keeping), *neighbours, self.takes_guesses, settled, copy_of, kept, background
        )

    def donors_with_logs(self) -> list[tuple[DonorStage, ActivationLog, ActivationLog]]:
        """Each with its input and its output."""
        stages = zip(self.stages, self.logs, self.logs[1:], strict=False)
        return [
            (stage, inputs, outputs) for stage, inputs, outputs in stages if isinstance(stage, DonorStage)
        ]

    def await_release(self) -> None:
        """Before the stages are opened again. Release 0.1 drops a cache that it believes to be in use."""
        for stage in () if self.copies_caches else self.donors:
            if stage.connection and isinstance(channel := stage.connection.channel, Channel):
                channel.await_end(_RELEASE_S)

    def close(self) -> None:
        for stage in self.donors:
            if stage.connection:
                stage.connection.close()
            self._view.work.add(stage.peer.key, stage.rows * len(stage.layers) / self._model_layers)
            stage.rows = 0

    def run(self, whole: Microbatch) -> None:
        """Returns when these rows of the first log have reached the last."""
        self._add(microbatches(whole, len(self.stages)), are_cancellable=False)
        told = self.arrived
        while self._batches:
            if self.arrived > told:
                self.on_arrival(told := self.arrived)
            if not self.work() and self._batches and self.arrived == told:
                self.wait()

    def enter(self, batch: Microbatch) -> None:
        """Sends these rows of the first log after those that are on their way."""
        self._add([batch], are_cancellable=True)
        self._pass_on()

    def _add(self, batches: Sequence[Microbatch], are_cancellable: bool) -> None:
        if self._count and batches[0].position != self._end:
            self.rewind(batches[0].position)
        self.arrived = self.arrived if self._batches else batches[0].position
        self._batches.update(enumerate(batches, self._count))
        self._count, self._end = self._count + len(batches), batches[-1].position + batches[-1].rows
        self._are_cancellable = are_cancellable

    def confirm(self, length: int) -> None:
        """So many positions are real. Donors hear it from here, and never from one another."""
        self._confirmed = length
        for stage in self.donors:
            _post(stage, Confirm(self._run_id, stage.layers.start, length))

    def rewind(self, position: int) -> None:
        """Cancels all that is on its way. The next rows will begin at that position."""
        self._batches.clear()
        self._cancelled_before = self._count
        self._end = self.arrived = position
        for stage in self.stages:
            stage.done = self._count
            if isinstance(stage, LocalStage):
                stage.running = None
        for stage in self.donors if self.takes_guesses else ():
            assert stage.connection
            stage.answers.clear()
            stage.connection.awaited_since = 0.0
            _post(stage, Rewind(self._run_id, stage.layers.start, self._count, position))

    def work(self) -> bool:
        """Passes on what has come, and runs one layer of this PC's. False if there was none to run."""
        self._job.check()
        self._collect(0)
        arrived = self.arrived
        index = self._pass_on()
        if index is None or (self._are_cancellable and self.arrived > arrived):  # a result is more urgent
            return False
        if self._run_layer(index):
            self._pass_on()
        return True

    def wait(self) -> None:
        """Until a donor sends something, or for a moment."""
        with self._job.waiting():
            self._collect(_POLL_EVERY_S)

    def _ready(self, index: int) -> int:
        """How many microbatches have reached that stage's input log, and may go on."""
        if index:
            return self.stages[index - 1].done
        window = MAX_AHEAD if self._are_cancellable else len(self.stages) + 1
        return min(self._count, self.stages[-1].done + window)

    def _pass_on(self) -> int | None:
        """Takes the donors' answers and sends what they lack. Returns the last local stage that has work."""
        last, busy = self.stages[-1], None
        while True:
            admitted = self._ready(0)
            for index, stage in enumerate(self.stages):
                if isinstance(stage, DonorStage):
                    self._advance(index, stage, self._ready(index))
                elif stage.done < self._ready(index):
                    busy = index
            if self._ready(0) == admitted:
                break
        for serial in [serial for serial in self._batches if serial < last.done]:
            batch = self._batches.pop(serial)
            self.arrived = batch.position + batch.rows
        return busy

    def _run_layer(self, index: int) -> bool:
        """Whether it was the last one of its batch."""
        stage, started = self.stages[index], time.perf_counter()
        assert isinstance(stage, LocalStage)
        if not (batch := stage.running):
            end = self._ready(index) if self._are_cancellable else stage.done + 1
            rows = sum(self._batches[serial].rows for serial in range(stage.done, end))
            whole = replace(self._batches[stage.done], rows=rows)
            if self._are_cancellable:
                whole = replace(whole, guesses=max(whole.position + rows - self._confirmed, 0))
            values = self.logs[index].read(whole.position, rows)
            stage.cache.reserve(whole.position + rows)  # here, a lack of RAM ends no other reply
            batch = stage.running = _LocalBatch(StageRun(stage.weights, stage.cache, whole, values), end)
        if self.member:
            # With other rows on their way, donors must be attended to after each layer.
            self.member.run_stage(batch.run, to_the_end=len(self._batches) == batch.end_serial - stage.done)
        else:
            stage.alone.run_layer([batch.run])
        if batch.run.is_through:
            self.logs[index + 1].write(batch.run.microbatch.position, batch.run.values)
            stage.done, stage.running = batch.end_serial, None
        batch.seconds += time.perf_counter() - started
        if not stage.running and self._are_cancellable and self.costs:
            self.costs.stages[index].note(batch.run.microbatch.rows, batch.seconds)
        return not stage.running

    def _input(self, index: int, serial: int) -> StageInput:
        batch, layer = self._batches[serial], self.stages[index].layers.start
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
        if inputs := [self._input(index, n) for n in range(max(stage.sent, stage.done), stage.owed)]:
            stage.sent = stage.owed
            for request in [StageInputs(tuple(inputs))] if self._are_cancellable else inputs:
                _post(stage, request)
        try:
            connection.keep_alive()
        except LinkError as error:
            raise StageLostError(stage.peer, error.message) from None

    def _accept(self, index: int, stage: DonorStage, answer: StageOutput, waited_s: float) -> None:
        batch = self._batches[stage.done]
        if answer.serial != stage.done:
            raise StageLostError(stage.peer, ClientCode.UNASKED_ANSWER())
        if len(answer.values) != batch.rows * self.logs[index + 1].row_bytes:
            raise StageLostError(stage.peer, ClientCode.MISSIZED_ANSWER())
        if answer.input_digest and answer.input_digest != self._input(index, stage.done).digest():
            raise self._dispute(index, stage, answer)
        if not answer.input_digest and waited_s > _RESEND_S:
            stage.needs_relay = True
        self.logs[index + 1].write(batch.position, answer.values)
        stage.done, stage.rows = stage.done + 1, stage.rows + batch.rows
        after = self.stages[index + 1] if index + 1 < len(self.stages) else None
        if not answer.forwarded and isinstance(after, DonorStage):
            after.owed = stage.done

    def _dispute(self, index: int, stage: DonorStage, answer: StageOutput) -> DisagreementError:
        """Its input was not what the stage before it showed here. The signature tells which one lies."""
        before = self.stages[index - 1] if index else None
        signed = statement(self._input(index, stage.done), answer.input_digest, self.takes_guesses)
        if not isinstance(before, DonorStage) or not is_signed(
            before.peer.key, signed, answer.input_signature
        ):
            return ban_liars(self._view, [stage.peer])
        if self.takes_guesses:
            return ban_liars(self._view, [before.peer])
        return undecided([before.peer, stage.peer])  # the signature may be of another, honest microbatch

    def _collect(self, timeout_s: float) -> None:
        connections = {stage: stage.connection for stage in self.donors if stage.connection}
        for stage, arrival in receive(connections, timeout_s):
            try:
                if isinstance(arrival, LinkError):
                    raise arrival
                match answer := read_stage_answer(arrival):
                    case Refusal() | StageOpened():
                        raise _unexpected(stage, answer)
                    case StageOutput():
                        stage.answers.append(answer)
                    case StageOutputs(outputs, seconds):  # anything else answers a keep-alive
                        stage.answers += (it for it in outputs if it.serial >= self._cancelled_before)
                        rows = sum(len(it.values) for it in outputs) // self._row_bytes_after(stage)
                        if self.costs and rows:
                            self.costs.stages[self.stages.index(stage)].note(rows, seconds)
                if len(stage.answers) > len(self._batches):
                    raise ProtocolError(ClientCode.UNASKED_ANSWER())
            except LinkError as error:
                raise StageLostError(stage.peer, error.message) from None

    def _row_bytes_after(self, stage: DonorStage) -> int:
        return self.logs[self.stages.index(stage) + 1].row_bytes


def _post(stage: DonorStage, request: StageRequest) -> None:
    assert stage.connection
    try:
        stage.connection.post(request)
    except LinkError as error:
        raise StageLostError(stage.peer, error.message) from None


def _unexpected(stage: DonorStage, answer: StageAnswer) -> StageLostError:
    if isinstance(answer, Refusal):
        return StageLostError(stage.peer, answer.message, answer.busy)
    return StageLostError(stage.peer, ClientCode.UNASKED_ANSWER())
