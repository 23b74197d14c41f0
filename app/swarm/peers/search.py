"""Waits for peers and models to turn up, but only for as long as discovery may still find them."""

from collections.abc import Callable
from typing import Any

from app.clock import Clock
from app.events import EventBus, Subscription
from app.jobs import Job
from app.messages.common import NO_MESSAGE
from app.messages.message import Message
from app.messages.net import NetCode
from app.net.mesh.events import PeersChanged, TargetTried
from app.net.mesh.membership import Membership
from app.net.mesh.mesh import Mesh
from app.swarm.peers.discovery import PeerDiscovery
from app.swarm.peers.interests import Interests
from app.swarm.peers.topics import ModelSize
from app.swarm.peers.view import Neighbour, PeerView

# Longer than mDNS takes to repeat a lost question, and than a peer started with this one takes to listen.
DISCOVERY_S = 3.0
_FIRST_SIGHT_S = 1.0
_BROWSING_S = 10.0  # to join the DHT, look a topic up and connect
_INTERNET_S = 20.0  # the same, and then to read a peer's contact and punch a hole
_FIRST_MEMBER_S = 60.0  # for a member to read this machine's contact as well
# For a model that was wanted long ago. It is rare, since it also delays a reply that needs no more holders.
_SECOND_LOOK_S, _SECOND_LOOK_EVERY_S = 5.0, 300.0
_RECONNECT_S = 30.0  # to notice a dead link, and to make another
_DIAGNOSIS_S = 25.0
_POLL_S = 0.1  # for cancellation and deadlines, which publish no event


class PeerSearch:
    def __init__(
        self,
        mesh: Mesh[Any],
        membership: Membership,
        view: PeerView,
        discovery: PeerDiscovery,
        interests: Interests,
        events: EventBus,
        clock: Clock,
    ) -> None:
        self._mesh, self._membership, self._view, self._clock = mesh, membership, view, clock
        self._discovery, self._interests, self._events = discovery, interests, events
        self._wanted_at = self._second_look_at = float("-inf")

    def want(self, root: str, chunks: int = 0, experts: int = 0, experts_per_layer: int = 0) -> None:
        """Looks for the model's holders on the internet. Given its sizes, looks for holders of every part."""
        if self._interests.add(root, ModelSize(chunks, experts, experts_per_layer)):
            self._wanted_at = self._clock.monotonic()
            if internet := self._discovery.internet:
                internet.wake()

    @property
    def reconnect_s(self) -> float:
        """How much longer than on a LAN a lost donor may take to come back."""
        return _RECONNECT_S if self._discovery.is_online else 0.0

    def hint(self, root: str = "") -> Message:
        """To end a message about something that was not found, such as PCs to run that model."""
        # A member that is too old for a model may never have taken it up. A stranger need not have.
        wanted = root if self._membership.is_private else ""
        problems = [*self._view.problems(wanted), *self._discovery.problems()][:3]
        return NetCode.ALSO(problems=problems) if problems else NO_MESSAGE

    def meet_peers(self, job: Job) -> None:
        """A node that has only just started gives its neighbours a moment to turn up."""
        self._wait_nearby(lambda: self._discovery.mdns is None, job, _FIRST_SIGHT_S)

    def meet_donors(self, job: Job) -> None:
        """The same, and on the internet the longer time that the first donors take."""
        self._meet_far_peer(lambda peer: bool(peer.announced), job)

    def diagnose(self, job: Job) -> None:
        """Tests anew how this machine can be reached, and waits for the results."""
        internet, deadline = self._discovery.internet, self._clock.monotonic() + _DIAGNOSIS_S
        have_ended = internet.check_again() if internet else lambda: True
        self._meet_far_peer(lambda peer: True, job)  # which can test this PC
        while not have_ended() and self._clock.monotonic() < deadline:
            job.sleep(_POLL_S)

    def wait_for(self, found: Callable[[], object], job: Job, patience_s: float = DISCOVERY_S) -> bool:
        """Waits only while this node, or its interest in a model, is too new to have met the holders."""
        is_told, started, changes = False, self._clock.monotonic(), self._subscribe()
        if (internet := self._discovery.internet) and not self._is_looking() and not found():
            internet.hurry()
            if started - self._second_look_at > _SECOND_LOOK_EVERY_S:
                self._second_look_at = started
        while self._is_looking():
            changes.take()
            if found():
                return True
            if not is_told and self._age_s() > _BROWSING_S and not self._view.peers():
                job.notify(NetCode.STILL_LOOKING())
                is_told = True
            job.check()
            changes.wait(_POLL_S)
        return self._wait_nearby(found, job, patience_s)

    def _subscribe(self) -> Subscription:
        return self._events.subscribe(PeersChanged, TargetTried)

    def _age_s(self) -> float:
        return self._clock.monotonic() - self._discovery.began_at

    def _meet_far_peer(self, suits: Callable[[Neighbour], bool], job: Job) -> None:
        self.meet_peers(job)
        while self._discovery.is_online and (age := self._age_s()) < _BROWSING_S:
            if age > DISCOVERY_S and any(peer.is_far and suits(peer) for peer in self._view.peers()):
                return
            job.sleep(_POLL_S)

    def _is_looking(self) -> bool:
        if not (internet := self._discovery.internet) or not self._discovery.is_online:
            return False
        is_alone = self._membership.is_private and not self._view.peers() and not internet.problems()
        age = min(self._age_s(), self._clock.monotonic() - self._wanted_at)
        looks_again = self._clock.monotonic() - self._second_look_at < _SECOND_LOOK_S
        return looks_again or age < (_FIRST_MEMBER_S if is_alone else _INTERNET_S)

    def _wait_nearby(self, found: Callable[[], object], job: Job, patience_s: float) -> bool:
        changes = self._subscribe()
        while True:
            changes.take()
            age = self._age_s()
            if self._mesh.targets.is_settled() or age > max(patience_s, DISCOVERY_S) + DISCOVERY_S:
                if found():
                    return True
                if age > patience_s:
                    return False
            job.check()
            changes.wait(_POLL_S)
