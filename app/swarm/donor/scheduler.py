"""Runs peers' work on a donor: in turn, and together where expert calls are for the same layer.

Real tokens go before guesses, and both before background work. They interrupt it within a layer.
"""

import contextlib
import ctypes
import enum
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from app.engine.bench import weight_rate
from app.engine.kernels import wire
from app.engine.kernels.buffers import NO_EXPERT, ExpertBatch, ExpertTable
from app.engine.kernels.operations import Kernels
from app.engine.stage import MAX_MICROBATCH
from app.engine.state import MAX_BATCH, Shape, Workspace
from app.errors import PotluckError, explain
from app.messages.donor import RefusalCode
from app.net.transport.errors import ProtocolError
from app.swarm.disk_experts.cache import ExpertCache
from app.swarm.donor.direct_answers import DirectAnswers
from app.swarm.donor.model_state import ModelState
from app.swarm.donor.usage import UsageLog
from app.swarm.models.weights import PackedModel, Supply, fetch_nothing
from app.swarm.peers.protocol import Answer, Data, Refusal, RunExperts

MAX_WAITING_ROWS = 8 * MAX_BATCH  # beyond this, waiting would take longer than asking elsewhere
# Background work ranks as real while it has had less than its share of the time since its grace ended, and
# from its deadline on, which is well before its chatter gives up.
BACKGROUND_SHARE, BACKGROUND_GRACE_S, BACKGROUND_DEADLINE_S = 1 / 8, 0.5, 45.0
_LINGER_S = 0.005  # background work leaves the gaps between a reply's expert calls alone
_SPARE_WORKSPACES = 3  # work that is interrupted keeps its own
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


class _Urgency(enum.IntEnum):
    REAL = 0
    GUESS = 1
    BACKGROUND = 2


@dataclass(eq=False)
class _Ticket:
    call: RunExperts | None  # none for a stage's microbatch
    is_guess: Callable[[], bool] | None = None  # a guess becomes real when the chatter confirms it
    is_background: bool = False
    arrived_at: float = field(default_factory=time.perf_counter)
    served_s: float = 0.0
    answer: Answer | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)  # held until it is answered, or is next

    def __post_init__(self) -> None:
        self.turn.acquire()


