"""Gathers the steps of replies that run together, and chooses which of them make the next pass."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from app.engine.batch import Batch
from app.engine.kernels.buffers import Activations
from app.engine.model import EmbedAndHead, Model
from app.engine.session import Passes
from app.engine.stage import StageBatch, StageRun, next_pass
from app.engine.state import MAX_BATCH, MAX_GUESSES, Shape, Step
from app.errors import CancelledError
from app.swarm.client.turns import Turns

# Results that a donor computed together arrive one by one. The head waits for them for this part of its time.
_HEAD_PATIENCE = 0.25


@dataclass(eq=False)
class _Pending:
    step: Step
    alone: Callable[[], None]
    wanted: int = 0  # rows, after the layers
    logits: Activations | None = None  # if it is for the head
    since: float = field(default_factory=time.perf_counter)

    @property
    def is_short(self) -> bool:
        return self.step.rows <= MAX_GUESSES + 1


class Member(Passes):
    """One reply's way to the model."""

    def __init__(self, batcher: "Batcher", served_s: float) -> None:
        self._batcher, self.served_s = batcher, served_s
        self.pending: _Pending | None = None
        self.stage_run: StageRun | None = None  # which waits until it has been through `goal` layers
        self.goal = 0
        self.error: Exception | None = None

    def run_layers(self, model: Model, step: Step, wanted: int) -> None:
        run = super().run_layers
        self._submit(_Pending(step, lambda: run(model, step, wanted), wanted))

    def predict(self, ends: EmbedAndHead, step: Step, logits: Activations) -> None:
        predict = super().predict
        self._submit(_Pending(step, lambda: predict(ends, step, logits), logits=logits))

    def run_stage(self, run: StageRun, to_the_end: bool) -> None:
        """One layer or more. A token beside others may go `to_the_end`, which saves waking its thread."""
        if self._batcher.is_undisturbed:
            self._batcher.stages.run_layer([run])
            return
        self.stage_run, self.goal = run, len(run.kv.layers) if to_the_end and run.is_short else run.done + 1
        self._await(lambda: not self.stage_run)

    def _submit(self, pending: _Pending) -> None:
        if self._batcher.is_undisturbed:
            pending.alone()
            return
        self.pending = pending
        self._await(lambda: not self.pending)

    def _await(self, is_done: Callable[[], bool]) -> None:
        self._batcher.work_until(is_done)
        if error := self.error:
            self.error = None
            raise error


class Batcher:
    """A long prompt and the replies that are being written get about half of the time each.

    In the layer split its model has no layers, and its passes are the head and single layers of stages.
    """

    def __init__(self, turns: Turns, model: Model, shape: Shape) -> None:
        self._turns, self.model, self._shape = turns, model, shape
        self._members: list[Member] = []
        self._batch: Batch | None = None
        self._head_s = 0.0  # what its last pass took
        self.failure: Exception | None = None  # which ends every reply, since they share the donors

    @contextlib.contextmanager
    def member(self) -> Iterator[Member]:
        member = Member(self, min((it.served_s for it in self._members), default=0.0))
        self._members.append(member)
        try:
            yield member
        finally:
            self._members.remove(member)

    @functools.cached_property
    def stages(self) -> StageBatch:
        return StageBatch(self._shape)

    @property
    def is_undisturbed(self) -> bool:
        return not self._turns.is_wanted and not self.failure

    def work_until(self, is_done: Callable[[], bool]) -> None:
        self._turns.work_until(is_done, self._run_pass)

    def _choose(self) -> dict[Member, _Pending]:
        """The head comes first, since it lets tokens out. Then it is the turn of whoever has had least."""
        members = sorted(self._members, key=lambda member: member.served_s)
        waiting = {member: member.pending for member in members if member.pending}
        waiting = {member: it for member, it in waiting.items() if it.logits} or waiting
        chosen: dict[Member, _Pending] = {}
        rows, only_short = 0, next(iter(waiting.values())).is_short
        for member, pending in waiting.items():
            if rows + pending.step.rows <= MAX_BATCH and (pending.is_short or not only_short):
                chosen[member], rows = pending, rows + pending.step.rows
        return chosen

    def _run_pass(self) -> None:
        if not any(member.pending for member in self._members):
            self._run_stage_layer()
            return
        chosen, started = self._choose(), time.perf_counter()
        due_at = min(pending.since for pending in chosen.values()) + _HEAD_PATIENCE * self._head_s
        if (
            started < due_at
            and not self.model.layers
            and not all(it.pending or it.stage_run for it in self._members)
        ):
            with self._turns.away():
                time.sleep(due_at - started)
            return
        error = self.failure
        try:
            if not error:
                self._run(list(chosen.values()))
        except Exception as raised:
            error = raised
            self.failure = None if isinstance(raised, CancelledError) else raised
        for member in chosen:
            member.pending, member.error = None, error
            member.served_s += time.perf_counter() - started
        self._head_s = time.perf_counter() - started

    def _run_stage_layer(self) -> None:
        """Whoever has had least decides whether it is the turn of tokens or of prompts."""
        waiting = {member.stage_run: member for member in self._members if member.stage_run}
        is_short = min(waiting, key=lambda run: waiting[run].served_s).is_short
        runs = sorted(
            (run for run in waiting if run.is_short == is_short),
            key=lambda run: run.serial if is_short else waiting[run].served_s,
        )
        chosen, started = next_pass(runs, len(self._members), self._shape.layers), time.perf_counter()
        error = None
        try:
            self.stages.run_layer(chosen)
        except Exception as raised:
            error = raised
        for run in chosen:
            member = waiting[run]
            member.served_s += time.perf_counter() - started
            if error or run.done == member.goal:
                member.stage_run, member.error = None, error

    def _run(self, chosen: list[_Pending]) -> None:
        if len(chosen) == 1:
            chosen[0].alone()
            return
        steps = [pending.step for pending in chosen]

        def check() -> None:
            """The pass stops only if nobody wants it."""
            for step in steps[1:]:
                with contextlib.suppress(CancelledError):
                    return step.check()
            return steps[0].check()

        self._batch = self._batch or Batch(self.model, self._shape)
        if logits := [pending.logits for pending in chosen if pending.logits]:
            self._batch.predict(steps, logits)
        else:
            self._batch.run_layers(steps, [pending.wanted for pending in chosen], check)
