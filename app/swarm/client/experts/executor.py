"""A layer's experts, computed by donors and by this machine together.

What one donor is asked for is a part. Any set of other machines that covers a part's experts gives
the same totals, so an attempt at a part can replace another, race it or check it.
"""

import contextlib
import math
import time
from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from app.engine.kernels import wire
from app.engine.kernels.buffers import NO_EXPERT, ExpertBatch
from app.jobs import Job
from app.schema.results import Reply
from app.swarm.client.disputes import Attempt, confirm
from app.swarm.client.experts.connections import BUSY, Call, Lane, Lanes
from app.swarm.client.experts.dispatch import ExpertHost, assign
from app.swarm.client.experts.local import LocalHost
from app.swarm.client.verify_policy import HedgePolicy, VerifyPolicy
from app.swarm.models.fetch import UnavailableError
from app.swarm.peers.network import Network
from app.swarm.peers.protocol import RunExperts

_OVERDUE_S = 0.5  # a call this late, and far later than expected, goes elsewhere even with hedging off
_FIRST_LOOK_S, _LOOK_EVERY_S = 0.001, 0.05
_REPAIR_S = 3.0  # for a donor to come back, or for another to announce that it is taking over
_MAX_WAIT_S = 60.0
_MAX_LATE = 64


@dataclass(eq=False, slots=True)
class ExpertTask:
    layer: int
    needs: dict[int, int]  # how many rows chose each expert
    attempts: list[Attempt] = field(default_factory=list)
    wanted: int = 1  # how many attempts must agree
    first_stranded: float = 0.0  # when nobody could be asked for the first time
    stranded_since: float = 0.0
    last_stranded: float = 0.0

    @property
    def first_asked(self) -> ExpertHost | None:
        return self.attempts[0][0].source if self.attempts else None


def _is_complete(attempt: Attempt) -> bool:
    return None not in [call.answer for call in attempt]


