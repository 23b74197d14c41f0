"""The swarm as this machine sees it: who holds what."""

import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from app.config.keys import lasting_key
from app.engine import self_test
from app.engine.kernels.operations import Kernels
from app.host.firewall import Firewall
from app.jobs import Job
from app.messages.message import printable
from app.net.discovery.bootstrap import BootstrapServers
from app.net.discovery.topics import Topics
from app.net.mesh.membership import IDENTITY_FILE, Membership
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.transport.address import outgoing_host
from app.net.transport.channel import Channel
from app.net.transport.handshake import Build, Identity
from app.schema.reachability import INTERNET_FILE, MAPPING_FILE, FirewallState, Reachability
from app.schema.requests import Discovery, strict_builds
from app.schema.results import PeerInfo
from app.swarm.peers.bans import BanList
from app.swarm.peers.protocol import Announcement, Holding, encode, read_announcement
from app.swarm.peers.topics import Outline, interests
from app.swarm.peers.wantlist import Wantlist
from app.throttle import Throttle

if TYPE_CHECKING:
    from app.net.discovery.mdns import Mdns
    from app.net.internet import Internet
    from app.net.nat.portmap import PortMapper

# Longer than mDNS takes to repeat a lost question, and than a peer started with this one takes to listen.
DISCOVERY_S = 3.0
_FIRST_SIGHT_S = 1.0
_BROWSING_S = 10.0  # to join the DHT, look a topic up and connect
_INTERNET_S = 20.0  # the same, and then a card and a punch
_FIRST_MEMBER_S = 60.0  # for a member to read this machine's card as well
# For an old wish. It is rare, since a reply that can do without the missing holders waits too.
_SECOND_LOOK_S, _SECOND_LOOK_EVERY_S = 5.0, 300.0
_MENDING_S = 30.0  # to notice a dead link, and to make another
_DIAGNOSIS_S = 25.0

Neighbour = Peer[dict[str, Holding]]


def this_build() -> Build:
    kernels = Kernels(threads=1)
    return Build(
        self_test.ARITHMETIC_VERSION,
        self_test.known_answer(kernels),
        self_test.source_hash(),
        kernels.name,
        self_test.compiler(),
    )


def this_identity(folder: Path) -> Identity:
    name = printable(socket.gethostname())[:64]
    return Identity(lasting_key(folder / IDENTITY_FILE), name, this_build(), strict_builds())


