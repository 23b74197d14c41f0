"""The swarm as this machine sees it: who holds what."""

import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from app.engine import fingerprint
from app.engine.kernels.operations import Kernels
from app.errors import printable
from app.jobs import Job
from app.keys import lasting_key
from app.net.channel import Channel
from app.net.hello import Build, Identity
from app.net.mdns import Mdns
from app.net.membership import IDENTITY_FILE, Membership
from app.net.mesh import Mesh, Peer
from app.options import Discovery, strict_builds
from app.reachability import Reachability
from app.reports import PeerInfo
from app.swarm.messages import Announcement, Holding, encode, read_announcement
from app.swarm.reputation import Reputation
from app.throttle import Throttle

# Longer than mDNS takes to repeat a lost question, and than a peer started with this one takes to listen.
DISCOVERY_S = 3.0
_FIRST_SIGHT_S = 1.0

Neighbour = Peer[dict[str, Holding]]


def this_build() -> Build:
    kernels = Kernels(threads=1)
    return Build(
        fingerprint.ARITHMETIC_VERSION,
        fingerprint.known_answer(kernels),
        fingerprint.source_hash(),
        kernels.name,
        fingerprint.compiler(),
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
        self.reputation = Reputation(config)
        self.changes = Changes()
        self.upload, self.download = Throttle(), Throttle()
        self.serve: Callable[[Channel], None] = lambda channel: None
        self.mesh = Mesh(this_identity(config), encode(Announcement()), read_announcement)
        self.mesh.on_change, self.mesh.on_lane = self._changed, lambda channel: self.serve(channel)
        self.mesh.is_blocked = lambda key: key in self.reputation.bans
        self.membership = Membership(config, self.mesh)
        self.mdns: Mdns | None = None
        self._searching_since = float("-inf")

    def _changed(self) -> None:
        self.changes.notify()
        self.membership.remember_peers()

    def discover(self, wish: Discovery) -> None:
        """May be called again whenever the owner's choice changes."""
        starts = wish.mode != "off" and self.mdns is None
        if starts:
            self.mdns = Mdns(self.mesh)
        elif wish.mode == "off" and self.mdns:
            self.mdns.close()
            self.mdns = None
        if self.membership.seek_members() or starts:
            self.began_searching()

    def set_visible(self, donating: bool) -> None:
        if self.mdns:
            self.mdns.set_visible(donating)

    def reachability(self) -> Reachability:
        return Reachability()

    def diagnose(self, job: Job) -> None:
        self.meet_peers(job)

    def began_searching(self) -> None:
        self._searching_since = time.monotonic()

    def close(self) -> None:
        self.mesh.close()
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
        return [*self.mesh.problems(), *([self.mdns.problem] if self.mdns and self.mdns.problem else [])]

    def hint(self) -> str:
        """To end a message about something that was not found."""
        return "".join(f" Also, {problem}." for problem in self.problems()[:3])

    def meet_peers(self, job: Job) -> None:
        """A node that has only just started gives its neighbours a moment to turn up."""
        self.search(lambda: self.mdns is None, job, _FIRST_SIGHT_S)

    def search(self, found: Callable[[], object], job: Job, patience_s: float = DISCOVERY_S) -> bool:
        """Waits for `found` only while this node is too new to have met its neighbours."""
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
    running = {root: int.from_bytes(holding.running, "little") for root, holding in peer.news.items()}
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
    )
