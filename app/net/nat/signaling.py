"""Passes on the signals with which peers arrange connections, and does this machine's part in them."""

import contextlib
import logging
import queue
import secrets
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from app.net.mesh import signal_messages
from app.net.mesh.link import NOTE, Link
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import CallMe, Card, Errand, MeetAt, Punch, Signal, Tested, TestMe, Use
from app.net.nat.netcheck import Netcheck
from app.net.nat.relay import MEETING_S, Relay
from app.net.transport.address import Address
from app.net.transport.channel import HANDSHAKE_S, Channel
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Purpose
from app.net.transport.rate_limit import RateLimit

CONNECT_S = 2.5  # lets one SYN be lost
PUNCH_S = 5.0
MAX_FAVOURS = 128  # connections that this machine has made because a peer asked
_ERRAND_BYTES = 256
log = logging.getLogger(__name__)

Answer = TypeVar("Answer", Channel, Address)


class Signaling:
    def __init__(self, mesh: Mesh[Any], netcheck: Netcheck, on_test: Callable[[bytes], None]) -> None:
        self.mesh, self.netcheck, self._on_test = mesh, netcheck, on_test
        self.card = Card(mesh.identity.key)
        self.relay = Relay()
        self.closed = False
        self.dials = RateLimit(10, 40)
        self._favour_dials = RateLimit(10, 40)
        self._allowances: weakref.WeakKeyDictionary[Link, RateLimit] = weakref.WeakKeyDictionary()
        self._tunnels: weakref.WeakKeyDictionary[Channel, str] = weakref.WeakKeyDictionary()
        self._favours = threading.Semaphore(MAX_FAVOURS)
        self._awaited: dict[bytes, tuple[type, queue.SimpleQueue[Any]]] = {}
        self._seen: deque[bytes] = deque(maxlen=256)  # a signal may come by two paths
        self._lock = threading.Lock()

    def close(self) -> None:
        self.closed = True
        self.relay.set_limit(0)

    def dial(self, address: Address, purpose: Purpose) -> Channel:
        self.dials.wait_and_take()
        if self.closed:
            raise LinkError("is on the internet, which this PC no longer uses")
        return Channel.dial(address, self.mesh.identity, purpose, CONNECT_S)

    def introducers(self, card: Card) -> list[Peer[Any]]:
        """Neighbours that are linked to the card's owner, the one that was heard from last first."""
        helpers = {helper.key for helper in card.helpers}
        found = [
            peer
            for peer in self.mesh.peers()
            if peer.card and (peer.key in helpers or any(card.key in k.acquaintances for k in peer.links))
        ]
        return sorted(found, key=lambda peer: -peer.freshest_link.heard_at)

    def paths_to(self, card: Card) -> list[Link]:
        peer = self.mesh.peer(card.key)
        own = [peer.freshest_link] if peer else []
        return [*own, *(peer.freshest_link for peer in self.introducers(card))][:2]

    def signal(self, paths: Sequence[Link], key: str, wish: CallMe | Punch | MeetAt) -> None:
        for link in paths:
            link.tell(NOTE, signal_messages.encode(Signal(self.mesh.identity.key, key, wish)))

    @contextlib.contextmanager
    def awaiting(self, kind: type[Answer]) -> Iterator[tuple[bytes, Callable[[float], Answer]]]:
        """Gives a new ticket, and a function that waits for what comes with it."""
        self.dials.wait_and_take()
        ticket, answers = secrets.token_bytes(signal_messages.TICKET_BYTES), queue.SimpleQueue[Answer]()

        def wait(seconds: float) -> Answer:
            try:
                return answers.get(timeout=seconds)
            except queue.Empty:
                raise LinkError("did not answer a request to connect") from None

        self._awaited[ticket] = kind, answers
        try:
            yield ticket, wait
        finally:
            with self._lock:
                self._awaited.pop(ticket, None)
            if not answers.empty() and isinstance(late := answers.get(), Channel):
                late.close()

    def _deliver(self, ticket: bytes, answer: Channel | Address) -> bool:
        with self._lock:
            if (awaited := self._awaited.pop(ticket, None)) and isinstance(answer, awaited[0]):
                awaited[1].put(answer)
                return True
        return False

    def through(self, relay: Peer[Any], ticket: bytes, use: Use | None) -> Channel:
        """Meets the other holder of the ticket at the relay, and shakes hands with it."""
        proven = [link.channel.dialled for link in relay.links if link.channel.dialled]
        channel = self._send_errand([*proven, *(relay.card.addresses if relay.card else ())], relay.key)
        with contextlib.ExitStack() as undo:
            undo.callback(channel.close)
            channel.send(signal_messages.encode(Errand("relay", ticket)))
            channel.receive(0, MEETING_S)
            undo.pop_all()
        tunnel = channel.tunnel(self.mesh.identity, use)
        with self._lock:
            self._tunnels[tunnel] = relay.key
        return tunnel

    def end_orphans(self) -> None:
        """A lane through a relay that fell silent would look merely slow, while a link goes another way."""
        with self._lock:
            for tunnel, key in list(self._tunnels.items()):
                if not self.mesh.peer(key):
                    tunnel.hang_up()
                    del self._tunnels[tunnel]

    def _send_errand(self, addresses: Sequence[Address], key: str) -> Channel:
        for address in dict.fromkeys(addresses):
            with contextlib.suppress(LinkError):
                channel = Channel.dial(address, self.mesh.identity, "errand", CONNECT_S)
                if channel.peer.key == key:
                    return channel
                channel.close()
        raise LinkError("cannot be reached")

    def run_errand(self, channel: Channel) -> None:
        with contextlib.ExitStack() as undo:
            undo.callback(channel.close)
            errand = signal_messages.read_errand(channel.receive(_ERRAND_BYTES, HANDSHAKE_S))
            if errand.kind == "return":
                channel.way = "reversed"
                if self._deliver(errand.ticket, channel):
                    undo.pop_all()
            elif errand.kind == "test":
                self._on_test(errand.ticket)
                channel.send(b"")
            elif self.mesh.peer(channel.peer.key):
                with self.mesh.tracked(channel):
                    self.relay.seat(channel, errand.ticket)

    def hear_test(self, link: Link, note: TestMe) -> None:
        address = Address(link.channel.host, note.port)
        if link.channel.way != "relayed" and signal_messages.may_dial(address):
            self._do_favour(link, lambda: self._test(link, address, note.ticket))

    def hear_signal(self, link: Link, signal: Signal) -> None:
        wish = signal.wish
        if signal.recipient != self.mesh.identity.key:
            recipient = self.mesh.peer(signal.recipient)
            if recipient and recipient.card and signal.sender == link.channel.peer.key:
                recipient.freshest_link.tell(NOTE, signal_messages.encode(signal))
        elif isinstance(wish, Punch) and wish.is_answer:
            self._deliver(wish.ticket, wish.door)
        elif not self.mesh.admission.is_blocked(signal.sender):
            with self._lock:
                if wish.ticket in self._seen:
                    return
                self._seen.append(wish.ticket)
            self._do_favour(link, lambda: self._grant(link, signal.sender, wish))

    def _do_favour(self, link: Link, favour: Callable[[], None]) -> None:
        def run() -> None:
            try:
                favour()
            except LinkError as error:
                log.debug("a peer that asked for a connection %s", error)
            finally:
                self._favours.release()

        with self._lock:
            allowance = self._allowances.setdefault(link, RateLimit(3, 20))
        if allowance.take() and self._favour_dials.take() and self._favours.acquire(blocking=False):
            threading.Thread(target=run, name="favour", daemon=True).start()

    def _test(self, link: Link, address: Address, ticket: bytes) -> None:
        with (
            contextlib.suppress(LinkError),
            contextlib.closing(self._send_errand([address], link.channel.peer.key)) as channel,
        ):
            channel.send(signal_messages.encode(Errand("test", ticket)))
            channel.receive(0, HANDSHAKE_S)
        link.tell(NOTE, signal_messages.encode(Tested(ticket, address)))

    def _grant(self, link: Link, sender: str, wish: CallMe | Punch | MeetAt) -> None:
        if isinstance(wish, CallMe):
            channel = self._send_errand(wish.addresses, sender)
            with contextlib.suppress(LinkError):  # serving it finds that out, and closes it
                channel.send(signal_messages.encode(Errand("return", wish.ticket)))
            self.mesh.serve(channel, wish.use)
        elif isinstance(wish, Punch):
            door, outside = self.netcheck.new_door()
            with contextlib.closing(door):
                self.signal([link], sender, Punch(wish.ticket, outside, True))
                connection = door.punch(wish.door, PUNCH_S, lambda: not self.closed)
            self.mesh.answer(connection, "punched")
        elif (relay := self.mesh.peer(wish.relay)) and relay.card and relay.card.relays:
            channel = self.through(relay, wish.ticket, None)
            self.mesh.serve(channel, channel.peer.purpose)
