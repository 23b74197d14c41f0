"""Builds the parts through which a node deals with its peers. Other code takes the parts that it needs."""

from pathlib import Path

from app.clock import Clock
from app.events import EventBus
from app.net.mesh.membership import Membership
from app.net.mesh.mesh import Mesh
from app.swarm.events import BansChanged
from app.swarm.peers.admission import AdmissionPolicy
from app.swarm.peers.bans import BanList
from app.swarm.peers.discovery import PeerDiscovery
from app.swarm.peers.identity import this_identity
from app.swarm.peers.interests import Interests
from app.swarm.peers.precedence import Precedence
from app.swarm.peers.protocol import Announcement, encode, read_announcement
from app.swarm.peers.request_router import RequestRouter
from app.swarm.peers.search import PeerSearch
from app.swarm.peers.view import PeerView
from app.swarm.peers.work_received import WorkReceived
from app.throttle import Throttle


class Network:
    def __init__(self, config: Path, data: Path, clock: Clock) -> None:
        self.events = events = EventBus()
        self.upload, self.download = Throttle(), Throttle()
        self.bans = BanList(config, events, clock)
        self.work = WorkReceived(data, self.bans, events, clock)
        self.precedence = Precedence(self._is_member, self.work.tokens, clock)
        self.admission = AdmissionPolicy(self.bans, self.precedence)
        self.requests = RequestRouter()
        self.mesh = mesh = Mesh(
            this_identity(config),
            encode(Announcement()),
            read_announcement,
            events,
            self.admission,
            self.requests,
        )
        events.on(BansChanged, lambda event: mesh.expel_blocked())
        self.view = PeerView(mesh, self.bans, events, self.work)
        self.membership = Membership(config, mesh)
        interests = Interests(mesh, self.view, events, clock)
        self.discovery = PeerDiscovery(mesh, self.membership, self.admission, interests, events, data, clock)
        self.search = PeerSearch(mesh, self.membership, self.view, self.discovery, interests, events, clock)

    def _is_member(self, key: str) -> bool:
        """In a private swarm every caller is one. In the open swarm, the PCs that the owner named are."""
        return self.membership.is_private or self.mesh.targets.was_named(key)

    def close(self) -> None:
        self.work.save()
        self.discovery.close()
