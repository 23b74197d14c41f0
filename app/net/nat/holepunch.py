"""TCP through two routers: each side dials the other at once, so each router takes it for its own call."""

import contextlib
import selectors
import socket
import struct
import sys
import time
from collections.abc import Callable

from app.messages.net import LinkCode
from app.net.nat.stun import reflect_tcp
from app.net.transport.address import Address
from app.net.transport.errors import LinkError

_STUN_S = 1.5
_MAX_REFUSALS = 12
_REDIAL_S = 5.0  # by then the system repeats its SYN too rarely
_PAUSE_S = 0.25  # also after a router has answered with a reset
# Closing with a reset frees the pair of ports at once, for the next punch between the same two ports.
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class SpoiledPortError(LinkError):
    """Dials are refused.

    A router that has let a dial in when its PC had stopped dialling out spoils those ports for minutes.
    """


class PunchPort:
    """A local port to punch holes from. A `reused` one serves many attempts."""

    def __init__(self, address: Address, reused: bool = False) -> None:
        self._is_reused = reused
        self._anchor = self._bound(address)
        self.inside = Address(*self._anchor.getsockname())

    def close(self) -> None:
        self._anchor.close()

    def _bound(self, address: Address, lingers: bool = False) -> socket.socket:
        with contextlib.ExitStack() as undo:
            connection = undo.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if sys.platform == "darwin":
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            if self._is_reused and not lingers:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
            connection.bind(address)
            undo.pop_all()
        return connection

    def locate(self, server: Address) -> Address | None:
        """The port's outside address, by STUN. The router keeps it for minutes after an orderly close."""
        with contextlib.suppress(OSError), self._bound(self.inside, lingers=True) as connection:
            connection.settimeout(_STUN_S)
            connection.connect(server)
            return reflect_tcp(connection)
        return None

    def punch(self, other: Address, seconds: float, is_wanted: Callable[[], bool]) -> socket.socket:
        deadline, refusals = time.monotonic() + seconds, 0
        while time.monotonic() < deadline and is_wanted():
            try:
                if connection := self._dial(other, min(deadline, time.monotonic() + _REDIAL_S), is_wanted):
                    return connection
            except OSError as error:
                if (refusals := refusals + isinstance(error, ConnectionRefusedError)) >= _MAX_REFUSALS:
                    raise SpoiledPortError(LinkCode.PUNCH_FAILED()) from None
                time.sleep(_PAUSE_S)
        raise LinkError(LinkCode.PUNCH_FAILED())

    def _dial(self, other: Address, deadline: float, is_wanted: Callable[[], bool]) -> socket.socket | None:
        with contextlib.ExitStack() as undo, selectors.DefaultSelector() as selector:
            connection = undo.enter_context(self._bound(self.inside))
            connection.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                connection.connect(other)
            selector.register(connection, selectors.EVENT_WRITE)
            while not selector.select(_PAUSE_S):
                if time.monotonic() > deadline or not is_wanted():
                    return None
            if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, "the dial failed")
            undo.pop_all()
            return connection
