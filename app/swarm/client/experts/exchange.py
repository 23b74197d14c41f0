"""One layer's experts, computed by donors and by this PC together, with failover, hedging and checks.

Usually a layer is one call of the C library (native.py). This file goes on from where that stopped when
a donor is late or fails, or a call is to be checked.

What one donor is asked for is a task. Any set of other machines that covers a task's experts gives
the same totals, so one attempt at a task can replace another, race it or check it.
"""

import contextlib
import math
import time
from dataclasses import dataclass, field

from app.engine.kernels import wire
from app.engine.kernels.buffers import ExpertBatch
from app.engine.kernels.exchange import Outcome
from app.jobs import Job
from app.swarm.client.connection import blame
from app.swarm.client.experts.hedging import HedgePolicy
from app.swarm.client.experts.local_host import LocalHost
from app.swarm.client.experts.native import NativeExchange
from app.swarm.client.experts.remote_hosts import Call, RemoteHost, RemoteHosts
from app.swarm.client.experts.verify import Attempt, confirm
from app.swarm.client.verify_policy import VerifyPolicy
from app.swarm.models.fetch import UnavailableError
from app.swarm.peers.protocol import RunExperts, read_request
from app.swarm.peers.search import PeerSearch
from app.swarm.peers.view import PeerView
from app.swarm.plan.dispatch import ExpertHost, assign

_OVERDUE_S = 0.5  # a call this late, and far later than expected, goes elsewhere even with hedging off
_FIRST_POLL_S, _POLL_EVERY_S = 0.001, 0.05
_REPAIR_S = 3.0  # for a donor to come back, or for another to announce that it is taking over
_MAX_WAIT_S = 60.0
_MAX_LATE_TASKS = 64


@dataclass(eq=False, slots=True)
class Task:
    layer: int
    needs: dict[int, int]  # how many rows chose each expert
    attempts: list[Attempt] = field(default_factory=list)
    wanted: int = 1  # how many attempts must agree
    # A task is stranded while some of its experts have no usable holder.
    first_stranded: float = 0.0
    stranded_since: float = 0.0  # without a break
    last_stranded: float = 0.0

    def donor_keys(self) -> list[str]:
        return [c.host.peer.key for calls in self.attempts for c in calls if isinstance(c.host, RemoteHost)]


def _is_complete(attempt: Attempt) -> bool:
    return None not in [call.answer for call in attempt]


def _overdue_s(call: Call) -> float:
    return _OVERDUE_S + 5 * call.expected_s


