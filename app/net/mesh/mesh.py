"""This machine's connections to its peers: admits them, runs their links, and opens channels to them."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic

from app.errors import PotluckError
from app.events import EventBus
from app.messages.net import LinkCode
from app.net.mesh.caller_filter import CallerFilter
from app.net.mesh.events import CardChanged, DuplicateKeyFound, PeersChanged, SecretReceived
from app.net.mesh.former_secrets import FormerSecrets
from app.net.mesh.interfaces import Admission, InternetMode, RequestServer
from app.net.mesh.link import ANNOUNCEMENT, CALL_BACK, CARD, CONTACT, DUPLICATE_KEY, NOTE, SECRET, Link
from app.net.mesh.peer import Announced, LinkState, Peer
from app.net.mesh.peer_table import PeerTable
from app.net.mesh.reverse_dial import ReverseDialer
from app.net.mesh.signal_messages import read_contact
from app.net.mesh.targets import Targets
from app.net.transport.address import Address, is_far, is_public, remote_host, share_a_network
from app.net.transport.channel import NEARBY_CONNECT_S, Channel
from app.net.transport.errors import LinkError, NotListeningError, RefusedError
from app.net.transport.handshake import Identity, Purpose
from app.net.transport.listener import Listener
from app.net.transport.rate_limit import RateLimit
from app.schema.reachability import Way

log = logging.getLogger(__name__)


def _is_near(connection: socket.socket) -> bool:
    with suppress(OSError):
        return not is_far(remote_host(connection))
    return False


class Mesh(Generic[Announced]):
    """It does not know what an announcement means: `parse` turns one into `Peer.announced`."""

    def __init__(
        self,
        identity: Identity,
        announcement: bytes,
        parse: Callable[[bytes], Announced],
        events: EventBus,
        admission: Admission,
        server: RequestServer,
    ) -> None:
        self.identity, self._announcement, self._parse = identity, announcement, parse
        self.events, self.admission, self._server = events, admission, server
        self.targets, self.reverse_dialer = Targets(self), ReverseDialer(self)
        self.founder = ""  # the first digits of its key, on the other members of a private swarm
        self.former_secrets = FormerSecrets(self)
        self.take_newcomer: Callable[[Channel], None] | None = None  # while pairing is open; it closes them
        self._table: PeerTable[Announced] = PeerTable(identity, admission)
        self._internet: InternetMode | None = None
        self._contact = self._card = b""
        self._duplicate_key_checks = RateLimit(per_second=0.1, burst=1)
        self._lock = threading.Lock()
        self._channels: set[Channel] = set()
        self._listener: Listener | None = None
        self._caller_filter, self._is_on_public_address = CallerFilter(), False
        self._closed = False

    @property
    def address(self) -> Address | None:
        return self._listener.address if self._listener else None

    @property
    def listens_on_ipv6(self) -> bool:
        return bool(self._listener and self._listener.has_ipv6)

    @property
    def internet(self) -> InternetMode | None:
        return self._internet

    @property
    def announcement(self) -> bytes:
        return self._announcement

    def peers(self) -> list[Peer[Announced]]:
        """Nearest first."""
        return self._table.nearest_first()

    def peer(self, key: str) -> Peer[Announced] | None:
        return self._table.get(key)

    def listen(self, address: Address) -> None:
        self._listener = Listener(address, self.answer, self.accepts_caller)
        self._is_on_public_address = is_public(self._listener.bound_host)
        self.identity.port = self._listener.address.port
        self._listener.start()
        self.reset_connections()  # peers learn the port only in a handshake

    def close(self) -> None:
        self._closed = True
        self.targets.close()
        self._hang_up(lambda channel: True)
        if self._listener:
            self._listener.close()
        self.reverse_dialer.close()

    def reset_connections(self) -> None:
        """Ends every connection, because this machine's key, port or swarm has changed."""
        self._table.clear()
        self._hang_up(lambda channel: True)
        self.targets.retry_all()
        self.events.publish(PeersChanged())

    def expel_blocked(self) -> None:
        self._hang_up(lambda channel: self.admission.is_blocked(channel.peer.key))

    def use_internet(self, internet: InternetMode) -> None:
        self._internet = internet

    def leave_internet(self) -> None:
        self._internet = None
        self.publish_contact(b"")
        self._hang_up(lambda channel: channel.way != "direct" or is_far(channel.host))

    def _hang_up(self, must_end: Callable[[Channel], bool]) -> None:
        with self._lock:
            for channel in filter(must_end, self._channels):
                channel.hang_up()

    def announce(self, announcement: bytes) -> None:
        self._announcement = announcement
        self._wake_links()

    def publish_contact(self, contact: bytes) -> None:
        self._contact = contact
        self._wake_links()

    def publish_card(self, card: bytes) -> None:
        if card != self._card:
            self._card = card
            self._wake_links()

    def _wake_links(self) -> None:
        for peer in self.peers():
            for link in peer.links:
                link.wake()

    def send_secret(self, secret: bytes) -> bool:
        """Gives a new swarm secret to every peer that is not blocked. False if there is none."""
        peers = [peer for peer in self.peers() if not self.admission.is_blocked(peer.key)]
        for peer in peers:
            peer.links[-1].tell(SECRET, secret)
        return bool(peers)

    def open_channel(self, peer: Peer[Announced]) -> Channel:
        """A new connection for requests to the peer. The caller closes it."""
        if (internet := self._internet) and peer.is_far and peer.contact:
            return internet.open_channel(peer)
        if peer.calls_back and (channel := self.reverse_dialer.ask(peer, has_tried=False)):
            return channel
        try:
            return self._dial_for_requests(peer)
        except LinkError:
            was_dialled = any(link.channel.dialled for link in peer.links)
            if was_dialled or peer.calls_back:
                raise
            if not (channel := self.reverse_dialer.ask(peer, has_tried=True)):
                raise
        peer.calls_back = True
        return channel

    def _dial_for_requests(self, peer: Peer[Announced]) -> Channel:
        failure = LinkError(LinkCode.NOT_LISTENING())
        for address in list(peer.addresses):
            try:
                channel = Channel.dial(address, self.identity, Purpose.REQUESTS, NEARBY_CONNECT_S)
                return channel.expect_key(peer.key)
            except LinkError as error:
                failure = error
        # Never a ProtocolError, which gets the peer banned: whoever answered has not proved to be the peer.
        raise failure if isinstance(failure, NotListeningError) else LinkError(failure.message)

    @contextmanager
    def admitted(self, channel: Channel) -> Iterator[None]:
        """Raises if the peer must be refused.

        While the block runs, a change of swarm hangs the channel up. It is closed at the end.
        """
        identity = self.identity
        with self._lock:
            self._channels.add(channel)
            if self._closed or (channel.secret, channel.own_port) != (identity.secret, identity.port):
                channel.hang_up()
        try:
            if channel.run_id == identity.static.public:
                raise RefusedError(LinkCode.ITSELF())
            if channel.peer.key == identity.key:
                if identity.static.public > channel.run_id:
                    self.events.publish(DuplicateKeyFound(channel.peer.key))
                raise LinkError(LinkCode.DUPLICATE_KEY())
            if self.admission.is_blocked(channel.peer.key):
                raise RefusedError(LinkCode.BLOCKED())
            yield
        finally:
            with self._lock:
                self._channels.discard(channel)
            channel.close()

    def accepts_caller(self, host: str) -> bool:
        """Outsiders get as far as the handshake only where the owner has asked for them.

        That is by turning the internet on, by listening on a public address by name, or by naming their PC.
        """
        if self._internet or self._is_on_public_address or self.targets.names(host):
            return True
        return self._caller_filter.accepts(host)

    def answer(self, connection: socket.socket, way: Way = "direct") -> None:
        """Shakes hands with a caller, and serves it."""
        may_pair = self.take_newcomer and way == "direct" and _is_near(connection)
        take_newcomer = self.take_newcomer if may_pair else None
        other_secrets = [*self.former_secrets.holders, *([None] if take_newcomer else [])]
        try:
            channel = Channel(connection, self.identity, None, way, other_secrets=other_secrets)
            if take_newcomer and channel.peer.purpose == Purpose.PAIRING:
                take_newcomer(channel)
            elif channel.secret != self.identity.secret:
                self.former_secrets.hand_over(channel)
            else:
                self.serve(channel, channel.peer.purpose)
        except LinkError as error:
            is_notable = isinstance(error, RefusedError) and error.message.code is not LinkCode.ITSELF
            log.log(logging.WARNING if is_notable else logging.DEBUG, "a caller: %s", error)

    def serve(self, channel: Channel, purpose: Purpose) -> None:
        """Gives the peer what it wants the channel for, until that ends."""
        if purpose == Purpose.TICKETED and (internet := self._internet):
            internet.accept_ticketed(channel)
        elif purpose == Purpose.CALL_BACK:
            self.reverse_dialer.take(channel)
        else:
            with self.admitted(channel):
                if purpose == Purpose.REQUESTS:
                    self._server.serve(channel)
                elif purpose == Purpose.LINK:
                    self.run_link(channel)

    def run_link(self, channel: Channel, on_linked: Callable[[], None] | None = None) -> None:
        """Runs an admitted link until it fails. Only a link that this machine sought has `on_linked`."""
        link = Link(
            channel,
            lambda: ((CONTACT, self._contact), (CARD, self._card), (ANNOUNCEMENT, self._announcement)),
        )
        key, address, was_sought = channel.peer.key, channel.dialled, on_linked is not None
        if address is None and channel.peer.port and channel.way == "direct":
            address = Address(channel.host, channel.peer.port)

        def hear(kind: bytes, body: bytes) -> None:
            if kind == ANNOUNCEMENT:
                self._table.update(link, LinkState(self._parse(body), address), was_sought)
                if on_linked:
                    on_linked()
                self.events.publish(PeersChanged())
            elif kind == CARD:
                link.card = body
                if self.peer(key):
                    self.events.publish(CardChanged())
            elif kind == CONTACT:
                if link.is_far and not was_sought and not self._internet:
                    raise LinkError(LinkCode.INTERNET_OFF())
                link.contact = read_contact(body, key) if body else None
            elif kind == NOTE and (internet := self._internet):
                internet.hear(link, body)
            elif kind == CALL_BACK:
                self.reverse_dialer.hear(link, body)
            elif kind == SECRET:
                self.events.publish(SecretReceived(key, body))
            elif kind == DUPLICATE_KEY and not link.is_far:
                self._check_duplicate_key(body.decode(errors="replace"), channel.host)

        try:
            link.run(hear)
        finally:
            self._table.remove(link)
            self.events.publish(PeersChanged())

    def _check_duplicate_key(self, reported: str, reporter: str) -> None:
        """A peer has seen our key at another address. Only a handshake there proves that."""
        if self._duplicate_key_checks.take():
            with suppress(PotluckError, ValueError):
                address = Address.parse(reported)
                if share_a_network(address.host, reporter):
                    channel = Channel.dial(address, self.identity, Purpose.REQUESTS, NEARBY_CONNECT_S)
                    with self.admitted(channel):
                        pass