class ExpertExecutor:
    """For one reply."""

    def __init__(
        self, network: Network, here: LocalHost, checking: VerifyPolicy, hedging: HedgePolicy, job: Job
    ) -> None:
        self._network, self._here, self._job = network, here, job
        self._model, self._shape = here.model, here.model.shape
        self.checking, self.hedging = checking, hedging
        self.lanes = Lanes(network.view, here.model, here, job)
        self._late: list[ExpertTask] = []

    def connect(self) -> None:
        """Gives every donor a moment to answer, so that the first layer can already use them all."""
        deadline = time.perf_counter() + _OVERDUE_S
        while time.perf_counter() < deadline:
            self.lanes.usable()
            if not any(lane.opening for lane in self.lanes.all.values()):
                break
            self._job.sleep(0.002)

    def finish(self) -> None:
        """Late answers are still compared, if they come soon."""
        deadline = time.perf_counter() + _OVERDUE_S
        while self._late and time.perf_counter() < deadline and not self._job.cancelled:
            if all(lane.given_up for lane in self.lanes.all.values() if lane.calls):
                break
            self._collect_late(_LOOK_EVERY_S)
        self._collect_late(0)

    def describe(self, reply: Reply) -> None:
        reply.split, reply.failovers = "experts", self.lanes.failovers
        reply.peers_used = sum(lane.answered > 0 for lane in self.lanes.all.values())
        reply.hedges = self.hedging.made
        self.checking.describe(reply)

    def run(self, layer: int, batch: ExpertBatch, rows: int) -> None:
        if self._late:
            self._collect_late(0)
        self._batch, self._rows = batch, rows
        self._chosen: list[int] = batch.routing.experts[:rows].ravel().tolist()
        self._inputs: bytes | None = None
        needs = Counter(self._chosen) if rows > 1 else dict.fromkeys(self._chosen, 1)
        for lane in self.lanes.all.values():
            lane.behind = bool(lane.calls)
        plan = self._assign(layer, needs, self._sources())
        parts = [ExpertTask(layer, needs)] if plan is None else []
        own = plan.pop(self._here, None) if plan else None
        for source, share in (plan or {}).items():
            parts.append(ExpertTask(layer, share, [[self._ask(source, layer, share)]]))
        for part in parts:
            asked = part.first_asked
            if self.checking.is_due(asked.peer.key if isinstance(asked, Lane) else ""):
                part.wanted = 2
                self._advance(part)

        if own:
            if rows > 1:
                self.lanes.flush(self._here.expected_s(rows, sum(own.values())) / 2)
            started = time.perf_counter()
            batch.routing.experts[:rows].flat[:] = self._only(own)
            self._here.run(layer, batch, rows)
            self._here.learn(rows, sum(own.values()), time.perf_counter() - started)
            if parts:
                self.lanes.pump(0, after_own_work=True)
                parts = [part for part in parts if not self._settle(part)]
        else:
            batch.totals.values[:rows] = 0
        # Nothing needs advancing unless a look at the lanes brings no answer.
        wait_s = _FIRST_LOOK_S
        while parts:
            self.lanes.pump(wait_s)
            waiting = [part for part in parts if not self._settle(part)]
            wait_s = (
                _FIRST_LOOK_S if len(waiting) < len(parts) else min(_LOOK_EVERY_S, *map(self._advance, parts))
            )
            parts = waiting
            self._job.check()

    def _sources(self) -> list[ExpertHost]:
        return [self._here, *self.lanes.usable()]

    def _assign(
        self, layer: int, needs: dict[int, int], sources: list[ExpertHost]
    ) -> dict[ExpertHost, dict[int, int]] | None:
        return assign(needs, layer * self._shape.experts, self._rows, sources)

    def _only(self, share: dict[int, int]) -> list[int]:
        return [index if index in share else NO_EXPERT for index in self._chosen]

    def _ask(self, source: ExpertHost, layer: int, share: dict[int, int]) -> Call:
        batch, rows = self._batch, [0]
        experts, gates = array("H", self._only(share)).tobytes(), batch.routing.gates[: self._rows]
        if self._rows == 1:
            inputs = self._inputs = self._inputs or wire.export_inputs(batch, rows)
        else:
            table = np.frombuffer(experts, np.uint16).reshape(gates.shape)
            rows = np.flatnonzero((table != NO_EXPERT).any(axis=1)).tolist()
            inputs, experts, gates = wire.export_inputs(batch, rows), table[rows].tobytes(), gates[rows]
        request = RunExperts(self._model.root, layer, len(rows), inputs, experts, gates.tobytes())
        choices = sum(share.values())
        call = Call(source, request, rows, choices, source.expected_s(len(rows), choices))
        if isinstance(source, Lane):
            self.lanes.send(source, call)
        else:
            call.answer = self._here.answer(request)
        return call

    def _attempt(self, part: ExpertTask, patient: bool) -> bool:
        """Asks machines that are not yet on the part. Only the patient ask one that is behind."""
        involved = {call.source for attempt in part.attempts for call in attempt} - {self._here}
        sources = [s for s in self._sources() if s not in involved and (patient or not s.behind)]
        plan = self._assign(part.layer, part.needs, sources)
        if plan:
            part.attempts.append([self._ask(source, part.layer, share) for source, share in plan.items()])
        return plan is not None

    def _advance(self, part: ExpertTask) -> float:
        """Starts what the part needs next. Returns how long it can be left alone."""
        part.attempts = [attempt for attempt in part.attempts if not any(call.failed for call in attempt)]
        if not part.attempts and not self._attempt(part, patient=True):
            return self._rescue(part)
        if len(part.attempts) < part.wanted and self._keys(part) and not self._check(part):
            part.wanted = 1
        pending = [call for attempt in part.attempts for call in attempt if call.answer is None]
        if not pending:
            return 0
        newest = pending[-1]
        waited = time.perf_counter() - newest.sent_at
        hedge_s, overdue_s = self.hedging.delay_s(newest.expected_s), _OVERDUE_S + 5 * newest.expected_s
        if waited < min(hedge_s, overdue_s):
            return min(hedge_s, overdue_s) - waited
        if not self.checking.is_total and any(map(_is_complete, part.attempts)):
            part.wanted = 1  # a slow check is compared when it comes
            return 0
        if self._attempt(part, patient=waited >= overdue_s):
            if waited < overdue_s:
                self.hedging.note_hedge()
            elif isinstance(newest.source, Lane):
                self.lanes.give_up(newest.source)
            return 0
        if waited >= overdue_s and self._here.has_on_disk(part.layer, part.needs) and self._takes_over(part):
            return 0
        if waited >= overdue_s and any(map(_is_complete, part.attempts)) and self._recompute(part):
            return 0
        return math.inf

    def _takes_over(self, part: ExpertTask) -> bool:
        numbers = [part.layer * self._shape.experts + index for index in part.needs]
        absent = [number for number in numbers if number not in self._here.held]
        return bool(absent) and self._here.take_on(absent, self._job)

    def _check(self, part: ExpertTask) -> bool:
        """Strangers may collude, so what is on this PC's disk is now and then recomputed here."""
        on_disk = self._here.has_on_disk(part.layer, part.needs)
        if not (on_disk and self.checking.prefers_here()) and self._attempt(part, patient=False):
            return True
        others = [lane for key, lane in self.lanes.all.items() if key not in self._keys(part)]
        has_replica = self._assign(part.layer, part.needs, [self._here, *others]) is not None
        # When every call is to be checked, a replica that is away for a moment is no excuse.
        if (on_disk or (has_replica and self.checking.is_total)) and self._recompute(part):
            return True
        if self.checking.is_total and has_replica and self._attempt(part, patient=True):
            return True
        if self.checking.is_total and not self.checking.impossible:
            self._job.notify("No second PC can repeat some of this reply, so it is unchecked.")
        self.checking.impossible += self.checking.is_total or not has_replica
        return False

    def _recompute(self, part: ExpertTask) -> bool:
        first = part.layer * self._shape.experts
        if self._here.can_obtain([first + index for index in part.needs]):
            with contextlib.suppress(UnavailableError):
                part.attempts.append([self._ask(self._here, part.layer, part.needs)])
                return True
        return False

    def _rescue(self, part: ExpertTask) -> float:
        """Nobody who can be asked holds some of the part's experts."""
        now = time.perf_counter()
        if now - part.last_stranded > _REPAIR_S:
            part.stranded_since = now
        part.first_stranded, part.last_stranded = part.first_stranded or now, now
        first, sources = part.layer * self._shape.experts, self._sources()
        lost = [first + i for i in part.needs if not any(first + i in source.held for source in sources)]
        holders = [lane for lane in self.lanes.all.values() if lane.held.intersection(lost)]
        expected = any(not lane.given_up and lane.trouble in ("", BUSY) for lane in holders)
        if (not expected or now - part.stranded_since > _OVERDUE_S) and self._here.take_on(lost, self._job):
            return 0
        repair_s = _REPAIR_S + self._network.search.reconnect_s
        hopeful = expected or now - part.stranded_since < repair_s or self._here.are_promised(lost)
        if hopeful and now - part.first_stranded < _MAX_WAIT_S:
            return 0.01
        troubles = [
            f"{lane.peer} {lane.trouble}" for lane in holders or self.lanes.all.values() if lane.trouble
        ]
        raise self._here.missing_error({n for source in sources for n in source.held}, troubles[:2])

    def _settle(self, part: ExpertTask) -> bool:
        """Adds the part to the totals, if enough attempts at it have been answered."""
        complete = [attempt for attempt in part.attempts if _is_complete(attempt)]
        if not complete or (len(complete) < part.wanted and self._keys(part)):
            return False
        self._compare(part, complete)
        now = time.perf_counter()
        for call in complete[0]:
            assert call.answer is not None
            wire.merge_totals(self._batch.totals, call.rows, call.answer)
            if call.sent_at:
                self.hedging.note_call(now - call.sent_at, call.expected_s)
        if len(complete) < len(part.attempts):
            part.attempts = [complete[0], *(attempt for attempt in part.attempts if attempt not in complete)]
            self._late = [*self._late[-_MAX_LATE:], part]
        return True

    def _collect_late(self, wait_s: float) -> None:
        self.lanes.pump(wait_s)
        for part in self._late:
            winner, *others = part.attempts
            self._compare(part, [winner, *filter(_is_complete, others)])
            others = [a for a in others if not _is_complete(a) and not any(call.failed for call in a)]
            part.attempts = [winner, *others]
        self._late = [part for part in self._late if len(part.attempts) > 1]
        for lane in self.lanes.all.values():
            if lane.calls and time.perf_counter() - lane.moved_at > _OVERDUE_S + 5 * lane.calls[0].expected_s:
                self.lanes.give_up(lane)

    @staticmethod
    def _keys(part: ExpertTask) -> list[str]:
        return [c.source.peer.key for attempt in part.attempts for c in attempt if isinstance(c.source, Lane)]

    def _compare(self, part: ExpertTask, attempts: list[Attempt]) -> None:
        if len(attempts) > 1:
            confirm(attempts, self._here, self._network.view)
            self.checking.note_agreement(self._keys(part))