class Scheduler:
    """The thread that received a call computes it, so a lone chatter pays for no thread switch."""

    def __init__(self, threads: int, usage: UsageLog) -> None:
        self.cores, self._usage = threads, usage
        self._kernels = Kernels(threads, background=True)
        self.speed = weight_rate(self._kernels.threads, self._kernels.name)
        self._batch = ExpertBatch(1, 1, 1)
        self._shape: Shape | None = None  # that the batch was made for
        self._spare_work: list[Workspace] = []
        self._urgent_at = 0.0  # when other than background work last ran
        self._lock = threading.Lock()
        self._waiting: deque[_Ticket] = deque()
        self._busy = False
        self._is_wanted = ctypes.c_int32()  # tells C that somebody is waiting
        self.batches = 0

    def run(self, state: ModelState, call: RunExperts) -> Answer:
        model = state.packed
        if model is None or call.layer >= len(model.shape.routed):
            raise ProtocolError("asked for a layer that the model does not have")
        return self._at_once(state, model, call) or self._in_turn(state, model, call)

    @contextlib.contextmanager
    def turn(
        self, shape: Shape, is_guess: Callable[[], bool] | None = None, is_background: bool = False
    ) -> Iterator[tuple[Kernels, Workspace, Callable[[], None]]]:
        """Lends the kernels for one microbatch through a stage, which calls the function in each layer."""
        ticket = _Ticket(None, is_guess, is_background)
        started = noted_at = self._begin_turn(ticket, self._join(ticket))

        def give_way() -> None:
            nonlocal started, noted_at
            now = time.perf_counter()
            ticket.served_s, noted_at = ticket.served_s + now - noted_at, now
            if self._waiting and (is_guess or is_background):
                with self._lock:
                    if min(map(self._urgency, self._waiting)) >= self._urgency(ticket):
                        return
                    self._waiting.appendleft(ticket)
                self._end_turn(0, started, is_background)
                started = noted_at = self._begin_turn(ticket, True)

        work = None
        try:
            self._spare_work = [spare for spare in self._spare_work if spare.shape is shape]
            work = self._spare_work.pop() if self._spare_work else Workspace(shape, MAX_MICROBATCH)
            yield self._kernels, work, give_way
        finally:
            self._spare_work = [*self._spare_work, *([work] if work else [])][-_SPARE_WORKSPACES:]
            self._end_turn(1, started, is_background)

    def _urgency(self, ticket: _Ticket) -> _Urgency:
        if not ticket.is_background:
            return _Urgency.GUESS if ticket.is_guess and ticket.is_guess() else _Urgency.REAL
        sharers = 1 + sum(other.is_background and other is not ticket for other in self._waiting)
        patience_s = BACKGROUND_GRACE_S + ticket.served_s * sharers / BACKGROUND_SHARE
        is_due = time.perf_counter() - ticket.arrived_at > min(patience_s, BACKGROUND_DEADLINE_S)
        return _Urgency.REAL if is_due else _Urgency.BACKGROUND

    def _join(self, ticket: _Ticket) -> bool:
        """Whether it must wait."""
        with self._lock:
            must_wait, self._busy = self._busy, True
            self._waiting.append(ticket)
            self._is_wanted.value = True
        return must_wait

    def _begin_turn(self, ticket: _Ticket, must_wait: bool) -> float:
        while True:
            if must_wait:
                ticket.turn.acquire()
            with self._lock:
                self._waiting.remove(ticket)
                is_lowest = self._urgency(ticket) is _Urgency.BACKGROUND
            now = time.perf_counter()
            if not is_lowest or now - self._urgent_at > _LINGER_S:
                return now
            self._end_turn(0, now, is_background=True)
            time.sleep(_LINGER_S)
            must_wait = self._join(ticket)

    def _at_once(self, state: ModelState, model: PackedModel, call: RunExperts) -> Answer | None:
        """The usual case: nobody is waiting, and the experts are in RAM."""
        with self._lock:
            if self._busy or self._shape is not model.shape or not state.loaded.tables:
                return None
            self._busy = True
        totals, started = b"", time.perf_counter()
        try:
            parts = call.inputs, call.experts, call.gates
            totals = self._kernels.answer(state.loaded.tables[call.layer], self._batch, call.rows, parts)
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
            calls, busy_s = answers.run(self._kernels, self._batch, tables, self._is_wanted)
        finally:
            self._end_turn(calls, time.perf_counter() - busy_s)
        return answers.goes_on

    def _end_turn(self, calls: int, started: float, is_background: bool = False) -> None:
        now = time.perf_counter()
        self._usage.add(calls, 0, (now - started) * self._kernels.threads)
        with self._lock:
            self.batches += calls > 0
            self._busy = bool(self._waiting)
            self._urgent_at = self._urgent_at if is_background else now
            if self._waiting:
                first = min(self._waiting, key=self._urgency)
                self._waiting.remove(first)
                self._waiting.appendleft(first)
                self._waiting[0].turn.release()

    def _in_turn(self, state: ModelState, model: PackedModel, call: RunExperts) -> Answer:
        shape = model.shape
        sizes = wire.call_sizes(shape.width, shape.experts_per_row, call.rows)
        if (len(call.inputs), len(call.experts), len(call.gates)) != sizes:
            raise ProtocolError("sent a call that does not fit the model")
        chosen = set(memoryview(call.experts).cast("H")) - {NO_EXPERT}
        running, first = state.running, call.layer * shape.experts
        if not all(index < shape.experts and running[first + index] for index in chosen):
            return Refusal.of(RefusalCode.NO_EXPERT)

        ticket = _Ticket(call)
        with self._lock:
            if sum(other.call.rows for other in self._waiting if other.call) + call.rows > MAX_WAITING_ROWS:
                return Refusal.of(RefusalCode.BUSY, busy=True)
            must_wait, self._busy = self._busy, True
            self._waiting.append(ticket)
            self._is_wanted.value = True
        if must_wait:
            ticket.turn.acquire()
        return ticket.answer or self._take_turn(state.cache(), state.loaded.tables[call.layer], call)

    def _take_turn(self, cache: ExpertCache, table: ExpertTable, own: RunExperts) -> Answer:
        model = cache.model
        group, calls, rows, started = [], [], 0, time.perf_counter()
        with self._lock:
            for ticket in list(self._waiting):
                call = ticket.call
                if (
                    call
                    and (call.root, call.layer) == (own.root, own.layer)
                    and rows + call.rows <= MAX_BATCH
                ):
                    group.append(ticket)
                    calls.append(call)
                    rows += call.rows
                    self._waiting.remove(ticket)
        answers: list[Answer] = [Refusal.of(RefusalCode.EXPERT_FAILED)] * len(group)
        try:
            if self._shape is not model.shape:
                self._batch = ExpertBatch(MAX_BATCH, model.shape.width, model.shape.experts_per_row)
                self._shape = model.shape
            answers = list(
                map(Data, answer_calls(self._kernels, cache, table, self._batch, calls, fetch_nothing))
            )
        except (PotluckError, OSError, MemoryError) as error:
            log.warning("could not run an expert: %s", explain(error))
        finally:
            for ticket, answer in zip(group, answers, strict=True):
                ticket.answer = answer
                ticket.turn.release()
            self._end_turn(len(group), started)
        return answers[0]
