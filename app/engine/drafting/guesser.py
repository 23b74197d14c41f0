"""The source of guesses that an executor draws on."""

import math
import time
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from app.engine.drafting.drafter import Drafter, Guess
from app.engine.drafting.record import Outlook, TrackRecord
from app.engine.kernels.operations import Kernels
from app.engine.session import BaseSession
from app.engine.state import MAX_GUESSES

_SURE = 0.97  # a guess this likely needs no second drafter
# A drafter that does not pay is asked anyway, in case that has changed. The tokens between probes double.
_FIRST_PROBE, _RAREST_PROBE = 2, 256


@dataclass(eq=False)
class _Source:
    drafter: Drafter
    record: TrackRecord = field(default_factory=TrackRecord)
    idle: int = 0  # tokens since it was last asked
    probe_after: int = _FIRST_PROBE

    def is_due(self, is_worth: Callable[[Outlook], bool], may_probe: bool) -> bool:
        if self.drafter.is_free or is_worth(self.record.outlook()):
            self.probe_after = _FIRST_PROBE
            return True
        if not may_probe or self.idle < (_RAREST_PROBE if self.record.is_hopeless else self.probe_after):
            return False
        self.probe_after = min(2 * self.probe_after, _RAREST_PROBE)
        return True


class Guesser:
    """Keeps the chain of guesses that follows the confirmed tokens. It lasts from reply to reply.

    An executor calls `draft` to lengthen the chain, `send` for the guesses that it puts through the model,
    and `confirm` once for each sampled token. It may do so in any order, so guesses can be verified in
    batches or kept in flight. With no drafters, it never guesses.
    """

    def __init__(self, drafters: Sequence[Drafter] = ()) -> None:
        """The cheapest drafter comes first."""
        self._sources = [_Source(drafter) for drafter in drafters]
        self.begin((), 0, frozenset())

    @property
    def has_drafters(self) -> bool:
        return bool(self._sources or self._expected)

    def begin(
        self, prompt: Sequence[int], limit: int, stop_tokens: Set[int], expected: Sequence[int] = ()
    ) -> None:
        """No guess makes the conversation longer than `limit`, and none is a stop token.

        `expected` is the reply as it was written before. It is the guess for as long as it comes true.
        """
        self._expected = [*prompt, *expected] if expected else []
        self._tokens, self._limit, self._stop_tokens = list(prompt), limit, stop_tokens
        self.ahead: list[Guess] = []  # oldest first, with confidences that outcomes have corrected
        self.sent = 0  # how many of those have entered the model
        # For each of them, and perhaps one position more: what every drafter that was asked has said.
        self._answers: list[list[tuple[_Source, Guess]]] = []
        self.drafted = self.accepted = 0  # sent in this reply, and of those, right
        for source in self._sources:
            source.drafter.begin(prompt)

    def attach(self, session: BaseSession, kernels: Kernels, check: Callable[[], None]) -> None:
        """Before each reply. A drafter that needs the model's hidden states sets `session.on_states`."""
        session.on_states = None
        for source in self._sources:
            source.drafter.attach(session, kernels, check)

    @property
    def chance(self) -> float:
        """That every guess ahead is right."""
        return math.prod(guess.confidence for guess in self.ahead)

    def outlook(self) -> Outlook:
        """That of the best drafter that takes time, for planning. A free one often has no guess at all."""
        outlooks = (source.record.outlook() for source in self._sources if not source.drafter.is_free)
        return max(outlooks, key=lambda outlook: outlook.mean_chance, default=Outlook(0.0, ()))

    def draft(self, is_worth: Callable[[Outlook], bool] = lambda _: True) -> Guess | None:
        """Adds a guess to `ahead`. `is_worth` decides whether a drafter that takes time is asked.

        After None, it is cheap to call again, and gives None until a token is confirmed.
        """
        depth = len(self.ahead)
        if len(self._answers) > depth or depth == MAX_GUESSES or len(self._tokens) >= self._limit:
            return None
        answers: list[tuple[_Source, Guess]] = []
        at = len(self._tokens)
        best = Guess(self._expected[at], 1.0) if at < len(self._expected) else None
        for source in self._sources:
            if best and best.confidence >= _SURE:
                break
            if source.is_due(is_worth, may_probe=not depth) and (guess := self._ask(source)):
                answers.append((source, guess))
                best = _weigh(best, Guess(guess.token, source.record.chance(guess.confidence)))
        self._answers.append(answers)
        if not best or best.token in self._stop_tokens:
            return None
        self.ahead.append(best)
        self._tokens.append(best.token)
        return best

    def send(self, count: int) -> list[int]:
        """The tokens of the next `count` guesses that have not been sent yet."""
        tokens = [guess.token for guess in self.ahead[self.sent : self.sent + count]]
        self.sent += len(tokens)
        self.drafted += len(tokens)
        return tokens

    def confirm(self, token: int) -> bool:
        """Takes the sampled token. True if it was sent as a guess, so that its row need not run again.

        After False the token is to be fed, and any rows at its position or later are to be dropped.
        """
        for source in self._sources:
            source.idle += 1
        for source, guess in self._answers[0] if self._answers else ():
            source.record.note_outcome(guess.confidence, guess.token == token)
        if self._expected and self._expected[len(self._tokens) - len(self.ahead) :][:1] != [token]:
            self._expected = []
        if not self.ahead or self.ahead[0].token != token:
            self._tokens[len(self._tokens) - len(self.ahead) :] = [token]
            self.ahead, self._answers, self.sent = [], [], 0
            return False
        del self.ahead[0], self._answers[0]
        if len(self._answers) > len(self.ahead) and not self._answers[-1]:
            self._answers.pop()  # nobody answered for that position, but it may be worth asking now
        was_sent = self.sent > 0
        self.sent -= was_sent
        self.accepted += was_sent
        if not was_sent:
            self._drop_makeshifts()
        return was_sent

    def _drop_makeshifts(self) -> None:
        """The best drafter may not have been worth asking so far ahead, but the chain is shorter now."""
        for depth, answers in enumerate(self._answers[: len(self.ahead)]):
            if answers and answers[-1][0] is not self._sources[-1]:
                del self._tokens[depth - len(self.ahead) :], self.ahead[depth:], self._answers[depth:]
                return

    def _ask(self, source: _Source) -> Guess | None:
        started = time.perf_counter()
        if guess := source.drafter.guess(self._tokens, len(self.ahead)):
            source.record.note_step(time.perf_counter() - started)
            source.idle = 0
        return guess


def _weigh(cheap: Guess | None, dear: Guess) -> Guess:
    """Two drafters that agree are seldom wrong. Where they differ, the dearer one is nearly always better."""
    if not cheap:
        return dear
    if cheap.token == dear.token:
        return Guess(dear.token, dear.confidence + cheap.confidence * (1 - dear.confidence) / 2)
    return cheap if cheap.confidence > 2 * dear.confidence else dear
