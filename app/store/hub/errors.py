"""The ways in which the hub fails. This module is quick to import, unlike the others here."""

from app.errors import PotluckError
from app.messages.message import Message

DOWNLOADS_OF_A_DAMAGED_FILE = 3  # before it is given up


class HubError(PotluckError):
    """The hub failed, not the model, so what has been done is worth keeping."""


class RefusedError(HubError):
    """Asking the same address again would get the same answer."""


class ChecksumError(HubError):
    """A file that was read in ranges differs from the hub's checksum."""


class DamagedHeaderError(HubError):
    """A file's header was damaged on its way, so what was read from it must be read again."""


class TransientError(HubError):
    """Trying again may help. The message is what the user reads if it never does."""

    # False if the cause is more likely a wrong setting than an outage, so that a few tries are enough.
    is_worth_waiting = True
    asked_wait_s: float | None = None  # from the response's headers


class RateLimitError(TransientError):
    pass


class UnreachableError(TransientError):
    def __init__(self, message: Message, is_worth_waiting: bool) -> None:
        super().__init__(message)
        self.is_worth_waiting = is_worth_waiting


class WrongAnswerError(TransientError):
    """A proxy, a captive portal or a storage host answered with something else than what was asked for."""

    is_worth_waiting = False
