"""The swarm as this machine sees it: its peers, and what each of them holds."""

import copy
import threading
from collections.abc import Collection

from app.events import EventBus, Subscription
from app.messages.message import Message, printable
from app.messages.net import LinkCode, NetCode
from app.net.mesh.events import PeersChanged
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.transport.channel import Channel
from app.schema.results import PeerInfo
from app.swarm.events import BansChanged, HoldersChanged
from app.swarm.peers.bans import BanList
from app.swarm.peers.capabilities import capabilities_of, missing_operations, usable_part
from app.swarm.peers.protocol import Holding
from app.swarm.peers.work_received import WorkReceived

Neighbour = Peer[dict[str, Holding]]


class PeerView:
    """Leaves out the banned. Publishes HoldersChanged for each model whose holders differ from before."""

    def __init__(
        self, mesh: Mesh[dict[str, Holding]], bans: BanList, events: EventBus, work: WorkReceived
    ) -> None:
        self.work = work  # that the peers have done for this machine
        self._mesh, self._bans, self._events = mesh, bans, events
        self._only: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        self._needed_sets: dict[str, frozenset[str]] = {}
        self._known: dict[tuple[str, Neighbour], object] = {}
        events.on(PeersChanged, lambda event: self._publish_differences())
        events.on(BansChanged, lambda event: self._publish_differences())

    def peers(self) -> list[Neighbour]:
        """Nearest first."""
        return [peer for peer in self._mesh.peers() if self.shows(peer.key)]

    def peer(self, key: str) -> Neighbour | None:
        return self._mesh.peer(key) if self.shows(key) else None

    def shows(self, key: str) -> bool:
        return key not in self._bans and (not self._only or key in self._only)

    def limited_to(self, keys: Collection[str]) -> "PeerView":
        """A view for one reply, with no peers but these. Without keys, it is this view."""
        if not keys:
            return self
        limited = copy.copy(self)
        limited._only = frozenset(keys)
        return limited

    def holders(self, root: str) -> list[tuple[Neighbour, Holding]]:
        """Nearest first. A peer that lacks an operation which the model needs is passed over."""
        return [
            (peer, usable_part(holding, self.shared_capabilities(peer)))
            for peer in self.peers()
            if (holding := peer.announced.get(root)) and not self._missing_operations(root, peer)
        ]

    def shared_capabilities(self, peer: Neighbour) -> set[str]:
        return set(self._mesh.identity.capabilities or ()).intersection(capabilities_of(peer.hello))

    def require_operations(self, root: str, sets: frozenset[str]) -> None:
        """Tells the view which operation sets a model needs, once its pack has been read."""
        if sets and root not in self._needed_sets:
            with self._lock:
                self._needed_sets = self._needed_sets | {root: sets}
            self._events.publish(HoldersChanged(root))

    def problems(self, wanted: str = "") -> list[Message]:
        """Names the holders that are passed over, and any peer that could not run the `wanted` root."""
        return [
            NetCode.ABOUT_PEER(peer=peer, problem=problem)
            for root in self._needed_sets
            for peer in self.peers()
            if (root in peer.announced or root == wanted)
            and (problem := self._missing_operations(root, peer))
        ]

    def _missing_operations(self, root: str, peer: Neighbour) -> Message | None:
        needed = self._needed_sets.get(root, ())
        return missing_operations(root, needed, self._mesh.identity.build, peer.hello.build)

    def watch_holders(self, root: str) -> Subscription:
        return self._events.subscribe(HoldersChanged(root))

    def open_channel(self, peer: Neighbour) -> Channel:
        """A new connection for requests to the peer. The caller closes it."""
        return self._mesh.open_channel(peer)

    def ban(self, peer: Neighbour, reason: Message) -> None:
        about, lied = NetCode.ABOUT_PEER(peer=peer, problem=reason), reason.code is LinkCode.WRONG_RESULT
        self._bans.ban(peer.key, about, printable(peer.hello.name), lied)

    def _publish_differences(self) -> None:
        with self._lock:
            now: dict[tuple[str, Neighbour], object] = {
                (root, peer): (holding, peer.is_far, peer.hello.build, peer.hello.capabilities)
                for peer in self.peers()
                for root, holding in peer.announced.items()
            }
            before, self._known = self._known, now
        for root in {entry[0] for entry in before.keys() | now.keys() if before.get(entry) != now.get(entry)}:
            self._events.publish(HoldersChanged(root))


def describe_peer(peer: Neighbour) -> PeerInfo:
    running = {
        root: 0 if holding.layout and holding.layout.is_dense else int.from_bytes(holding.running, "little")
        for root, holding in peer.announced.items()
    }
    layers = {root: int.from_bytes(holding.layers, "little") for root, holding in peer.announced.items()}
    slow = {
        root: running[root] & int.from_bytes(holding.slow_share, "little")
        for root, holding in peer.announced.items()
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
