"""The peers that this machine is linked to, and the addresses that it keeps trying."""

import ipaddress
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from app.errors import PotluckError
from app.net.address import Address, local_networks
from app.net.channel import Channel
from app.net.errors import LinkError, RefusedError
from app.net.hello import Identity
from app.net.link import ANNOUNCEMENT, SECRET, TWIN, Link
from app.net.listener import Listener

News = TypeVar("News")

MAX_PEERS = 64
_MAX_LINKS_PER_PEER = 4  # both sides may dial at once, and a dead link takes a while to notice
_CONNECT_S = 2.0  # for each of a peer's addresses, of which some lead nowhere
_TWIN_EVERY_S = 10.0
_LOOPBACK = ipaddress.IPv4Network("127.0.0.0/8")
_FIRST_RETRY_S, _LAST_RETRY_S = 0.2, 3.0
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Sighting(Generic[News]):
    news: News
    address: Address | None


class Peer(Generic[News]):
    """A key. If two processes hold it, as just after a restart, the one that linked last counts."""

    def __init__(self) -> None:
        self.sightings: dict[Link, _Sighting[News]] = {}
        self.links: list[Link] = []

    def refresh(self) -> None:
        newest = next(reversed(self.sightings))
        self.links = [link for link in self.sightings if link.channel.run_id == newest.channel.run_id]
        self.hello, self.news = newest.channel.peer, self.sightings[newest].news
        self.addresses = list(
            dict.fromkeys(filter(None, (self.sightings[link].address for link in self.links)))
        )

    @property
    def key(self) -> str:
        return self.hello.key

    @property
    def latency_s(self) -> float:
        return min((link.latency_s for link in self.links), default=float("inf"))

    def probe(self) -> float:
        """Asks for a sign of life, and returns when the last one came."""
        for link in self.links:
            link.probe()
        return max(link.heard_at for link in self.links)

    def __str__(self) -> str:
        return f"{self.hello.name} ({self.addresses[0] if self.addresses else self.key[:8]})"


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


def _ignore(*arguments: object) -> None:
    pass


class Mesh(Generic[News]):
    def __init__(self, identity: Identity, announcement: bytes, parse: Callable[[bytes], News]) -> None:
        self.identity, self._announcement, self._parse = identity, announcement, parse
        self.on_change: Callable[[], None] = _ignore  # of the peers or their news
        self.on_lane: Callable[[Channel], None] = _ignore  # answers requests until the lane ends
        self.on_secret: Callable[[str, bytes], None] = _ignore  # from that key
        self.on_twin: Callable[[str], None] = _ignore  # this machine should give up that key
        self.is_blocked: Callable[[str], bool] = lambda key: False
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
        self._listener = Listener(address, self._answer)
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

    def start_afresh(self) -> None:
        """Ends every connection, because this machine's key, port or swarm has changed."""
        with self._lock:
            self._peers = {}
            for channel in self._channels:
                channel.hang_up()
            for target in self._targets.values():
                target.tried = False
                target.wake.set()
        self.on_change()

    def expel(self, key: str) -> None:
        with self._lock:
            for channel in self._channels:
                if channel.peer.key == key:
                    channel.hang_up()

    def hand_out(self, secret: bytes) -> bool:
        peers = [peer for peer in self.peers() if not self.is_blocked(peer.key)]
        for peer in peers:
            peer.links[-1].tell(SECRET, secret)
        return bool(peers)

    def peers(self) -> list[Peer[News]]:
        """Nearest first."""
        with self._lock:
            return sorted(self._peers.values(), key=lambda peer: peer.latency_s)

    def problems(self) -> list[str]:
        with self._lock:
            return [f"{t.addresses[0]} {t.problem}" for t in self._targets.values() if t.problem]

    def is_settled(self) -> bool:
        """Whether every known address has been tried once."""
        with self._lock:
            return all(target.tried for target in self._targets.values())

    def announce(self, announcement: bytes) -> None:
        with self._lock:
            self._announcement = announcement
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

    def open_lane(self, peer: Peer[News]) -> Channel:
        """The caller closes it."""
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
    def _tracked(self, channel: Channel) -> Iterator[None]:
        with self._lock:
            self._channels.add(channel)
            if self._closed or (channel.secret, channel.own_port) != (
                self.identity.secret,
                self.identity.port,
            ):
                channel.hang_up()
        try:
            if channel.run_id == self.identity.static.public:
                raise RefusedError("is this PC itself")
            if channel.peer.key == self.identity.key:
                if self.identity.static.public > channel.run_id:
                    self.on_twin(channel.peer.key)
                raise LinkError("has this PC's identity, so one of the two is taking a new one")
            if self.is_blocked(channel.peer.key):
                raise RefusedError("is blocked")
            yield
        finally:
            with self._lock:
                self._channels.discard(channel)
            channel.close()

    def _answer(self, connection: socket.socket) -> None:
        try:
            channel = Channel(connection, self.identity, None)
            with self._tracked(channel):
                if channel.peer.purpose == "lane":
                    self.on_lane(channel)
                else:
                    self._hold(
                        channel, Address(channel.host, channel.peer.port) if channel.peer.port else None
                    )
        except RefusedError as error:
            log.warning("a caller %s", error)
        except LinkError as error:
            log.debug("a caller %s", error)

    def _pursue(self, target: _Target) -> None:
        delay = _FIRST_RETRY_S
        while not target.dropped:
            for address in target.addresses:
                if target.key and any(key.startswith(target.key) for key in list(self._peers)):
                    target.problem = ""
                    break
                try:
                    channel = Channel.dial(address, self.identity, "link", _CONNECT_S)
                    with self._tracked(channel):
                        if not channel.peer.key.startswith(target.key or ""):
                            raise LinkError("has another key than the PC that was known there")
                        delay = _FIRST_RETRY_S
                        self._hold(channel, address, target)
                except LinkError as error:
                    if str(error) != target.problem:
                        log.info("%s %s", address, error)
                    target.problem = str(error)
                    delay = _LAST_RETRY_S if isinstance(error, RefusedError) else delay
            if not target.tried:
                target.tried = True
                self.on_change()
            if target.wake.wait(delay):
                target.wake.clear()
                delay = _FIRST_RETRY_S
            delay = min(2 * delay, _LAST_RETRY_S)

    def _hold(self, channel: Channel, address: Address | None, target: _Target | None = None) -> None:
        """A peer counts as known from its first announcement until its last link ends."""
        link, key = Link(channel, lambda: self._announcement), channel.peer.key

        def hear(kind: bytes, body: bytes) -> None:
            if kind == ANNOUNCEMENT:
                self._sight(link, _Sighting(self._parse(body), address), sought=target is not None)
                if target:
                    target.tried, target.problem = True, ""
                self.on_change()
            elif kind == SECRET:
                self.on_secret(key, body)
            elif kind == TWIN:
                self._seek_twin(body.decode(errors="replace"), channel.host)

        try:
            link.run(hear)
        finally:
            with self._lock:
                if (peer := self._peers.get(key)) and peer.sightings.pop(link, None):
                    peer.refresh() if peer.sightings else self._peers.pop(key)
            self.on_change()

    def _sight(self, link: Link, sighting: _Sighting[News], sought: bool) -> None:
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
                    with self._tracked(Channel.dial(address, self.identity, "lane", _CONNECT_S)):
                        pass
