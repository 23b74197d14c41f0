"""Runs peers' work on a donor: in turn, and together where it is for the same layer.

Stages run a layer at a time, so whatever is more urgent interrupts them within one.
"""

import ctypes
import logging
import threading
import time
from collections.abc import Sequence

from app.engine.bench import weight_rate
from app.engine.kernels import wire
from app.engine.kernels.buffers import NO_EXPERT, ExpertBatch, ExpertTable
from app.engine.kernels.operations import Kernels
from app.engine.stage import StageBatch
from app.engine.state import MAX_BATCH, Shape
from app.errors import PotluckError, explain
from app.messages.donor import RefusalCode
from app.net.transport.errors import ProtocolError
from app.swarm.disk_experts.cache import ExpertCache
from app.swarm.donor.direct_answers import DirectAnswers
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.turn_order import StageWork, Ticket, Urgency, choose, take_out
from app.swarm.donor.usage import UsageLog
from app.swarm.models.weights import PackedModel, Supply, fetch_nothing
from app.swarm.peers.precedence import Precedence
from app.swarm.peers.protocol import Answer, Data, Refusal, RunExperts

MAX_WAITING_ROWS = 8 * MAX_BATCH  # beyond this, waiting would take longer than asking elsewhere
_LINGER_S = 0.01  # background work leaves the gaps between a reply's expert calls alone
_BUSY = Refusal.of(RefusalCode.BUSY, busy=True)
log = logging.getLogger(__name__)


def answer_calls(
    kernels: Kernels,
    cache: ExpertCache,
    table: ExpertTable,
    batch: ExpertBatch,
    calls: Sequence[RunExperts],
    supply: Supply,
) -> list[bytes]:
    """The totals of each call, all for one layer. Experts that the table lacks come from the disk."""
    if len(calls) == 1:
        (call,) = calls
        if answer := kernels.answer(table, batch, call.rows, (call.inputs, call.experts, call.gates)):
            return [answer]
    starts, rows = [], 0
    for call in calls:
        wire.import_call(batch, rows, call.rows, call.inputs, call.experts, call.gates)
        starts.append(rows)
        rows += call.rows
    cache.run(kernels, table, calls[0].layer, batch, rows, supply)
    return [wire.export_totals(batch, start, call.rows) for start, call in zip(starts, calls, strict=True)]