class ExpertExchange:
    """The engine's `Experts` for one reply: it calls `run` once in each layer that has routed experts."""

    def __init__(
        self,
        view: PeerView,
        search: PeerSearch,
        local: LocalHost,
        remote: RemoteHosts,
        verification: VerifyPolicy,
        hedging: HedgePolicy,
        job: Job,
    ) -> None:
        self._view, self._search, self._local, self._remote, self._job = view, search, local, remote, job
        self._model, self._shape = local.model, local.model.shape
        self._verification, self._hedging = verification, hedging
        self._late: list[Task] = []  # settled, with a slower attempt still to be compared
        self._native = NativeExchange(local.kernels, self._model.root, self._shape)
        self._was_stranded = False
        self._is_steady = False  # the hosts that C knows are still the usable ones, and none owes anything

    def run(self, layer: int, batch: ExpertBatch, rows: int) -> None:
        if not self._is_steady or self._remote.changes.pending or batch is not self._native.batch:
            self._prepare(batch)
        if not 0 < rows <= batch.capacity:
            raise ValueError("the rows do not fit the batch")
        if outcome := self._native.run(self._local.tables[layer].address, layer, rows):
            self._is_steady, self._rows = False, rows
            self._wait_for(self._take_over(layer, Outcome(outcome)))

    def _prepare(self, batch: ExpertBatch) -> None:
        if self._late:
            self._compare_late(0)
        donors = self._remote.usable()
        for donor in self._remote.all.values():
            donor.is_lagging = bool(donor.calls)
            donor.struct.unchecked_calls = self._verification.calls_before_check(donor.peer.key)
        self._batch = batch
        self._native.use_batch(batch)
        self._native.use_hosts([self._local, *donors], *self._hedging.least_delay())
        self._is_steady = not self._late and self._remote.is_steady()

    def _take_over(self, layer: int, outcome: Outcome) -> list[Task]:
        """Returns what the totals still lack, once this PC's own part is in them."""
        if outcome is Outcome.OUT_OF_MEMORY:
            raise MemoryError
        self._hedging.note_calls(self._native.take_times())
        if outcome is Outcome.UNCOVERED:
            self._batch.totals.values[: self._rows] = 0
            return [Task(layer, self._native.needs(), wanted=1 + self._verification.is_call_due(""))]
        shares, tasks = self._native.shares(), []
        for host, share in shares.items():
            if isinstance(host, RemoteHost) and host.struct.is_awaited:
                host.adopt(call := self._call(host, layer, share))
                tasks.append(Task(layer, share, [[call]], wanted=1 + (host.struct.unchecked_calls < 0)))
        own = None
        if outcome is Outcome.OWN_PART_DUE:
            for task in tasks:
                if task.wanted > 1:
                    self._advance(task)
            self._run_own_part(layer, own := shares.get(self._local))
        self._remote.collect(0, after_own_work=bool(own), read_before=True)
        return [task for task in tasks if not self._settle(task)]

    def _run_own_part(self, layer: int, share: dict[int, int] | None) -> None:
        batch, rows = self._batch, self._rows
        if not share:
            batch.totals.values[:rows] = 0
            return
        choices, chosen = sum(share.values()), batch.routing.experts[:rows].copy()
        self._native.flush_calls(self._local.expected_s(rows, choices) / 2)
        started = time.perf_counter()
        batch.routing.experts[:rows] = self._native.choices_among(rows, share)
        self._local.run(layer, batch, rows)
        batch.routing.experts[:rows] = chosen
        self._local.learn(rows, choices, time.perf_counter() - started)

    def _wait_for(self, tasks: list[Task]) -> None:
        """Only a poll that brings no answer leads to hedging or failover."""
        wait_s = 0.0
        while tasks:
            self._remote.collect(wait_s)
            waiting = [task for task in tasks if not self._settle(task)]
            is_moving = len(waiting) < len(tasks)
            wait_s = _FIRST_POLL_S if is_moving else min(_POLL_EVERY_S, *map(self._advance, tasks))
            tasks = waiting
            self._job.check()
        if self._was_stranded:
            self._was_stranded = False
            self._remote.pause.note_progress()

    def finish(self) -> None:
        """Late answers are still compared, if they come soon."""
        deadline = time.perf_counter() + _OVERDUE_S
        while self._late and time.perf_counter() < deadline and not self._job.cancelled:
            if all(host.is_given_up for host in self._remote.all.values() if host.calls):
                break
            self._compare_late(_POLL_EVERY_S)
        self._compare_late(0)

    def _hosts(self) -> list[ExpertHost]:
        return [self._local, *self._remote.usable()]

    def _assign(
        self, layer: int, needs: dict[int, int], hosts: list[ExpertHost]
    ) -> dict[ExpertHost, dict[int, int]] | None:
        return assign(needs, layer * self._shape.experts, self._rows, hosts)

    def _numbers(self, task: Task) -> list[int]:
        """Of its experts, counted through all layers."""
        return [task.layer * self._shape.experts + index for index in task.needs]

    def _call(self, host: ExpertHost, layer: int, share: dict[int, int]) -> Call:
        message, rows = self._native.encode_call(layer, self._rows, share)
        request, choices = read_request(message), sum(share.values())
        assert isinstance(request, RunExperts)
        return Call(host, request, rows, choices, host.expected_s(len(rows), choices))

    def _ask(self, host: ExpertHost, layer: int, share: dict[int, int]) -> Call:
        call = self._call(host, layer, share)
        if isinstance(host, RemoteHost):
            self._remote.send(host, call)
        else:
            call.answer = self._local.answer(call.request)
        return call

    def _attempt(self, task: Task, can_wait: bool) -> bool:
        """Asks machines that are not yet on the task. A lagging one is asked only if the caller can wait."""
        involved = {call.host for attempt in task.attempts for call in attempt} - {self._local}
        hosts = [host for host in self._hosts() if host not in involved and (can_wait or not host.is_lagging)]
        shares = self._assign(task.layer, task.needs, hosts)
        if shares:
            task.attempts.append([self._ask(host, task.layer, share) for host, share in shares.items()])
        return shares is not None

    def _advance(self, task: Task) -> float:
        """Starts what the task needs next: a failover, a check or a hedge. Returns how long it can wait."""
        task.attempts = [attempt for attempt in task.attempts if not any(call.failed for call in attempt)]
        if not task.attempts and not self._attempt(task, can_wait=True):
            return self._handle_stranded(task)
        if len(task.attempts) < task.wanted and task.donor_keys() and not self._start_check(task):
            task.wanted = 1
        pending = [call for attempt in task.attempts for call in attempt if call.answer is None]
        if not pending:
            return 0
        newest = pending[-1]
        waited = time.perf_counter() - newest.sent_at
        if (left_s := min(self._hedging.delay_s(newest.expected_s), _overdue_s(newest)) - waited) > 0:
            return left_s
        has_answer, is_overdue = any(map(_is_complete, task.attempts)), waited >= _overdue_s(newest)
        if has_answer and not self._verification.is_total:
            task.wanted = 1  # a slow check is compared when it comes
            return 0
        if self._attempt(task, can_wait=is_overdue):
            if not is_overdue:
                self._hedging.note_hedge()
            elif isinstance(newest.host, RemoteHost):
                self._remote.give_up(newest.host)
            return 0
        if is_overdue and (self._load_from_disk(task) or (has_answer and self._recompute(task))):
            return 0
        return math.inf

    def _load_from_disk(self, task: Task) -> bool:
        numbers = self._numbers(task)
        absent = [number for number in numbers if number not in self._local.held]
        return bool(absent) and self._local.has_on_disk(numbers) and self._local.take_over(absent, self._job)

    def _start_check(self, task: Task) -> bool:
        """Has a second machine repeat the task. False if none can now."""
        policy, on_disk = self._verification, self._local.has_on_disk(self._numbers(task))
        if not (on_disk and policy.prefers_local()) and self._attempt(task, can_wait=False):
            return True
        others = [host for key, host in self._remote.all.items() if key not in task.donor_keys()]
        has_replica = self._assign(task.layer, task.needs, [self._local, *others]) is not None
        # When every call is to be checked, a replica that is away for a moment is no excuse.
        must_check = has_replica and policy.is_total
        if (on_disk or must_check) and self._recompute(task):
            return True
        if must_check and self._attempt(task, can_wait=True):
            return True
        if policy.is_total or not has_replica:
            policy.note_impossible(task.donor_keys())
        return False

    def _recompute(self, task: Task) -> bool:
        if self._local.can_obtain(self._numbers(task)):
            with contextlib.suppress(UnavailableError):
                task.attempts.append([self._ask(self._local, task.layer, task.needs)])
                return True
        return False

    def _handle_stranded(self, task: Task) -> float:
        """Loads the experts that nobody usable holds, or waits for a donor, or ends the reply."""
        now, self._was_stranded = time.perf_counter(), True
        if now - task.last_stranded > _REPAIR_S:
            task.stranded_since = now
        task.first_stranded, task.last_stranded = task.first_stranded or now, now
        covered = set[int]().union(*(host.held for host in self._hosts()))
        lost = [number for number in self._numbers(task) if number not in covered]
        holders = [host for host in self._remote.all.values() if host.held.intersection(lost)]
        is_expected = any(not host.is_given_up and (host.is_busy or not host.trouble) for host in holders)
        stranded_s = now - task.stranded_since
        if (not is_expected or stranded_s > _OVERDUE_S) and self._local.take_over(lost, self._job):
            return 0
        repair_s = _REPAIR_S + self._search.reconnect_s
        is_hopeful = is_expected or stranded_s < repair_s or self._local.are_promised(lost)
        if self._remote.pause.goes_on():
            task.first_stranded = now
            return 0.01
        if is_hopeful and now - task.first_stranded < _MAX_WAIT_S:
            return 0.01
        causes = [blame(h.peer, h.trouble) for h in holders or self._remote.all.values() if h.trouble]
        raise self._local.missing_error(covered, causes[:2])

    def _settle(self, task: Task) -> bool:
        """Adds the task to the layer's totals, if enough attempts at it have been answered."""
        complete = [attempt for attempt in task.attempts if _is_complete(attempt)]
        if not complete or (len(complete) < task.wanted and task.donor_keys()):
            return False
        self._compare(task, complete)
        now = time.perf_counter()
        for call in complete[0]:
            assert call.answer is not None
            wire.merge_totals(self._batch.totals, call.rows, call.answer)
            if call.sent_at:
                self._hedging.note_calls([(now - call.sent_at, call.expected_s)])
        if len(complete) < len(task.attempts):
            task.attempts = [complete[0], *(attempt for attempt in task.attempts if attempt not in complete)]
            self._late = [*self._late[-_MAX_LATE_TASKS:], task]
        return True

    def _compare_late(self, wait_s: float) -> None:
        self._remote.collect(wait_s)
        for task in self._late:
            winner, *others = task.attempts
            self._compare(task, [winner, *filter(_is_complete, others)])
            others = [a for a in others if not _is_complete(a) and not any(call.failed for call in a)]
            task.attempts = [winner, *others]
        self._late = [task for task in self._late if len(task.attempts) > 1]
        now = time.perf_counter()
        for host in self._remote.all.values():
            if host.calls and host.connection and host.connection.quiet_s(now) > _overdue_s(host.calls[0]):
                self._remote.give_up(host)

    def _compare(self, task: Task, attempts: list[Attempt]) -> None:
        if len(attempts) > 1:
            confirm(attempts, self._local, self._view)
            calls, shape = [call for attempt in attempts for call in attempt], self._shape
            token = shape.experts_per_row * len(shape.routed)
            self._verification.note_agreement(
                {it.host.peer.key: it.choices / token for it in calls if isinstance(it.host, RemoteHost)}
            )
