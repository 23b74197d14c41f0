"""The peers that this machine is linked to, and the addresses that it keeps trying."""

import ipaddress
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

from app.errors import PotluckError
from app.events import EventBus
from app.net.mesh.events import DuplicateKeyFound, PeersChanged, SecretReceived, TargetTried
from app.net.mesh.link import ANNOUNCEMENT, CALL_BACK, CARD, NOTE, SECRET, TWIN, Link
from app.net.mesh.peer import News, Peer, Sighting
from app.net.mesh.reverse_dial import ReverseDialer
from app.net.mesh.signal_messages import read_card
from app.net.transport.address import Address, is_far, local_networks
from app.net.transport.channel import UNREACHABLE, Channel
from app.net.transport.errors import LinkError, RefusedError
from app.net.transport.handshake import Identity, Purpose
from app.net.transport.listener import Listener
from app.schema.reachability import Way

MAX_PEERS = 64
_MAX_LINKS_PER_PEER = 4  # both sides may dial at once, and a dead link takes a while to notice
_CONNECT_S = 2.0  # for each of a peer's addresses, of which some lead nowhere
_TWIN_EVERY_S = 10.0
_ITSELF = "is this PC itself"
_LOOPBACK = ipaddress.IPv4Network("127.0.0.0/8")
_FIRST_RETRY_S, _LAST_RETRY_S = 0.2, 3.0
_FAR_RETRY_S = 30.0  # for a nearer way to a peer that is linked across the internet
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Target:
    addresses: Sequence[Address]
    key: str | None  # or its first digits, if it is known who must be there
    tried: bool = False
    problem: str = ""
    dropped: bool = False
    wake: threading.Event = field(default_factory=threading.Event)

    def drop(self) -> None:
        self.dropped = True
        self.wake.set()


class Admission(Protocol):
    def is_blocked(self, key: str) -> bool: ...


class RequestServer(Protocol):
    def serve(self, channel: Channel) -> None:
        """Answers a peer's requests until the channel ends."""


class Outside(Protocol):
    """What takes over where the internet is concerned."""

    def addresses(self) -> tuple[Address, ...]: ...

    def open_channel(self, peer: Peer[Any]) -> Channel: ...

    def hear(self, link: Link, note: bytes) -> None: ...

    def run_errand(self, channel: Channel) -> None:
        """Closes the channel, or passes it on."""