class Changes:
    """Lets threads sleep until something that they may care about has happened."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.count = 0

    def notify(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, seen: int, timeout_s: float | None) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self.count != seen, timeout_s)


class Network:
    def __init__(self, config: Path, data: Path) -> None:
        self.reputation = BanList(config)
        self.changes = Changes()
        self.is_alone = False
        self.upload, self.download = Throttle(), Throttle()
        self.serve: Callable[[Channel], None] = lambda channel: None
        self.mesh = Mesh(this_identity(config), encode(Announcement()), read_announcement)
        self.mesh.on_change, self.mesh.on_lane = self._changed, lambda channel: self.serve(channel)
        self.mesh.is_blocked = lambda key: self.is_alone or key in self.reputation.bans
        self.membership = Membership(config, self.mesh)
        self.mdns: Mdns | None = None
        self._internet: Internet | None = None
        self._mapper: PortMapper | None = None
        self._data, self._mapping_file = data, data / MAPPING_FILE
        self._wishes = Wantlist()
        self._firewall = Firewall()
        self._firewall_was: FirewallState = ""
        self._interests_at, self._last_interests = (-1, 0), Topics()
        self._searching_since = self._wished_at = self._second_look_at = float("-inf")

    def _changed(self) -> None:
        if (mdns := self.mdns) and mdns.beckon():
            self.began_searching()
        self.changes.notify()
        self.membership.remember_peers()
        if internet := self._internet:
            internet.wake()

    def set_alone(self, alone: bool) -> None:
        was_alone, self.is_alone = self.is_alone, alone
        if alone:
            self.membership.forget_members()
        if alone != was_alone:
            self.mesh.start_afresh()

    def discover(self, wish: Discovery) -> None:
        """May be called again whenever the owner's choice changes."""
        self._use_internet(wish)
        starts = wish.mode != "off" and self.mdns is None
        if starts:
            from app.net.discovery.mdns import Mdns  # slow to import

            self.mdns = Mdns(self.mesh, lambda: bool(self._firewall.state()))
        elif wish.mode == "off" and self.mdns:
            self.mdns.close()
            self.mdns = None
        if (not self.is_alone and self.membership.seek_members()) or starts:
            self.began_searching()

    def _use_internet(self, wish: Discovery) -> None:
        servers = BootstrapServers.parse(wish.stun, wish.dht_bootstrap) if wish.mode == "internet" else None
        if (internet := self._internet) and internet.servers != servers:
            self._internet, self.membership.outside_addresses = None, tuple
            internet.close()
            self.changes.notify()
        if servers and not self._internet:
            from app.net.internet import Internet  # its libraries cost time and memory

            self._internet = Internet(
                self.mesh,
                self.membership,
                self._port_mapper(),
                self._data / INTERNET_FILE,
                servers,
                self._interests,
                self.changes.notify,
            )
            self._internet.start()
            self.membership.outside_addresses = self._internet.addresses
            self.began_searching()
            self.changes.notify()
        if self._internet:
            self._internet.set_relay_limit(wish.relay_limit)
        elif not self._mapper and self._mapping_file.exists():
            self._port_mapper().aim(outgoing_host(socket.AF_INET), None)  # a crash has left one behind

    def _port_mapper(self) -> "PortMapper":
        from app.net.nat.portmap import PortMapper

        label = f"Potluck {self.mesh.identity.key[:8]}"
        self._mapper = self._mapper or PortMapper(self._mapping_file, label)
        return self._mapper

    def want(self, root: str, chunks: int = 0, experts: int = 0, experts_per_layer: int = 0) -> None:
        """Has the model's holders looked for on the internet, and with its sizes, holders of every part."""
        if self._wishes.add(root, Outline(chunks, experts, experts_per_layer)):
            self._wished_at, self._interests_at = time.monotonic(), (-1, 0)
            if internet := self._internet:
                internet.wake()

    def _interests(self) -> Topics:
        # Wishes also run out while nothing changes.
        if (now := (self.changes.count, int(time.monotonic() / 60))) != self._interests_at:
            self._interests_at, own = now, read_announcement(self.mesh.announcement)
            neighbours = [(peer.key, peer.news) for peer in self.peers()]
            self._last_interests = interests(own, self._wishes.outlines(own), neighbours)
        return self._last_interests

    @property
    def mending_s(self) -> float:
        """How much longer than on a LAN a lost donor may take to come back."""
        return _MENDING_S if self._is_online() else 0.0

    def _is_online(self) -> bool:
        return self.reachability().state not in ("off", "offline")

    def set_visible(self, donating: bool) -> None:
        if self.mdns:
            self.mdns.set_visible(donating)

    def reachability(self) -> Reachability:
        internet = self._internet
        return internet.reachability if internet else Reachability()

    def firewall(self) -> FirewallState:
        """It counts as blocked only where peers should come in: by Windows' rules, or by a peer's word."""
        state, address = self._firewall.state(), self.mesh.address
        if state != self._firewall_was:
            self._firewall_was = state
            self.mesh.reverse_dialer.shut_out.clear()
        if self.mesh.reverse_dialer.is_shut_in():
            return "blocked"
        return "" if state == "blocked" and (not address or address.host.startswith("127.")) else state

    def diagnose(self, job: Job) -> None:
        internet, deadline = self._internet, time.monotonic() + _DIAGNOSIS_S
        have_ended = internet.check_again() if internet else lambda: True
        self._meet_far_peer(lambda peer: True, job)  # which can test this PC
        while not have_ended() and time.monotonic() < deadline:
            job.sleep(0.1)

    def began_searching(self) -> None:
        self._searching_since = time.monotonic()

    def close(self) -> None:
        if self._internet:
            self._internet.close()
        self.mesh.close()
        if self._mapper:
            self._mapper.close()
        if self.mdns:
            self.mdns.close()

    def peers(self) -> list[Neighbour]:
        """Those that are believed, nearest first."""
        return [peer for peer in self.mesh.peers() if peer.key not in self.reputation.bans]

    def holders(self, root: str) -> list[tuple[Neighbour, Holding]]:
        return [(peer, holding) for peer in self.peers() if (holding := peer.news.get(root))]

    def ban(self, peer: Neighbour, reason: str) -> None:
        self.reputation.ban(peer.key, f"{printable(str(peer))} {reason}")
        self.mesh.expel(peer.key)
        self.changes.notify()

    def set_blocked(self, key: str, blocked: bool) -> None:
        if blocked:
            self.reputation.ban(key, "blocked by you")
            self.mesh.expel(key)
        else:
            self.reputation.pardon(key)
        self.changes.notify()

    def problems(self) -> list[str]:
        mdns, internet = self.mdns, self._internet
        return [
            *(internet.problems() if internet else ()),
            *self.mesh.problems(),
            *([mdns.problem] if mdns and mdns.problem else []),
        ]

    def hint(self) -> str:
        """To end a message about something that was not found."""
        return "".join(f" Also, {problem}." for problem in self.problems()[:3])

    def meet_peers(self, job: Job) -> None:
        """A node that has only just started gives its neighbours a moment to turn up."""
        self._search_nearby(lambda: self.mdns is None, job, _FIRST_SIGHT_S)

    def meet_donors(self, job: Job) -> None:
        """The same, and on the internet the longer time that the first donors take."""
        self._meet_far_peer(lambda peer: bool(peer.news), job)

    def _meet_far_peer(self, suits: Callable[[Neighbour], bool], job: Job) -> None:
        self.meet_peers(job)
        while self._is_online() and (age := time.monotonic() - self._searching_since) < _BROWSING_S:
            if age > DISCOVERY_S and any(peer.is_far and suits(peer) for peer in self.peers()):
                return
            job.sleep(0.1)

    def search(self, found: Callable[[], object], job: Job, patience_s: float = DISCOVERY_S) -> bool:
        """Waits for `found` only while this node, or its wish, is too new for it to have met the holders."""
        is_told, started = False, time.monotonic()
        if (internet := self._internet) and not self._is_looking() and not found():
            internet.hurry()
            if started - self._second_look_at > _SECOND_LOOK_EVERY_S:
                self._second_look_at = started
        while self._is_looking():
            seen = self.changes.count
            if found():
                return True
            if not is_told and time.monotonic() - self._searching_since > _BROWSING_S and not self.peers():
                job.notify("Still looking for other PCs on the internet.")
                is_told = True
            job.check()
            self.changes.wait(seen, 0.1)
        return self._search_nearby(found, job, patience_s)

    def _is_looking(self) -> bool:
        if not (internet := self._internet) or not self._is_online():
            return False
        is_alone = self.membership.is_private and not self.peers() and not internet.problems()
        age = time.monotonic() - max(self._searching_since, self._wished_at)
        looks_again = time.monotonic() - self._second_look_at < _SECOND_LOOK_S
        return looks_again or age < (_FIRST_MEMBER_S if is_alone else _INTERNET_S)

    def _search_nearby(self, found: Callable[[], object], job: Job, patience_s: float) -> bool:
        while True:
            seen = self.changes.count
            age = time.monotonic() - self._searching_since
            if self.mesh.is_settled() or age > max(patience_s, DISCOVERY_S) + DISCOVERY_S:
                if found():
                    return True
                if age > patience_s:
                    return False
            job.check()
            self.changes.wait(seen, 0.1)


def describe_peer(peer: Neighbour) -> PeerInfo:
    running = {
        root: 0 if holding.layout and holding.layout.is_dense else int.from_bytes(holding.running, "little")
        for root, holding in peer.news.items()
    }
    layers = {root: int.from_bytes(holding.layers, "little") for root, holding in peer.news.items()}
    slow = {
        root: running[root] & int.from_bytes(holding.slow_share, "little")
        for root, holding in peer.news.items()
    }
    return PeerInfo(
        peer.hello.name,
        peer.key,
        str(peer.addresses[0]) if peer.addresses else "",
        round(min(peer.latency_s, 60) * 1000, 2),
        peer.hello.build.isa,
        {root: bits.bit_count() for root, bits in running.items()},
        {root: bits.bit_count() for root, bits in slow.items() if bits},
        peer.way,
        {root: bits.bit_count() for root, bits in layers.items() if bits},
    )
