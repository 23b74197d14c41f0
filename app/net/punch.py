"""TCP through two routers: each side dials the other at once, so each router takes it for its own call."""

import contextlib
import selectors
import socket
import struct
import sys
import time
from collections.abc import Callable, Sequence

from app.net.address import Address
from app.net.errors import LinkError
from app.net.stun import Reflection, reflect_tcp

_STUN_S = 1.5
_REDIAL_S = 3.5  # by then the system repeats its SYN too rarely
_PAUSE_S = 0.25  # also after a router has answered with a reset
# Closing with a reset frees the pair of ports at once, for the next punch between the same two doors.
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


def _bound(address: Address) -> socket.socket:
    connection = socket.socket()
    try:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "darwin":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        connection.bind(address)
    except OSError:
        connection.close()
        raise
    return connection


class Door:
    """A local port to punch from. A `standing` one is used again and again."""

    def __init__(self, address: Address, standing: bool = False) -> None:
        self._anchor, self._standing = _bound(address), standing
        self.inside = Address(*self._anchor.getsockname())
        self._witness: socket.socket | None = None  # while it is open, the router keeps the outside port

    def close(self) -> None:
        self._anchor.close()
        if self._witness:
            self._witness.close()

    def locate(self, reflection: Reflection, servers: Sequence[Address]) -> Address:
        """Where the door is, seen from the internet. Few STUN servers speak TCP, so it may be a guess."""
        for server in () if reflection.keeps_ports or reflection.nat == "symmetric" else servers:
            with contextlib.suppress(OSError):
                if self._witness:
                    self._witness.close()
                self._witness = _bound(self.inside)
                self._witness.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
                self._witness.settimeout(_STUN_S)
                self._witness.connect(server)
                if seen := reflect_tcp(self._witness):
                    return seen
        return Address(reflection.host, self.inside.port)

    def punch(self, other: Address, seconds: float, is_wanted: Callable[[], bool]) -> socket.socket:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and is_wanted():
            with contextlib.suppress(OSError):
                return self._dial(other, min(deadline, time.monotonic() + _REDIAL_S), is_wanted)
            time.sleep(_PAUSE_S)
        raise LinkError("could not be reached through the two routers")

    def _dial(self, other: Address, deadline: float, is_wanted: Callable[[], bool]) -> socket.socket:
        with contextlib.ExitStack() as undo, selectors.DefaultSelector() as selector:
            connection = undo.enter_context(_bound(self.inside))
            if self._standing:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
            connection.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                connection.connect(other)
            selector.register(connection, selectors.EVENT_WRITE)
            while not selector.select(_PAUSE_S):
                if time.monotonic() > deadline or not is_wanted():
                    raise TimeoutError
            if connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise ConnectionError
            undo.pop_all()
            return connection
