"""The peers that this machine is linked to, and the addresses that it keeps trying."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from app.net.address import Address
from app.net.channel import Channel
from app.net.errors import LinkError, RefusedError
from app.net.hello import Hello, Identity
from app.net.link import Link
from app.net.listener import Listener

News = TypeVar("News")

MAX_PEERS = 64
_MAX_LINKS_PER_PEER = 4  # both sides may dial at once, and a dead link takes a while to notice
_CONNECT_S = 2.0  # for each of a peer's addresses, of which some lead nowhere
_FIRST_RETRY_S, _LAST_RETRY_S = 0.2, 5.0
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Peer(Generic[News]):
    hello: Hello
    news: News
    addresses: list[Address]
    links: list[Link] = field(default_factory=list)

    @property
    def key(self) -> str:
        return self.hello.key

    @property
    def latency_s(self) -> float:
        return min((link.latency_s for link in self.links), default=float("inf"))

    def __str__(self) -> str:
        return f"{self.hello.name} ({self.addresses[0] if self.addresses else self.key[:8]})"


@dataclass(eq=False)
class _Target:
    addresses: Sequence[Address]
    key: str | None  # who is expected there, if that is known
    tried: bool = False
    problem: str = ""
    dropped: threading.Event = field(default_factory=threading.Event)


class Mesh(Generic[News]):
    """`parse` turns an announcement into news, `changed` hears that peers or their news changed,
    and `serve` answers a peer's requests on a lane until it ends.
    """

    def __init__(
        self,
        identity: Identity,
        announcement: bytes,
        parse: Callable[[bytes], News],
        changed: Callable[[], None],
        serve: Callable[[Channel], None],
    ) -> None:
        self.identity = identity
        self._announcement, self._parse, self._changed, self._serve = announcement, parse, changed, serve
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

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for target in self._targets.values():
                target.dropped.set()
            for channel in self._channels:
                channel.hang_up()
        if self._listener:
            self._listener.close()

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
                target.dropped.set()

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
            if self._closed:
                channel.hang_up()
        try:
            if channel.peer.key == self.identity.key:
                raise RefusedError("is this PC itself")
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
                    self._serve(channel)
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
        while not target.dropped.is_set():
            for address in target.addresses:
                if target.key in self._peers:
                    target.problem = ""
                    break
                try:
                    channel = Channel.dial(address, self.identity, "link", _CONNECT_S)
                    with self._tracked(channel):
                        delay = _FIRST_RETRY_S
                        self._hold(channel, address, target)
                except LinkError as error:
                    if str(error) != target.problem:
                        log.info("%s %s", address, error)
                    target.problem = str(error)
                    delay = _LAST_RETRY_S if isinstance(error, RefusedError) else delay
            if not target.tried:
                target.tried = True
                self._changed()
            target.dropped.wait(delay)
            delay = min(2 * delay, _LAST_RETRY_S)

    def _hold(self, channel: Channel, address: Address | None, target: _Target | None = None) -> None:
        """A peer counts as known from its first announcement until its last link ends."""
        link, key = Link(channel, lambda: self._announcement), channel.peer.key

        def hear(announcement: bytes) -> None:
            news = self._parse(announcement)
            with self._lock:
                if key not in self._peers and len(self._peers) >= MAX_PEERS and not target:
                    raise LinkError("is one peer too many")
                peer = self._peers.setdefault(key, Peer(channel.peer, news, []))
                peer.news = news
                if link not in peer.links:
                    if len(peer.links) >= _MAX_LINKS_PER_PEER:
                        raise LinkError("has too many links")
                    peer.hello, peer.links = channel.peer, [*peer.links, link]
                    link.poke()
                    if address:
                        others = [known for known in peer.addresses if known != address]
                        peer.addresses = [address, *others][:_MAX_LINKS_PER_PEER]
            if target:
                target.tried, target.problem = True, ""
            self._changed()

        try:
            link.run(hear)
        finally:
            with self._lock:
                if peer := self._peers.get(key):
                    peer.links = [other for other in peer.links if other is not link]
                    if not peer.links:
                        del self._peers[key]
            self._changed()
