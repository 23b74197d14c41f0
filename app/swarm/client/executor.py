"""The one interface through which a reply is computed, wherever the model's parts run."""

import abc
import copy
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from app.engine.drafting.depth import BatchDepth
from app.engine.drafting.guesser import Guesser
from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.session import BaseSession
from app.engine.state import Experts
from app.jobs import Job
from app.schema.results import Reply

# A cancelled pass may run this long, because stopping halfway has recurrent layers read the reply again.
_UNINTERRUPTED_S = 0.5


class Executor(abc.ABC):
    """Lasts for one reply: `open`, any number of feeds, `finish` unless the reply failed, and `close`.

    Its session holds the conversation's cache, and outlives it. The logits that a feed returns are
    overwritten by the next.

    A reply is the feeds of its prompt, and then one `advance` for each sampled token. Whoever samples never
    sees a guess: the executor takes them from its `guesser`, and decides when to run them.
    """

    def __init__(self, session: BaseSession, kernels: Kernels, experts: Experts, job: Job) -> None:
        self.session, self.kernels, self.experts, self._job = session, kernels, experts, job
        self.guesser = Guesser()  # set before `open`, and told of the prompt before the first feed
        self.depth = BatchDepth()
        self.loading_s = 0.0  # for which its first feed waited for layers that were still loading
        # Once the prompt has been fed up to one of these positions, `keep_beginning` is to be called.
        self.beginnings: Sequence[int] = ()
        self.keep_beginning: Callable[[], None] = lambda: None
        self.is_alone: Callable[[], bool] = lambda: True  # or else other replies fill the batch
        # As `unconfirmed`: those of the cache that it began with, and the graphics cards.
        self.inherited: frozenset[str] = frozenset()
        self.check_gpus: Callable[[], None] = lambda: None  # raises if one has turned out to be wrong
        self._verified: deque[Floats] = deque()  # the logits after each guess that has been sent

    def beside(self, session: BaseSession, job: Job) -> Self:
        """For another reply, with the same weights and donors. Only the first executor is closed."""
        other = copy.copy(self)
        Executor.__init__(other, session, self.kernels, self.experts, job)
        return other

    def feed(self, tokens: Sequence[int]) -> Floats:
        """The logits after the last of the tokens."""
        return self.session.feed(tokens, self.kernels, self.experts, self._job.check)

    def feed_each(self, tokens: Sequence[int]) -> Iterator[Floats]:
        """The logits after each of the tokens."""
        return self.session.feed_each(tokens, self.kernels, self.experts, self._job.check)

    def advance(self, token: int) -> Floats:
        """This token was sampled. Returns the logits after it, which are exactly those of `feed([token])`.

        Here, the token and some guesses go through the model as one batch, and the next calls are answered
        from that batch for as long as the guesses were right. A subclass may keep guesses in flight instead.
        In any case `session.tokens` has no guess in it between calls, since any call may be the last.
        """
        session = self.session
        self._job.check()
        if self.guesser.confirm(token):
            session.tokens.append(token)
            return self._verified.popleft()
        was_alone = self.is_alone()
        guesses, started = self.depth.choose(self.guesser) if was_alone else [], time.perf_counter()

        def check() -> None:
            if time.perf_counter() - started > _UNINTERRUPTED_S:
                self._job.check()

        rows = session.feed_guesses([token, *guesses], len(guesses), self.kernels, self.experts, check)
        if was_alone and self.is_alone():
            self.depth.costs.record(len(rows), time.perf_counter() - started)
        del session.tokens[len(session.tokens) - len(guesses) :]
        self._verified = deque(rows)
        return self._verified.popleft()

    def fork(self) -> BaseSession:
        """A copy of the conversation so far. This executor goes on with its own session."""
        return self.session.copy(len(self.session.tokens))

    def unconfirmed(self) -> set[str]:
        """The keys of the machines, some of whose results in this reply nobody has repeated."""
        return set()

    @abc.abstractmethod
    def open(self) -> None:
        """Connects to the donors."""

    @abc.abstractmethod
    def finish(self) -> None:
        """Makes the checks that wait for the last token. Raises DisagreementError if one fails."""

    @abc.abstractmethod
    def close(self) -> None:
        """Lets the donors go."""

    @abc.abstractmethod
    def describe(self, reply: Reply) -> None:
        """Records where the reply was computed, and how it was checked."""


class LocalExecutor(Executor):
    """Every layer and expert runs on this PC, so there is nothing to connect to or to check."""

    def open(self) -> None:
        pass

    def finish(self) -> None:
        pass

    def close(self) -> None:
        pass

    def describe(self, reply: Reply) -> None:
        reply.split, reply.checked = "local", "local"
