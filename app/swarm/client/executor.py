"""The one interface through which a reply is computed, wherever the model's parts run."""

import abc
from collections.abc import Iterator, Sequence

from app.engine.kernels.buffers import Floats
from app.engine.kernels.operations import Kernels
from app.engine.session import BaseSession
from app.engine.state import Experts
from app.jobs import Job
from app.schema.results import Reply


class Executor(abc.ABC):
    """Lasts for one reply: `open`, any number of feeds, `finish` unless the reply failed, and `close`.

    Its session holds the conversation's cache, and outlives it. The logits that a feed returns are
    overwritten by the next.
    """

    def __init__(self, session: BaseSession, kernels: Kernels, experts: Experts, job: Job) -> None:
        self.session, self.kernels, self.experts, self._job = session, kernels, experts, job

    def feed(self, tokens: Sequence[int]) -> Floats:
        """The logits after the last of the tokens."""
        return self.session.feed(tokens, self.kernels, self.experts, self._job.check)

    def feed_each(self, tokens: Sequence[int]) -> Iterator[Floats]:
        """The logits after each of the tokens."""
        return self.session.feed_each(tokens, self.kernels, self.experts, self._job.check)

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