class Mesh(Generic[News]):
    def __init__(
        self,
        identity: Identity,
        announcement: bytes,
        parse: Callable[[bytes], News],
        events: EventBus,
        admission: Admission,
        server: RequestServer,
    ) -> None:
        self.identity, self._announcement, self._parse = identity, announcement, parse
        self.events, self.admission, self._server = events, admission, server
        self.outside: Outside | None = None
        self.reverse_dialer = ReverseDialer(self)
        self._card = b""
        self._twin_sought_at = float("-inf")
        self._lock = threading.Lock()
        self._peers: dict[str, Peer[News]] = {}
        self._targets: dict[str, _Target] = {}
        self._channels: set[Channel] = set()
        self._listener: Listener | None = None
        self._closed = False

    @property
    def address(self) -> Address | None:
        return self._listener.address if self._listener else None

    def listen(self, address: Address) -> None:
        self._listener = Listener(address, self.answer)
        self.identity.port = self._listener.address.port
        self._listener.start()
        self.start_afresh()  # peers learn the port only in a handshake

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for target in self._targets.values():
                target.drop()
            for channel in self._channels:
                channel.hang_up()
        if self._listener:
            self._listener.close()
        self.reverse_dialer.close()

    def start_afresh(self) -> None:
        """Ends every connection, because this machine's key, port or swarm has changed."""
        with self._lock:
            self._peers = {}
            for channel in self._channels:
                channel.hang_up()
            for target in self._targets.values():
                target.tried = False
                target.wake.set()
        self.events.publish(PeersChanged())

    def expel_blocked(self) -> None:
        with self._lock:
            for channel in self._channels:
                if self.admission.is_blocked(channel.peer.key):
                    channel.hang_up()

    def leave_internet(self) -> None:
        self.outside = None
        self.show_card(b"")
        with self._lock:
            for channel in self._channels:
                if channel.way != "direct" or is_far(channel.host):
                    channel.hang_up()

    def hand_out(self, secret: bytes) -> bool:
        peers = [peer for peer in self.peers() if not self.admission.is_blocked(peer.key)]
        for peer in peers:
            peer.links[-1].tell(SECRET, secret)
        return bool(peers)

    def peers(self) -> list[Peer[News]]:
        """Nearest first."""
        with self._lock:
            return sorted(self._peers.values(), key=lambda peer: peer.latency_s)

    def problems(self) -> list[str]:
        with self._lock:
            # An invite's address in another home may happen to be this PC's own.
            failing = [
                t for t in self._targets.values() if t.problem and not (t.key and t.problem == _ITSELF)
            ]
        return [f"{t.addresses[0]} {t.problem}" for t in failing if not self._linked_to(t)]

    def cannot_reach(self, label: str) -> bool:
        target = self._targets.get(label)
        return bool(target and target.problem.startswith(UNREACHABLE))

    def _linked_to(self, target: _Target) -> list[Peer[News]]:
        return [peer for peer in self.peers() if target.key and peer.key.startswith(target.key)]

    def is_settled(self) -> bool:
        """Whether every known address has been tried once."""
        with self._lock:
            return all(target.tried for target in self._targets.values())

    def peer(self, key: str) -> Peer[News] | None:
        return self._peers.get(key)

    @property
    def announcement(self) -> bytes:
        return self._announcement

    def announce(self, announcement: bytes) -> None:
        self._announcement = announcement
        self._poke_links()

    def show_card(self, card: bytes) -> None:
        self._card = card
        self._poke_links()

    def _poke_links(self) -> None:
        with self._lock:
            for peer in self._peers.values():
                for link in peer.links:
                    link.poke()

    def seek(self, label: str, addresses: Sequence[Address], key: str | None = None) -> bool:
        """Keeps a link to whoever is at one of the addresses, until `forget`. True if the label is new."""
        with self._lock:
            if label in self._targets:
                self._targets[label].addresses = addresses
            elif not self._closed and (key is None or len(self._targets) < MAX_PEERS):
                target = self._targets[label] = _Target(addresses, key)
                threading.Thread(target=self._pursue, args=(target,), name="dialler", daemon=True).start()
                return True
        return False

    def forget(self, label: str) -> None:
        with self._lock:
            if target := self._targets.pop(label, None):
                target.drop()

    def open_channel(self, peer: Peer[News]) -> Channel:
        """The caller closes it."""
        if (outside := self.outside) and peer.is_far and peer.card:
            return outside.open_channel(peer)
        if peer.calls_back and (channel := self.reverse_dialer.ask(peer, has_tried=False)):
            return channel
        try:
            return self._dial_lane(peer)
        except LinkError:
            was_dialled = any(link.channel.dialled for link in peer.links)
            if (
                was_dialled
                or peer.calls_back
                or not (channel := self.reverse_dialer.ask(peer, has_tried=True))
            ):
                raise
        peer.calls_back = True
        return channel

    def _dial_lane(self, peer: Peer[News]) -> Channel:
        problem = LinkError("does not accept connections")
        for address in list(peer.addresses):
            try:
                channel = Channel.dial(address, self.identity, "lane", _CONNECT_S)
            except LinkError as error:
                problem = LinkError(str(error))  # whoever answered has not proved to be the peer
                continue
            if channel.peer.key == peer.key:
                return channel
            channel.close()
            problem = LinkError("is no longer at its address")
        raise problem

    @contextmanager
    def tracked(self, channel: Channel) -> Iterator[None]:
        """Refuses those that must be refused, ends the channel with the swarm, and closes it."""
        with self._lock:
            self._channels.add(channel)
            if self._closed or (channel.secret, channel.own_port) != (
                self.identity.secret,
                self.identity.port,
            ):
                channel.hang_up()
        try:
            if channel.run_id == self.identity.static.public:
                raise RefusedError(_ITSELF)
            if channel.peer.key == self.identity.key:
                if self.identity.static.public > channel.run_id:
                    self.events.publish(DuplicateKeyFound(channel.peer.key))
                raise LinkError("has this PC's identity, so one of the two is taking a new one")
            if self.admission.is_blocked(channel.peer.key):
                raise RefusedError("is blocked")
            yield
        finally:
            with self._lock:
                self._channels.discard(channel)
            channel.close()

    def answer(self, connection: socket.socket, way: Way = "direct") -> None:
        try:
            channel = Channel(connection, self.identity, None, way)
            self.serve(channel, channel.peer.purpose)
        except RefusedError as error:
            log.log(logging.DEBUG if str(error) == _ITSELF else logging.WARNING, "a caller %s", error)
        except LinkError as error:
            log.debug("a caller %s", error)

    def serve(self, channel: Channel, purpose: Purpose) -> None:
        """Gives the peer what it wants the channel for, until that ends."""
        if purpose == "errand" and (outside := self.outside):
            outside.run_errand(channel)
            return
        if purpose == "return":
            self.reverse_dialer.take(channel)
            return
        with self.tracked(channel):
            if purpose == "lane":
                self._server.serve(channel)
            elif purpose == "link":
                listens = channel.peer.port and channel.way == "direct"
                guess = Address(channel.host, channel.peer.port) if listens else None
                self._hold(channel, channel.dialled or guess)

    def keep_link(self, channel: Channel, linked: Callable[[], None]) -> None:
        """Runs a link that this machine wanted, until it fails."""
        with self.tracked(channel):
            self._hold(channel, channel.dialled, linked)

    def _pursue(self, target: _Target) -> None:
        def linked() -> None:
            target.tried, target.problem = True, ""

        delay = _FIRST_RETRY_S
        while not target.dropped:
            for address in target.addresses:
                if any(not peer.is_far for peer in self._linked_to(target)):
                    target.problem = ""
                    break
                try:
                    channel = Channel.dial(address, self.identity, "link", _CONNECT_S)
                    with self.tracked(channel):
                        if not channel.peer.key.startswith(target.key or ""):
                            raise LinkError("has another key than the PC that was known there")
                        delay = _FIRST_RETRY_S
                        self._hold(channel, address, linked)
                except LinkError as error:
                    if str(error) != target.problem:
                        log.info("%s %s", address, error)
                    target.problem = str(error)
                    delay = _LAST_RETRY_S if isinstance(error, RefusedError) else delay
            if not target.tried:
                target.tried = True
                self.events.publish(TargetTried())
            if target.wake.wait(_FAR_RETRY_S if any(p.is_far for p in self._linked_to(target)) else delay):
                target.wake.clear()
                delay = _FIRST_RETRY_S
            delay = min(2 * delay, _LAST_RETRY_S)

    def _hold(
        self, channel: Channel, address: Address | None, linked: Callable[[], None] | None = None
    ) -> None:
        """A peer counts as known from its first announcement until its last link ends."""
        link = Link(channel, lambda: ((CARD, self._card), (ANNOUNCEMENT, self._announcement)))
        key = channel.peer.key

        def hear(kind: bytes, body: bytes) -> None:
            if kind == ANNOUNCEMENT:
                self._sight(link, Sighting(self._parse(body), address), sought=linked is not None)
                if linked:
                    linked()
                self.events.publish(PeersChanged())
            elif kind == CARD:
                if link.is_far and not linked and not self.outside:
                    raise LinkError("came across the internet, which this PC does not use")
                link.card = read_card(body, key) if body else None
            elif kind == NOTE and (outside := self.outside):
                outside.hear(link, body)
            elif kind == CALL_BACK:
                self.reverse_dialer.hear(link, body)
            elif kind == SECRET:
                self.events.publish(SecretReceived(key, body))
            elif kind == TWIN and not link.is_far:
                self._seek_twin(body.decode(errors="replace"), channel.host)

        try:
            link.run(hear)
        finally:
            with self._lock:
                if (peer := self._peers.get(key)) and peer.sightings.pop(link, None):
                    peer.refresh() if peer.sightings else self._peers.pop(key)
            self.events.publish(PeersChanged())

    def _sight(self, link: Link, sighting: Sighting[News], sought: bool) -> None:
        key = link.channel.peer.key
        with self._lock:
            if link.channel.secret != self.identity.secret:
                raise LinkError("is in the swarm that this PC has left")
            if key not in self._peers and len(self._peers) >= MAX_PEERS and not sought:
                raise LinkError("is one peer too many")
            peer = self._peers.get(key) or Peer()
            if link not in peer.sightings:
                if len(peer.sightings) >= _MAX_LINKS_PER_PEER:
                    peer.sightings.pop(oldest := next(iter(peer.sightings)))
                    oldest.channel.hang_up()
                for other, seen in peer.sightings.items():
                    if other.channel.run_id != link.channel.run_id:
                        for listener, place in ((link, seen.address), (other, sighting.address)):
                            if place:
                                listener.tell(TWIN, str(place).encode())
                link.poke()
            peer.sightings[link] = sighting
            peer.refresh()
            self._peers[key] = peer

    def _seek_twin(self, place: str, witness: str) -> None:
        """A peer has seen our key at another address. Only meeting it there proves that."""
        if time.monotonic() - self._twin_sought_at > _TWIN_EVERY_S:
            self._twin_sought_at = time.monotonic()
            with suppress(PotluckError, ValueError):
                address = Address.parse(place)
                hosts = ipaddress.ip_address(address.host), ipaddress.ip_address(witness)
                networks = [_LOOPBACK, *(interface.network for interface in local_networks())]
                if any(all(host in network for host in hosts) for network in networks):
                    with self.tracked(Channel.dial(address, self.identity, "lane", _CONNECT_S)):
                        pass
