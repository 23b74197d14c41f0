"""Accepts connections, within bounds, each on a thread of its own."""

import contextlib
import logging
import socket
import threading
from collections import Counter
from collections.abc import Callable

from app.errors import PotluckError
from app.messages.net import NetCode
from app.net.transport.address import Address

MAX_CONNECTIONS = 256
MAX_PER_HOST = 64
log = logging.getLogger(__name__)


class Listener:
    def __init__(self, address: Address, serve: Callable[[socket.socket], None], ipv4: bool = True) -> None:
        """`serve` closes the connection. Without `ipv4`, the host `::` stands for IPv6 alone."""
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            both = ipv4 and address.host == "::" and socket.has_dualstack_ipv6()
            self._socket = socket.create_server(address, family=family, backlog=128, dualstack_ipv6=both)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", None) or error).split(" (while")[0]
            raise PotluckError(NetCode.CANNOT_LISTEN(address=str(address), reason=reason)) from None
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._serve = serve
        self._open: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._accept, name="listener", daemon=True).start()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection, (host, *_) = self._socket.accept()
            except OSError as error:
                if not self._closed.wait(0.5):  # such as when descriptors have run out
                    log.warning("accepting failed: %s", error)
                continue
            with self._lock:
                if self._open.total() >= MAX_CONNECTIONS or self._open[host] >= MAX_PER_HOST:
                    connection.close()
                    continue
                self._open[host] += 1
            threading.Thread(target=self._run, args=(connection, host), name="caller", daemon=True).start()

    def _run(self, connection: socket.socket, host: str) -> None:
        try:
            self._serve(connection)
        finally:
            with self._lock:
                self._open -= Counter([host])

    def close(self) -> None:
        self._closed.set()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
