"""Which of the work that waits on a donor runs next, and what of it together. Pure."""

import enum
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from app.engine.stage import StageRun, next_pass
from app.engine.state import Shape
from app.swarm.peers.precedence import Standing
from app.swarm.peers.protocol import Answer, RunExperts

# Prompts, and background work, rank with real tokens while they have had less than their share of the time.
PROMPT_SHARE, BACKGROUND_SHARE = 1 / 2, 1 / 8
BACKGROUND_GRACE_S = 0.5  # before its share begins to count
BACKGROUND_DEADLINE_S = 45.0  # from which it ranks with them anyway, since its chatter gives up after 120 s
MAX_OVERTAKEN = 8  # times by later work of a higher standing, after which nothing overtakes it


class Urgency(enum.IntEnum):
    TOKEN = 0
    PROMPT = 1
    GUESS = 2
    BACKGROUND = 3


@dataclass(frozen=True)
class StageWork:
    run: StageRun
    root: str
    shape: Shape
    is_guess: Callable[[], bool] = lambda: False  # a guess becomes real when the chatter confirms it
    is_wanted: Callable[[], bool] = lambda: True
    is_background: bool = False
    conversations: int = 1  # that have these layers open


@dataclass(eq=False)
class Ticket:
    work: RunExperts | StageWork
    arrived_at: float = field(default_factory=time.perf_counter)
    served_s: float = 0.0
    chatter: str = ""
    standing: Standing = field(default_factory=Standing)
    overtaken: int = 0
    answer: Answer | None = None  # to a call
    error: Exception | None = None  # of a stage
    is_over: bool = False
    has_turn: bool = False  # a call that has been given the turn can no longer be refused
    turn: threading.Lock = field(default_factory=threading.Lock)  # held until it is over, or is next

    def __post_init__(self) -> None:
        self.turn.acquire()

    @property
    def kind(self) -> Urgency:
        if isinstance(work := self.work, RunExperts) or not work.is_wanted():  # which is dropped at once
            return Urgency.TOKEN
        if work.is_background:
            return Urgency.BACKGROUND
        return Urgency.GUESS if work.is_guess() else Urgency.TOKEN if work.run.is_short else Urgency.PROMPT


def _urgency(ticket: Ticket, kind: Urgency, sharers: int, now: float) -> Urgency:
    waited_s, served_s = now - ticket.arrived_at, ticket.served_s * sharers
    if kind is Urgency.PROMPT and waited_s > served_s / PROMPT_SHARE:
        return Urgency.TOKEN
    if kind is Urgency.BACKGROUND:
        patience_s = min(BACKGROUND_GRACE_S + served_s / BACKGROUND_SHARE, BACKGROUND_DEADLINE_S)
        return Urgency.TOKEN if waited_s > patience_s else kind
    return kind


def _precedence(ticket: Ticket) -> tuple[bool, Standing]:
    return (True, Standing()) if ticket.overtaken >= MAX_OVERTAKEN else (False, ticket.standing)


def take_out(waiting: list[Ticket], ticket: Ticket) -> None:
    """It has had its turn, before the older ones that still wait."""
    for older in waiting[: waiting.index(ticket)]:
        older.overtaken += older.standing < ticket.standing
    waiting.remove(ticket)


def choose(waiting: Sequence[Ticket], now: float) -> tuple[list[Ticket], Urgency]:
    """Of those that wait, oldest first: one call, or the stages that go through their next layer as one."""
    kinds = [ticket.kind for ticket in waiting]
    ranks = {
        it: (_urgency(it, kind, kinds.count(kind), now), kind)
        for it, kind in zip(waiting, kinds, strict=True)
    }
    ranked = sorted(sorted(waiting, key=_precedence, reverse=True), key=lambda ticket: ranks[ticket][0])
    first, urgency = ranked[0], ranks[ranked[0]][0]
    if isinstance(work := first.work, RunExperts):
        return [first], urgency
    alike = {
        it.work.run: it
        for it in ranked
        if isinstance(it.work, StageWork) and it.work.root == work.root and ranks[it] == ranks[first]
    }
    return [alike[run] for run in next_pass(list(alike), work.conversations, work.shape.layers)], urgency