class Scheduler:
    """The thread that received a call computes it, so a lone chatter pays for no thread switch.

    Whichever thread has the turn also computes the work that joins its own or goes before it.
    """

    def __init__(self, threads: int, usage: UsageLog, precedence: Precedence) -> None:
        self.cores, self._usage, self._precedence = threads, usage, precedence
        self.kernels = Kernels(threads, background=True)
        self.speed = weight_rate(self.kernels.threads, self.kernels.name)
        self._batch = ExpertBatch(1, 1, 1)
        self._shape: Shape | None = None  # that the batch was made for
        self._stage_batch: StageBatch | None = None
        self._urgent_at = 0.0  # when other than background work last ran
        self._lock = threading.Lock()
        self._waiting: list[Ticket] = []  # oldest first; a stage stays until it is over
        self._busy = False
        self._is_wanted = ctypes.c_int32()  # tells C that somebody is waiting
        self.batches = 0

    def run(self, state: ModelState, call: RunExperts, chatter: str) -> Answer:
        model = state.packed
        if model is None or call.layer >= len(model.shape.routed):
            raise ProtocolError("asked for a layer that the model does not have")
        return self._at_once(state, model, call) or self._in_turn(state, model, call, chatter)

    def run_stage(self, work: StageWork, chatter: str) -> None:
        """Returns once its run is through, or is no longer wanted."""
        ticket = self._ticket(work, chatter)
        with self._lock:
            has_turn = self._join(ticket)
        while True:
            if not has_turn:
                self._await_turn(ticket, _LINGER_S if work.is_background else -1)
            if not ticket.is_over:
                self._run_stages(ticket)
            if ticket.error:
                raise ticket.error
            if ticket.is_over:
                return
            has_turn = False

    def _ticket(self, work: RunExperts | StageWork, chatter: str) -> Ticket:
        return Ticket(work, chatter=chatter, standing=self._precedence.standing(chatter))

    def _join(self, ticket: Ticket) -> bool:
        """Whether it has the turn."""
        was_busy, self._busy = self._busy, True
        self._waiting.append(ticket)
        ticket.has_turn = not was_busy
        if was_busy and ticket.kind is not Urgency.BACKGROUND:
            self._is_wanted.value = True
        return not was_busy

    def _await_turn(self, ticket: Ticket, look_every_s: float) -> None:
        """Nobody hands the turn to background work while that lingers, so it has to look for itself."""
        while not ticket.turn.acquire(timeout=look_every_s):
            with self._lock:
                chosen, urgency = self._next()
                if self._busy and urgency is not Urgency.BACKGROUND:
                    self._is_wanted.value = True
                elif chosen and not self._busy and not ticket.is_over:
                    self._busy = True
                    return

    def _next(self) -> tuple[list[Ticket], Urgency]:
        now = time.perf_counter()
        chosen, urgency = choose(self._waiting, now) if self._waiting else ([], Urgency.BACKGROUND)
        is_lingering = urgency is Urgency.BACKGROUND and now - self._urgent_at < _LINGER_S
        return [] if is_lingering else chosen, urgency

    def _run_stages(self, own: Ticket) -> None:
        """Until its own is over, or it is the turn of an expert call."""
        started, through = time.perf_counter(), 0
        try:
            while True:
                with self._lock:
                    for ticket in self._waiting[:]:
                        if isinstance(ticket.work, StageWork) and not ticket.work.is_wanted():
                            self._finish(ticket)
                    chosen = [] if own.is_over else self._next()[0]
                if not (works := [it.work for it in chosen if isinstance(it.work, StageWork)]):
                    return
                through += self._run_layer(chosen, works)
        finally:
            if self._stage_batch:
                self._stage_batch.put_aside()
            self._end_turn(through, started, is_urgent=False)

    def _run_layer(self, tickets: Sequence[Ticket], works: Sequence[StageWork]) -> int:
        """Returns how many are through."""
        first, started, error = works[0], time.perf_counter(), None
        try:
            if not (batch := self._stage_batch) or batch.shape is not first.shape:
                if batch:
                    batch.put_aside()
                batch = self._stage_batch = StageBatch(first.shape)
            batch.run_layer([work.run for work in works])
        except Exception as raised:
            error = raised
        now = time.perf_counter()
        with self._lock:
            self._urgent_at = self._urgent_at if first.is_background else now
            for ticket in tickets:
                ticket.served_s, ticket.error = ticket.served_s + now - started, error
                if error or first.run.is_through:
                    self._finish(ticket)
        return len(tickets) * first.run.is_through

    def _finish(self, ticket: Ticket) -> None:
        take_out(self._waiting, ticket)
        ticket.is_over = True
        ticket.turn.release()

    def _at_once(self, state: ModelState, model: PackedModel, call: RunExperts) -> Answer | None:
        """The usual case: nobody is waiting, and the experts are in RAM."""
        with self._lock:
            if self._busy or self._shape is not model.shape or not state.loaded.tables:
                return None
            self._busy = True
        totals, started = b"", time.perf_counter()
        try:
            parts = call.inputs, call.experts, call.gates
            totals = self.kernels.answer(state.loaded.tables[call.layer], self._batch, call.rows, parts)
        except ValueError:
            raise ProtocolError("sent a call that does not fit the model") from None
        finally:
            self._end_turn(bool(totals), started)
        return Data(totals) if totals else None

    def answer_directly(self, state: ModelState, answers: DirectAnswers) -> bool:
        """Keeps the turn between one chatter's calls, until they pause or anybody else comes.

        Returns whether it is to be called again at once.
        """
        model, tables = state.packed, state.loaded.tables
        with self._lock:
            if self._busy or not model or self._shape is not model.shape or not tables:
                return False
            self._busy, self._is_wanted.value = True, False
        calls, busy_s = 0, 0.0
        try:
            calls, busy_s = answers.run(self.kernels, self._batch, tables, self._is_wanted)
        finally:
            self._end_turn(calls, time.perf_counter() - busy_s)
        return answers.goes_on

    def _end_turn(self, calls: int, started: float, is_urgent: bool = True) -> None:
        now = time.perf_counter()
        self._usage.add(calls, 0, (now - started) * self.kernels.threads)
        with self._lock:
            self.batches += calls > 0
            self._urgent_at = now if is_urgent else self._urgent_at
            chosen = self._next()[0] if self._waiting else []
            self._busy = bool(chosen)
            if chosen:
                chosen[0].has_turn = True
                chosen[0].turn.release()

    def _in_turn(self, state: ModelState, model: PackedModel, call: RunExperts, chatter: str) -> Answer:
        shape = model.shape
        sizes = wire.call_sizes(shape.width, shape.experts_per_row, call.rows)
        if (len(call.inputs), len(call.experts), len(call.gates)) != sizes:
            raise ProtocolError("sent a call that does not fit the model")
        chosen = set(memoryview(call.experts).cast("H")) - {NO_EXPERT}
        running, first = state.running, call.layer * shape.experts
        if not all(index < shape.experts and running[first + index] for index in chosen):
            return Refusal.of(RefusalCode.NO_EXPERT)

        ticket = self._ticket(call, chatter)
        with self._lock:
            if not self._make_room(call.rows, chatter):
                return _BUSY
            has_turn = self._join(ticket)
        if not has_turn:
            ticket.turn.acquire()
        return ticket.answer or self._take_turn(state.cache(), state.loaded.tables[call.layer], ticket, call)

    def _make_room(self, rows: int, chatter: str) -> bool:
        """In the queue. The calls that give way are told that the donor is busy."""
        calls = self._calls()
        if (excess := sum(call.rows for call in calls.values()) + rows - MAX_WAITING_ROWS) <= 0:
            return True
        holders = {ticket: ticket.chatter for ticket in calls if not ticket.has_turn}
        giving_way = self._precedence.giving_way(
            chatter, holders, lambda gone: sum(calls[ticket].rows for ticket in gone) >= excess
        )
        for ticket in giving_way or ():
            ticket.answer = _BUSY
            self._finish(ticket)
        return giving_way is not None

    def _calls(self) -> dict[Ticket, RunExperts]:
        return {ticket: ticket.work for ticket in self._waiting if isinstance(ticket.work, RunExperts)}

    def _take_turn(self, cache: ExpertCache, table: ExpertTable, first: Ticket, own: RunExperts) -> Answer:
        model = cache.model
        group, calls, rows, started = [], [], 0, time.perf_counter()
        with self._lock:
            for ticket, call in ({first: own} | self._calls()).items():
                if (call.root, call.layer) == (own.root, own.layer) and rows + call.rows <= MAX_BATCH:
                    group.append(ticket)
                    calls.append(call)
                    rows += call.rows
                    take_out(self._waiting, ticket)
        answers: list[Answer] = [Refusal.of(RefusalCode.EXPERT_FAILED)] * len(group)
        try:
            if self._shape is not model.shape:
                self._batch = ExpertBatch(MAX_BATCH, model.shape.width, model.shape.experts_per_row)
                self._shape = model.shape
            answers = list(
                map(Data, answer_calls(self.kernels, cache, table, self._batch, calls, fetch_nothing))
            )
        except (PotluckError, OSError, MemoryError) as error:
            log.warning("could not run an expert: %s", explain(error))
        finally:
            for ticket, answer in zip(group, answers, strict=True):
                ticket.answer = answer
                ticket.turn.release()
            self._end_turn(len(group), started)
        return answers[0]
