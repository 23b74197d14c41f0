"""Keeps the topics that internet mode offers and looks for up to date."""

from typing import Any

from app.clock import Clock
from app.events import EventBus
from app.net.discovery.topics import Topics
from app.net.mesh.events import PeersChanged
from app.net.mesh.mesh import Mesh
from app.swarm.events import BansChanged
from app.swarm.peers.protocol import read_announcement
from app.swarm.peers.topics import ModelSize, interests
from app.swarm.peers.view import PeerView
from app.swarm.peers.wantlist import Wantlist

_FRESH_S = 60.0  # wanted models expire even while nothing else changes


class Interests:
    """Internet mode's TopicSource."""

    def __init__(self, mesh: Mesh[Any], view: PeerView, events: EventBus, clock: Clock) -> None:
        self._mesh, self._view, self._clock, self._wantlist = mesh, view, clock, Wantlist(clock)
        self._changes = events.subscribe(PeersChanged, BansChanged)
        self._topics, self._announcement, self._made_at = Topics(), b"", float("-inf")

    def add(self, root: str, size: ModelSize) -> bool:
        """True if there is something new to look for."""
        if is_new := self._wantlist.add(root, size):
            self._changes.wake()
        return is_new

    def topics(self) -> Topics:
        announcement, now = self._mesh.announcement, self._clock.monotonic()
        if self._changes.take() or announcement != self._announcement or now - self._made_at > _FRESH_S:
            own = read_announcement(announcement)
            neighbours = [(peer.key, peer.announced) for peer in self._view.peers()]
            self._topics = interests(own, self._wantlist.sizes(own), neighbours)
            self._announcement, self._made_at = announcement, now
        return self._topics
