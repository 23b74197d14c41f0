"""A client's side of the control socket."""

import contextlib
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError, connection
from typing import Generic

import msgspec

from app.config.settings import Profile
from app.control.commands import (
    CONTROL_REVISION,
    MAX_MESSAGE_BYTES,
    Caller,
    Command,
    ControlEndpoint,
    Done,
    Event,
    Failed,
    Hold,
    Result,
)
from app.control.endpoint import find_endpoint
from app.errors import ConsentError, InputError, PotluckError
from app.messages.codec import from_builtins
from app.messages.node import NodeCode

_MESSAGES: msgspec.msgpack.Decoder[Event | Done | Failed] = msgspec.msgpack.Decoder(
    Event | Done | Failed, dec_hook=from_builtins
)


class NoNodeError(PotluckError):
    def __init__(self) -> None:
        super().__init__(NodeCode.STOPPED())


class Request(Generic[Result]):
    """A command on its way. It raises NoNodeError if no node is running."""

    def __init__(self, profile: Profile, command: Command[Result]) -> None:
        self._returns = command.returns
        try:
            fields = msgspec.to_builtins(command, builtin_types=(bytes,))
            encoded = msgspec.msgpack.encode(fields | msgspec.structs.asdict(Caller(CONTROL_REVISION)))
        except (UnicodeError, OverflowError):
            raise PotluckError(NodeCode.UNSENDABLE_ARGUMENT()) from None
        try:
            contact = find_endpoint(profile)
            self._connection = connection.Client(contact.address, authkey=contact.secret)
            self._connection.send_bytes(encoded)
        except (OSError, EOFError, AuthenticationError):
            raise NoNodeError from None

    def cancel(self) -> None:
        """For any thread. A chat then ends with what it has so far."""
        with contextlib.suppress(OSError):
            self._connection.send_bytes(b"")

    def close(self) -> None:
        self._connection.close()

    def wait(self, hear: Callable[[Event], None] = lambda event: None) -> Result:
        try:
            return self._receive(hear)
        except msgspec.DecodeError:
            raise PotluckError(NodeCode.OTHER_RELEASE()) from None

    def _receive(self, hear: Callable[[Event], None]) -> Result:
        while not isinstance(message := self.next_message(), Done):
            hear(message)
        result: Result = msgspec.convert(message.result, self._returns, dec_hook=from_builtins)
        return result

    def next_message(self) -> Event | Done:
        while True:
            try:
                message = _MESSAGES.decode(self._connection.recv_bytes(MAX_MESSAGE_BYTES))
            except InterruptedError:  # on Windows, a Ctrl+C that was handled ends the wait too
                continue
            except (OSError, EOFError):
                raise NoNodeError from None
            if not isinstance(message, Failed):
                return message
            if message.message.code is NodeCode.QUITTING:
                raise NoNodeError
            if message.code:
                raise InputError(message.message, message.code)
            raise (ConsentError if message.needs_consent else PotluckError)(message.message)


def call(
    profile: Profile, command: Command[Result], hear: Callable[[Event], None] = lambda event: None
) -> Result:
    with contextlib.closing(Request(profile, command)) as request:
        return request.wait(hear)


@contextlib.contextmanager
def holding(profile: Profile) -> Iterator[None]:
    """The command that runs the node waits for the end of this block."""
    with contextlib.closing(Request(profile, Hold())) as request:
        request.next_message()
        yield


def running_node(profile: Profile) -> ControlEndpoint | None:
    try:
        contact = find_endpoint(profile)
        connection.Client(contact.address, authkey=contact.secret).close()
    except (OSError, EOFError, AuthenticationError):
        return None
    return contact


def is_running(profile: Profile) -> bool:
    return running_node(profile) is not None
