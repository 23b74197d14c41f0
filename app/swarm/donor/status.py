"""What the donor is doing and what keeps it from more, as `potluck status` and the window show them."""

import logging
from collections.abc import Collection

from app.errors import PotluckError, explain
from app.events import EventBus
from app.messages.donor import DonorCode
from app.messages.message import Message
from app.swarm.events import StatusChanged

WHOLE_DONOR = ""  # in place of a root, for a problem that belongs to no one model
log = logging.getLogger(__name__)


class DonorStatus:
    """The reconciler's thread replaces each field whole, so any thread may read them."""

    def __init__(self, events: EventBus) -> None:
        self._events = events
        self.activity = DonorCode.LOOKING_FOR_PEERS()
        self.problems: dict[str, Message] = {}  # by root

    def set_activity(self, activity: Message) -> None:
        if activity != self.activity:
            self.activity = activity
            self._events.publish(StatusChanged())

    def note_problem(self, root: str, error: Exception) -> None:
        if self.problems.get(root) != (problem := explain(error)):
            log.warning("%s", problem, exc_info=not isinstance(error, PotluckError | OSError))
            self._set_problems(self.problems | {root: problem})

    def clear_problem(self, root: str) -> None:
        self.keep_problems(self.problems.keys() - {root})

    def keep_problems(self, roots: Collection[str]) -> None:
        self._set_problems({root: problem for root, problem in self.problems.items() if root in roots})

    def _set_problems(self, problems: dict[str, Message]) -> None:
        if problems != self.problems:
            self.problems = problems
            self._events.publish(StatusChanged())
