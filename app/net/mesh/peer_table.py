"""The peers that this machine is linked to."""

import threading
import time
from typing import Generic

from app.messages.net import LinkCode
from app.net.mesh.interfaces import Admission
from app.net.mesh.link import DUPLICATE_KEY, Link
from app.net.mesh.peer import Announced, LinkState, Peer
from app.net.transport.errors import LinkError
from app.net.transport.handshake import Identity

MAX_PEERS = 64  # on top come those that this machine dialled itself, favoured ones, and guests
MAX_GUESTS, GUEST_TURN_S = 4, 180.0  # a guest keeps its place for at least so long
_MAX_LINKS_PER_PEER = 4  # both sides may dial at once, and a dead link takes a while to notice


class PeerTable(Generic[Announced]):
    """A peer is listed from its first announcement until its last link ends."""

    def __init__(self, identity: Identity, admission: Admission) -> None:
        self._identity, self._admission = identity, admission
        self._guests: dict[str, float] = {}  # since when, oldest first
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
                self._admit_beyond_limit(key)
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

    def _admit_beyond_limit(self, key: str) -> None:
        """Links last for as long as both PCs run, so without guests a newcomer would never get a turn."""
        is_favoured, now = self._admission.is_favoured, time.monotonic()
        if is_favoured(key) and len(self._peers) < 2 * MAX_PEERS:
            return
        guests = self._guests = {
            it: at for it, at in self._guests.items() if it in self._peers and not is_favoured(it)
        }
        if len(guests) >= MAX_GUESTS:
            if now - guests[oldest := next(iter(guests))] < GUEST_TURN_S:
                raise LinkError(LinkCode.TOO_MANY_PEERS())
            del guests[oldest]
            self._peers[oldest].hang_up()
        guests[key] = now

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
