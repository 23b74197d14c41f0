"""Runs whole layers for chatters, and passes each result on to the next donor where it can."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from app.clock import Clock
from app.config.keys import is_signed
from app.engine.experts import LocalExperts
from app.engine.kernels.operations import lower_thread_priority
from app.engine.stage import Microbatch, StageRun, StageWeights
from app.engine.state import Extent, resume_point
from app.messages.donor import RefusalCode
from app.messages.net import LinkCode
from app.net.mesh.mesh import Mesh
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, ProtocolError
from app.swarm.donor.kv_pool import CacheEntry, CacheKey, KVPool
from app.swarm.donor.reconciler import Reconciler
from app.swarm.donor.reservations import Reservation
from app.swarm.donor.scheduler import Scheduler
from app.swarm.donor.stage_queue import Arrival, StageQueue
from app.swarm.donor.turn_order import StageWork
from app.swarm.models.weights import LoadedWeights
from app.swarm.peers.precedence import Precedence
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
    encode,
    statement,
)
from app.swarm.peers.view import PeerView

_NO_LAYERS = Refusal.of(RefusalCode.NO_LAYERS)
_REORDER_S = 10.0  # a microbatch waits this long for an earlier one that comes by way of the chatter
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Stage:
    opening: OpenStage
    cache: CacheEntry
    send: Callable[[StageAnswer], None]  # to the chatter
    hang_up: Callable[[], None]
    queue: StageQueue
    onward: Channel | None = None
    is_open: bool = True
    has_worker: bool = False
    is_busy: bool = False  # the worker is computing, without the lock
    turn: threading.Condition = field(default_factory=threading.Condition)


def _remembered(extent: Extent, settled: int | None) -> StageOpened:
    """The message holds two stops: the marked position, and the last one that the chatter can use."""
    length = extent.length if settled is None else min(extent.length, settled)
    if extent.stops is None:
        return StageOpened(length, None)
    stops = [stop for stop in extent.stops if stop <= length]
    return StageOpened(length, (*stops[:-1][:1], *stops[-1:]))


class StageServer:
    """A lone microbatch is computed by the thread that received it.

    Those that may be cancelled go to a worker, so that the channels stay free to bring the cancellation.
    """

    def __init__(
        self,
        view: PeerView,
        mesh: Mesh[Any],
        precedence: Precedence,
        reconciler: Reconciler,
        scheduler: Callable[[], Scheduler],
        clock: Clock,
    ) -> None:
        self._view, self._mesh, self._reconciler, self._scheduler = view, mesh, reconciler, scheduler
        self.caches = KVPool(view, precedence, lambda: reconciler.cache_room, clock)
        self._open: dict[tuple[bytes, int], _Stage] = {}

    @contextlib.contextmanager
    def opened(
        self, opening: OpenStage, channel: Channel, send: Callable[[StageAnswer], None]
    ) -> Iterator[None]:
        """Keeps the stage open for as long as the chatter's channel lasts."""
        model, layers = self._reconciler.models.get(opening.root), range(opening.first, opening.end)
        if not layers or (opening.run, opening.first) in self._open:
            raise ProtocolError("asked for a stage that cannot be")
        cache = None
        if not (model and model.packed and all(layer in model.loaded.whole for layer in layers)):
            send(_NO_LAYERS)
        else:
            key = CacheKey(channel.peer.key, opening.conversation, opening.root, layers, opening.background)
            if not (cache := self.caches.open(key, model.packed.shape, opening, channel.hang_up)):
                send(Refusal.of(RefusalCode.NO_CACHE_RAM, busy=True))
        if not cache:
            yield
            return
        stage = _Stage(opening, cache, send, channel.hang_up, StageQueue(opening.all_know_guesses))
        self._open[opening.run, opening.first] = stage
        try:
            user = opening.background, channel.peer.key, channel.hang_up
            reservation = Reservation(opening.root, layers, lambda: stage.cache.kv.capacity, *user)
            with self._reconciler.reservations.held(reservation):
                if opening.downstream:
                    threading.Thread(target=self._dial, args=(stage,), name="stage", daemon=True).start()
                send(_remembered(cache.kv.extent(), opening.settled))
                yield
        finally:
            del self._open[opening.run, opening.first]
            stage.is_open = False
            if onward := stage.onward:
                onward.hang_up()
            with stage.turn:
                stage.turn.wait_for(lambda: not stage.is_busy)
                self._close_onward(stage)
                self.caches.release(cache)
                stage.turn.notify_all()

    def _dial(self, stage: _Stage) -> None:
        """Dials only a known peer, so that no chatter can aim a donor at an address of its choice."""
        peer = self._view.peer(stage.opening.downstream or "")
        with contextlib.suppress(LinkError):
            channel = self._view.open_channel(peer) if peer else None
            with stage.turn:
                stage.onward = channel
                if not stage.is_open:
                    self._close_onward(stage)

    @staticmethod
    def _close_onward(stage: _Stage) -> None:
        if stage.onward:
            stage.onward.close()
            stage.onward = None

    def _stage(self, place: StageInput | Confirm | Rewind) -> _Stage:
        if not (stage := self._open.get((place.run, place.layer))):
            raise LinkError(LinkCode.STAGE_ENDED())
        return stage

    @staticmethod
    def _admit(stage: _Stage, microbatch: StageInput, sender: str) -> Arrival:
        opening, digest = stage.opening, b""
        if sender != stage.cache.key.chatter:
            digest = microbatch.digest()
            signed = statement(microbatch, digest, opening.all_know_guesses)
            if sender != opening.upstream or not is_signed(sender, signed, microbatch.signature):
                raise ProtocolError("passed a microbatch that is not its to pass")
        if len(microbatch.values) != microbatch.rows * stage.cache.shape.row_bytes(opening.first):
            raise ProtocolError("passed a microbatch that does not fit the model")
        return Arrival(microbatch, digest)

    def take(self, microbatch: StageInput, sender: str) -> None:
        """A microbatch may come twice, from the donor before and from the chatter. The first counts."""
        stage = self._stage(microbatch)
        arrival, queue = self._admit(stage, microbatch, sender), stage.queue

        def is_due() -> bool:
            return queue.is_due(arrival) and not stage.is_busy

        with stage.turn:
            stage.turn.wait_for(
                lambda: is_due() or microbatch.serial < queue.serial or not stage.is_open, _REORDER_S
            )
            if not is_due() or not stage.is_open:
                return
            values = self.run(stage.cache, microbatch)
            if isinstance(values, Refusal):
                stage.send(values)
                return
            queue.note_taken(microbatch)
            stage.turn.notify_all()
            stage.send(*self._pass_on(stage, [arrival], values, are_cancellable=False))

    def enqueue(self, inputs: StageInputs, sender: str) -> None:
        stage = self._stage(inputs.inputs[0])
        for microbatch in inputs.inputs:
            if self._stage(microbatch) is not stage or microbatch.marks or microbatch.rows > MAX_AHEAD:
                raise ProtocolError("passed guesses that the stage was not opened for")
        arrivals = [self._admit(stage, microbatch, sender) for microbatch in inputs.inputs]
        with stage.turn:
            for arrival in arrivals:
                stage.queue.put(arrival)
            if not stage.has_worker:
                stage.has_worker = True
                threading.Thread(target=self._work, args=(stage,), name="stage", daemon=True).start()
            stage.turn.notify_all()

    def settle(self, verdict: Confirm | Rewind, sender: str) -> None:
        stage = self._stage(verdict)
        if sender != stage.cache.key.chatter:
            raise ProtocolError("ruled on guesses that are not its own")
        with stage.turn:
            if isinstance(verdict, Rewind):
                stage.queue.rewind(verdict.serial, verdict.position)
            else:
                stage.queue.confirmed = verdict.length
            stage.turn.notify_all()

    def _work(self, stage: _Stage) -> None:
        lower_thread_priority()
        try:
            while batch := self._next_batch(stage):
                if not self._run_batch(stage, *batch):
                    return
        except Exception as error:  # the chatter must not be left waiting
            log.info("a stage ended: %s", error, exc_info=not isinstance(error, LinkError))
            stage.hang_up()
        finally:
            with stage.turn:
                stage.is_busy = False
                stage.turn.notify_all()

    @staticmethod
    def _next_batch(stage: _Stage) -> tuple[list[Arrival], int] | None:
        """With the positions that are real as it begins. None once the stage is closed."""
        with stage.turn:
            stage.is_busy = False
            stage.turn.notify_all()
            while stage.is_open:
                if arrivals := stage.queue.take():
                    stage.is_busy = True
                    return arrivals, stage.queue.confirmed
                stage.turn.wait()
        return None

    def _run_batch(self, stage: _Stage, arrivals: Sequence[Arrival], confirmed: int) -> bool:
        """False if it was refused."""
        parts, queue, started = [it.microbatch for it in arrivals], stage.queue, time.perf_counter()
        whole = msgspec.structs.replace(
            parts[0], rows=sum(part.rows for part in parts), values=b"".join(part.values for part in parts)
        )

        def is_wanted() -> bool:
            return stage.is_open and whole.serial >= queue.cancelled_before

        def is_guess() -> bool:
            return whole.position >= queue.confirmed

        values = self.run(
            stage.cache, whole, max(whole.position + whole.rows - confirmed, 0), is_guess, is_wanted
        )
        if not is_wanted():
            return True
        if isinstance(values, Refusal):
            stage.send(values)
            return False
        seconds = time.perf_counter() - started
        stage.send(StageOutputs(self._pass_on(stage, arrivals, values, are_cancellable=True), seconds))
        return True

    def run(
        self,
        cache: CacheEntry,
        microbatch: StageInput,
        guesses: int = 0,
        is_guess: Callable[[], bool] = lambda: False,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> bytes | Refusal:
        """`guesses` is as in `Step`. Once it is no longer wanted, the result means nothing."""
        shape, kv, end = cache.shape, cache.kv, microbatch.position + microbatch.rows
        if end > shape.context or resume_point(microbatch.position, [kv.extent()]) != microbatch.position:
            raise ProtocolError("passed a microbatch that does not fit the conversation")
        key, scheduler = cache.key, self._scheduler()
        loaded = self._with_layers(key)
        if not loaded:
            return _NO_LAYERS
        layers = [loaded.whole[n] for n in key.layers]
        weights = StageWeights(scheduler.kernels, layers, LocalExperts(scheduler.kernels, loaded.tables))
        place = Microbatch(microbatch.position, microbatch.rows, microbatch.marks, guesses)
        run = StageRun(weights, kv, place, microbatch.values)

        def goes_on() -> bool:
            """Background work may wait for long, and must not keep layers that the donor has given up."""
            return is_wanted() and not (key.is_background and not self._with_layers(key))

        others = (stage.cache.key for stage in list(self._open.values()))
        sharers = sum(
            (it.root, it.layers, it.is_background) == (key.root, key.layers, key.is_background)
            for it in others
        )
        try:
            if not self.caches.grow(cache, end):
                return Refusal.of(RefusalCode.NO_CACHE_RAM, busy=True)
            scheduler.run_stage(
                StageWork(run, key.root, shape, is_guess, goes_on, key.is_background, sharers), key.chatter
            )
        except MemoryError:
            return Refusal.of(RefusalCode.NO_CACHE_RAM)
        return run.values if run.is_through else _NO_LAYERS

    def _with_layers(self, key: CacheKey) -> LoadedWeights | None:
        loaded = model.loaded if (model := self._reconciler.models.get(key.root)) else None
        return loaded if loaded and all(layer in loaded.whole for layer in key.layers) else None

    def _pass_on(
        self, stage: _Stage, arrivals: Sequence[Arrival], values: bytes, are_cancellable: bool
    ) -> tuple[StageOutput, ...]:
        """Cuts a batch's values into its microbatches, forwards them, and returns the chatter's copies."""
        end, onward, start = stage.opening.end, [], 0
        for arrival in arrivals:
            stop = start + arrival.microbatch.rows * stage.cache.shape.row_bytes(end)
            onward.append(msgspec.structs.replace(arrival.microbatch, layer=end, values=values[start:stop]))
            start = stop
        is_forwarded = self._forward(stage, onward, are_cancellable)
        return tuple(
            StageOutput(part.serial, part.values, is_forwarded, arrival.digest, arrival.microbatch.signature)
            for part, arrival in zip(onward, arrivals, strict=True)
        )

    def _forward(self, stage: _Stage, parts: Sequence[StageInput], are_cancellable: bool) -> bool:
        if not stage.onward:
            return False
        for part in parts:
            signed = statement(part, part.digest(), stage.opening.all_know_guesses)
            part.signature = self._mesh.identity.signing_key.sign(signed).signature
        try:
            stage.onward.pump()  # which notices a channel that has been closed
            stage.onward.send(encode(StageInputs(tuple(parts)) if are_cancellable else parts[0]))
        except LinkError:
            self._close_onward(stage)
        return stage.onward is not None
