"""The peers that this machine is linked to."""

import threading
from typing import Generic

from app.messages.net import LinkCode
from app.net.mesh.link import DUPLICATE_KEY, Link
from app.net.mesh.peer import Announced, LinkState, Peer
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Identity

MAX_PEERS = 64  # beyond these, only peers that this machine dialled itself are added
_MAX_LINKS_PER_PEER = 4  # both sides may dial at once, and a dead link takes a while to notice


class PeerTable(Generic[Announced]):
    """A peer is listed from its first announcement until its last link ends."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._lock = threading.Lock()
        self._peers: dict[str, Peer[Announced]] = {}

    def get(self, key: str) -> Peer[Announced] | None:
        return self._peers.get(key)

    def nearest_first(self) -> list[Peer[Announced]]:
        with self._lock:
            return sorted(self._peers.values(), key=lambda peer: peer.latency_s)

    def clear(self) -> None:
        with self._lock:
            self._peers = {}

    def update(self, link: Link, state: LinkState[Announced], was_sought: bool) -> None:
        key = link.channel.peer.key
        with self._lock:
            if link.channel.secret != self._identity.secret:
                raise LinkError(LinkCode.LEFT_SWARM())
            if key not in self._peers and len(self._peers) >= MAX_PEERS and not was_sought:
                raise LinkError(LinkCode.TOO_MANY_PEERS())
            peer = self._peers.get(key) or Peer()
            if link not in peer.link_states:
                if len(peer.link_states) >= _MAX_LINKS_PER_PEER:
                    peer.link_states.pop(oldest := next(iter(peer.link_states)))
                    oldest.channel.hang_up()
                _report_duplicate_key(peer, link, state)
                link.wake()
            peer.link_states[link] = state
            peer.refresh()
            self._peers[key] = peer

    def remove(self, link: Link) -> None:
        key = link.channel.peer.key
        with self._lock:
            if (peer := self._peers.get(key)) and peer.link_states.pop(link, None):
                if peer.link_states:
                    peer.refresh()
                else:
                    del self._peers[key]


def _report_duplicate_key(peer: Peer[Announced], link: Link, state: LinkState[Announced]) -> None:
    """Tells two processes that hold the same key of each other's address."""
    for other, other_state in peer.link_states.items():
        if other.channel.run_id != link.channel.run_id:
            for recipient, address in ((link, other_state.address), (other, state.address)):
                if address:
                    recipient.tell(DUPLICATE_KEY, str(address).encode())
