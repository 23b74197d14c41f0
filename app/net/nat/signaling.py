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

from app.messages.net import LinkCode
from app.net.mesh import signal_messages
from app.net.mesh.link import NOTE, Link
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import CallMe, Contact, MeetAt, Punch, Signal, Tested, TestMe, TicketHeader
from app.net.nat.netcheck import Netcheck
from app.net.nat.relay import MEETING_S, Relay
from app.net.transport.address import Address
from app.net.transport.channel import HANDSHAKE_S, Channel
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Purpose
from app.net.transport.rate_limit import RateLimit

CONNECT_S = 2.5  # lets one SYN be lost
PUNCH_S = 5.0
MAX_REQUESTED_DIALS = 128  # connections that this machine has made because a peer asked
_HEADER_BYTES = 256
log = logging.getLogger(__name__)

Answer = TypeVar("Answer", Channel, Address)


class Signaling:
    def __init__(self, mesh: Mesh[Any], netcheck: Netcheck, on_test: Callable[[bytes], None]) -> None:
        self.mesh, self.netcheck, self._on_test = mesh, netcheck, on_test
        self.contact = Contact(mesh.identity.key)
        self.relay = Relay()
        self.closed = False
        self.dials = RateLimit(10, 40)
        self._requested_dial_rate = RateLimit(10, 40)
        self._allowances: weakref.WeakKeyDictionary[Link, RateLimit] = weakref.WeakKeyDictionary()
        self._tunnels: weakref.WeakKeyDictionary[Channel, str] = weakref.WeakKeyDictionary()
        self._requested_dials = threading.Semaphore(MAX_REQUESTED_DIALS)
        self._awaited: dict[bytes, tuple[type, queue.SimpleQueue[Any]]] = {}
        self._seen: deque[bytes] = deque(maxlen=256)  # a signal may come by two paths
        self._lock = threading.Lock()

    def close(self) -> None:
        self.closed = True
        self.relay.set_limit(0)

    def dial(self, address: Address, purpose: Purpose) -> Channel:
        self.dials.wait_and_take()
        if self.closed:
            raise LinkError(LinkCode.INTERNET_OFF())
        return Channel.dial(address, self.mesh.identity, purpose, CONNECT_S)

    def introducers(self, contact: Contact) -> list[Peer[Any]]:
        """Neighbours that are linked to the contact's owner, the one that was heard from last first."""
        helpers = {helper.key for helper in contact.helpers}
        found = [
            peer
            for peer in self.mesh.peers()
            if peer.contact
            and (peer.key in helpers or any(contact.key in k.neighbour_keys for k in peer.links))
        ]
        return sorted(found, key=lambda peer: -peer.freshest_link.heard_at)

    def paths_to(self, contact: Contact) -> list[Link]:
        peer = self.mesh.peer(contact.key)
        own = [peer.freshest_link] if peer else []
        return [*own, *(peer.freshest_link for peer in self.introducers(contact))][:2]

    def signal(self, paths: Sequence[Link], key: str, request: CallMe | Punch | MeetAt) -> None:
        for link in paths:
            link.tell(NOTE, signal_messages.encode(Signal(self.mesh.identity.key, key, request)))

    @contextlib.contextmanager
    def awaiting(self, kind: type[Answer]) -> Iterator[tuple[bytes, Callable[[float], Answer]]]:
        """Gives a new ticket, and a function that waits for what comes with it."""
        self.dials.wait_and_take()
        ticket, answers = secrets.token_bytes(signal_messages.TICKET_BYTES), queue.SimpleQueue[Answer]()

        def wait(seconds: float) -> Answer:
            try:
                return answers.get(timeout=seconds)
            except queue.Empty:
                raise LinkError(LinkCode.SIGNAL_UNANSWERED()) from None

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

    def through(self, relay: Peer[Any], ticket: bytes, use: Purpose | None) -> Channel:
        """Meets the other holder of the ticket at the relay, and shakes hands with it."""
        proven = [link.channel.dialled for link in relay.links if link.channel.dialled]
        channel = self._dial_ticketed(
            [*proven, *(relay.contact.addresses if relay.contact else ())], relay.key
        )
        with contextlib.ExitStack() as undo:
            undo.callback(channel.close)
            channel.send(signal_messages.encode(TicketHeader("relay", ticket)))
            channel.receive(0, MEETING_S)
            undo.pop_all()
        tunnel = channel.tunnel(self.mesh.identity, use)
        with self._lock:
            self._tunnels[tunnel] = relay.key
        return tunnel

    def end_dead_tunnels(self) -> None:
        """Ends the tunnels through a relay that has gone, which would otherwise only look slow."""
        with self._lock:
            for tunnel, key in list(self._tunnels.items()):
                if not self.mesh.peer(key):
                    tunnel.hang_up()
                    del self._tunnels[tunnel]

    def _dial_ticketed(self, addresses: Sequence[Address], key: str) -> Channel:
        for address in dict.fromkeys(addresses):
            with contextlib.suppress(LinkError):
                return Channel.dial(address, self.mesh.identity, Purpose.TICKETED, CONNECT_S).expect_key(key)
        raise LinkError(LinkCode.NOT_LISTENING())

    def accept_ticketed(self, channel: Channel) -> None:
        with contextlib.ExitStack() as undo:
            undo.callback(channel.close)
            header = signal_messages.read_ticket_header(channel.receive(_HEADER_BYTES, HANDSHAKE_S))
            if header.kind == "return":
                channel.way = "reversed"
                if self._deliver(header.ticket, channel):
                    undo.pop_all()
            elif header.kind == "test":
                self._on_test(header.ticket)
                channel.send(b"")
            elif self.mesh.peer(channel.peer.key):
                with self.mesh.admitted(channel):
                    self.relay.carry(channel, header.ticket)

    def hear_test(self, link: Link, note: TestMe) -> None:
        address = Address(link.channel.host, note.port)
        if link.channel.way != "relayed" and signal_messages.may_dial(address):
            self._dial_on_request(link, lambda: self._test(link, address, note.ticket))

    def hear_signal(self, link: Link, signal: Signal) -> None:
        request = signal.request
        if signal.recipient != self.mesh.identity.key:
            recipient = self.mesh.peer(signal.recipient)
            if recipient and recipient.contact and signal.sender == link.channel.peer.key:
                recipient.freshest_link.tell(NOTE, signal_messages.encode(signal))
        elif isinstance(request, Punch) and request.is_answer:
            self._deliver(request.ticket, request.punch_address)
        elif not self.mesh.admission.is_blocked(signal.sender):
            with self._lock:
                if request.ticket in self._seen:
                    return
                self._seen.append(request.ticket)
            self._dial_on_request(link, lambda: self._grant(link, signal.sender, request))

    def _dial_on_request(self, link: Link, dial: Callable[[], None]) -> None:
        def run() -> None:
            try:
                dial()
            except LinkError as error:
                log.debug("a peer that asked for a connection: %s", error)
            finally:
                self._requested_dials.release()

        with self._lock:
            allowance = self._allowances.setdefault(link, RateLimit(3, 20))
        if (
            allowance.take()
            and self._requested_dial_rate.take()
            and self._requested_dials.acquire(blocking=False)
        ):
            threading.Thread(target=run, name="requested dial", daemon=True).start()

    def _test(self, link: Link, address: Address, ticket: bytes) -> None:
        with (
            contextlib.suppress(LinkError),
            contextlib.closing(self._dial_ticketed([address], link.channel.peer.key)) as channel,
        ):
            channel.send(signal_messages.encode(TicketHeader("test", ticket)))
            channel.receive(0, HANDSHAKE_S)
        link.tell(NOTE, signal_messages.encode(Tested(ticket, address)))

    def _grant(self, link: Link, sender: str, request: CallMe | Punch | MeetAt) -> None:
        if isinstance(request, CallMe):
            channel = self._dial_ticketed(request.addresses, sender)
            with contextlib.suppress(LinkError):  # serving it finds that out, and closes it
                channel.send(signal_messages.encode(TicketHeader("return", request.ticket)))
            self.mesh.serve(channel, request.use)
        elif isinstance(request, Punch):
            punch_port, outside = self.netcheck.new_punch_port()
            with contextlib.closing(punch_port):
                self.signal([link], sender, Punch(request.ticket, outside, True))
                connection = punch_port.punch(request.punch_address, PUNCH_S, lambda: not self.closed)
            self.mesh.answer(connection, "punched")
        elif (relay := self.mesh.peer(request.relay)) and relay.relays:
            channel = self.through(relay, request.ticket, None)
            self.mesh.serve(channel, channel.peer.purpose)
