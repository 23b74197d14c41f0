"""Accepts connections, within bounds, each on a thread of its own."""

import contextlib
import logging
import socket
import threading
from collections import Counter
from collections.abc import Callable

from app.errors import PotluckError
from app.messages.net import NetCode
from app.net.transport.address import Address, remote_host

MAX_CONNECTIONS = 256
MAX_PER_HOST = 64
_BACKLOG = 128
log = logging.getLogger(__name__)


def _open(address: Address) -> list[socket.socket]:
    """The hosts `0.0.0.0` and `::` both stand for every address of this machine."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    both = address.host == "::" and socket.has_dualstack_ipv6()
    sockets = [socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=both)]
    if address.host == "0.0.0.0":
        # A second socket, for IPv6 alone, behaves the same on every system. A dual-stack one would fail
        # where IPv6 is off, and on Windows and macOS it can share a port that another program holds.
        try:
            port = sockets[0].getsockname()[1]
            sockets.append(socket.create_server(("::", port), family=socket.AF_INET6, backlog=_BACKLOG))
        except OSError as error:
            log.info("not listening on IPv6: %s", error)
    return sockets


class Listener:
    def __init__(
        self, address: Address, serve: Callable[[socket.socket], None], accepts: Callable[[str], bool]
    ) -> None:
        """`serve` closes the connection. A caller whose host `accepts` refuses is dropped unread."""
        try:
            self._sockets = _open(address)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", None) or error).split(" (while")[0]
            raise PotluckError(NetCode.CANNOT_LISTEN(address=str(address), reason=reason)) from None
        self.bound_host, port = self._sockets[0].getsockname()[:2]  # a name is resolved in it
        self.address = Address(address.host, port)
        self.has_ipv6 = any(server.family == socket.AF_INET6 for server in self._sockets)
        self._serve, self._accepts = serve, accepts
        self._open: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        for server in self._sockets:
            threading.Thread(target=self._accept, args=(server,), name="listener", daemon=True).start()

    def _accept(self, server: socket.socket) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = server.accept()
            except OSError as error:
                if not self._closed.wait(0.5):  # such as when descriptors have run out
                    log.warning("accepting failed: %s", error)
                continue
            if host := self._admit(connection):
                threading.Thread(
                    target=self._run, args=(connection, host), name="caller", daemon=True
                ).start()
            else:
                connection.close()

    def _admit(self, connection: socket.socket) -> str | None:
        """Counts the caller and returns its host, unless it is to be dropped."""
        try:
            if not self._accepts(host := remote_host(connection)):
                return None
        except OSError:  # it has hung up already
            return None
        with self._lock:
            if self._open.total() >= MAX_CONNECTIONS or self._open[host] >= MAX_PER_HOST:
                return None
            self._open[host] += 1
        return host

    def _run(self, connection: socket.socket, host: str) -> None:
        try:
            self._serve(connection)
        finally:
            with self._lock:
                self._open -= Counter([host])

    def close(self) -> None:
        self._closed.set()
        for server in self._sockets:
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            server.close()
