"""Reaches a nearby peer whose firewall lets nothing in, by asking it over its link to call back."""

import contextlib
import logging
import queue
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from app.errors import PotluckError
from app.net.mesh.link import CALL_BACK, Link
from app.net.mesh.peer import Peer
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Purpose
from app.net.transport.listener import Listener
from app.net.transport.rate_limit import RateLimit

if TYPE_CHECKING:
    from app.net.mesh.mesh import Mesh

_CALL_S = 2.0
_MAX_CALLS = 64  # that this machine has made and that are still open
log = logging.getLogger(__name__)


class ReverseDialer:
    def __init__(self, mesh: "Mesh[Any]") -> None:
        self._mesh = mesh
        self._lock = threading.Lock()
        self._spare: Listener | None = None
        self._closed = False
        self._awaited: list[tuple[str, queue.SimpleQueue[Channel]]] = []
        self._dials, self._calls = RateLimit(10, 40), threading.Semaphore(_MAX_CALLS)
        # The links whose peers could not dial this machine.
        self.failed_callers: weakref.WeakSet[Link] = weakref.WeakSet()

    def port(self) -> int:
        """Where this machine can be called. It opens a spare listener, as `Mesh.listen` would end links."""
        if address := self._mesh.address:
            return address.port
        with self._lock:
            if self._spare is None and not self._closed:
                with contextlib.suppress(PotluckError):
                    self._spare = Listener(
                        Address("0.0.0.0", 0), self._mesh.answer, self._mesh.accepts_caller
                    )
                    self._spare.start()
            return self._spare.address.port if self._spare else 0

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._spare:
                self._spare.close()

    def is_unreachable(self) -> bool:
        return any(link in self.failed_callers for peer in self._mesh.peers() for link in peer.links)

    def ask(self, peer: Peer[Any], has_tried: bool) -> Channel | None:
        """`has_tried` tells the peer that dialling it has just failed."""
        link, answers = peer.freshest_link, queue.SimpleQueue[Channel]()
        with self._lock:
            self._awaited.append(awaited := (peer.key, answers))
        link.tell(CALL_BACK, self.port().to_bytes(2, "big") + bytes([has_tried]))
        deadline = time.monotonic() + _CALL_S
        while time.monotonic() < deadline and link in peer.link_states:
            with contextlib.suppress(queue.Empty):
                return answers.get(timeout=0.05)
        with self._lock:
            if awaited in self._awaited:
                self._awaited.remove(awaited)
                return None
        return answers.get()

    def take(self, channel: Channel) -> None:
        """A call that was asked for goes to whoever asked, and any other is closed."""
        with self._lock:
            if awaited := next((entry for entry in self._awaited if entry[0] == channel.peer.key), None):
                self._awaited.remove(awaited)
                awaited[1].put(channel)
                return
        channel.close()

    def hear(self, link: Link, request: bytes) -> None:
        """Only the host that the link leads to is dialled, so nobody can aim this machine at another."""
        if len(request) < 3 or link.is_far or not self._mesh.address:
            return
        if request[2]:
            self.failed_callers.add(link)
        address = Address(link.channel.host, int.from_bytes(request[:2], "big"))
        if address.port and self._dials.take() and self._calls.acquire(blocking=False):
            threading.Thread(
                target=self._call, args=(address, link.channel.peer.key), name="call back", daemon=True
            ).start()

    def _call(self, address: Address, key: str) -> None:
        try:
            with contextlib.closing(
                Channel.dial(address, self._mesh.identity, Purpose.CALL_BACK, _CALL_S)
            ) as channel:
                if channel.peer.key == key:
                    self._mesh.serve(channel, Purpose.REQUESTS)
        except LinkError as error:
            log.debug("a peer that asked to be called: %s", error)
        finally:
            self._calls.release()
