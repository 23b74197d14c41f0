"""Lets a reply go on from its last right token, after a donor's wrong result has been found.

The reply is computed again with the same seed. Whatever comes out as before has already been sent.
"""

import logging
from collections.abc import Callable
from typing import TypeVar

from app.errors import CancelledError, PotluckError
from app.jobs import Job
from app.messages.client import ClientCode
from app.schema.results import Delta, Reply, TakenBack
from app.swarm.client.disputes import DisagreementError, WrongResultError

_MAX_RECOVERIES = 3  # since keys cost nothing
_Rest = TypeVar("_Rest")
log = logging.getLogger(__name__)


class Recovery:
    def __init__(
        self, send: Callable[[Delta], None], take_back: Callable[[TakenBack], None] | None, job: Job
    ) -> None:
        """Without `take_back`, a reply of which a wrong piece has been sent ends with the error."""
        self._send, self._take_back, self._job = send, take_back, job
        self._sent: list[Delta] = []
        self._count = 0  # of this attempt's pieces
        self._cause: WrongResultError | None = None
        self._has_restarted = False
        self.tokens: list[int] = []  # of the last attempt

    def run(self, attempt: Callable[[], tuple[Reply, _Rest]]) -> tuple[Reply, _Rest]:
        """An attempt calls `note_start` once it has its donors, and sends its pieces through `send`."""
        recoveries = 0
        while True:
            self._count, self._has_restarted = 0, False
            try:
                reply, rest = attempt()
                self._drop_the_rest()
                return reply, rest
            except WrongResultError as error:
                if error is self._cause or (recoveries := recoveries + 1) > _MAX_RECOVERIES:
                    raise
                self._cause = error
            except PotluckError as error:
                if not self._cause or isinstance(error, DisagreementError):
                    raise
                if self._has_restarted and self._count >= len(self._sent):  # all that was sent is right
                    raise
                if not isinstance(error, CancelledError):
                    log.info("the reply could not be computed again: %s", error)
                raise self._cause from None

    def note_start(self) -> None:
        if self._cause:
            self._has_restarted = True
            self._job.notify(self._cause.recovery)

    def send(self, delta: Delta) -> None:
        if self._count == len(self._sent) or delta != self._sent[self._count]:
            self._drop_the_rest()
            self._sent.append(delta)
            self._send(delta)
        self._count += 1

    def _drop_the_rest(self) -> None:
        """Of the pieces that were sent, those that this attempt has not come to."""
        if self._cause and self._count < len(self._sent):
            if not self._take_back:
                raise self._cause
            del self._sent[self._count :]
            self._job.notify(ClientCode.TAKEN_BACK())
            self._take_back(TakenBack(self._count))
