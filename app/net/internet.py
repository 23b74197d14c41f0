"""Joins the parts that find and reach peers across the internet. Importing this loads their libraries."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from app.messages.message import Message
from app.net.discovery.address_book import AddressBook
from app.net.discovery.bootstrap import PUBLIC_STUN, BootstrapServers
from app.net.discovery.dht import Dht, DhtAnswer, DhtEndpoint
from app.net.discovery.dht_records import RENEW_S, DhtRecords, SwarmKeys
from app.net.discovery.gossip import Gossip, note_neighbours
from app.net.discovery.peer_cache import PeerCache
from app.net.discovery.peer_manager import PeerManager
from app.net.discovery.roles import (
    MEMBERS,
    choose_helpers,
    dialable_address,
    offered_roles,
    own_contact,
    wanted_roles,
)
from app.net.discovery.topics import TopicSource
from app.net.mesh import signal_messages
from app.net.mesh.events import ReachabilityChanged
from app.net.mesh.link import Link
from app.net.mesh.membership import Membership
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import Contact
from app.net.nat.classify import NatFacts, assess
from app.net.nat.dialback import DialBack
from app.net.nat.dialer import Dialer
from app.net.nat.netcheck import Netcheck
from app.net.nat.portmap import PortMapper, RouterReportChanged
from app.net.nat.signaling import Signaling
from app.net.transport.address import Address, is_public
from app.net.transport.channel import Channel
from app.schema.reachability import Reachability

# The longest waits between two lookups or attempts. While no neighbour can introduce a newcomer,
# it is reached only if this machine reads its contact too.
_EAGER_S, _CALM_S = 15.0, 300.0
_ROUTER_S = 2.0  # the wait for a port mapping, before this machine is listed without one
_DHT_S = 10.0  # the wait for the DHT, before its silence is reported
_BUSY_S, _IDLE_S = 0.05, 1.0
_REST_RATIO = 10  # of the pause after a step, to the time that the step took
log = logging.getLogger(__name__)


class Internet:
    """The mesh's InternetMode. One thread runs `_step`, which moves every part on."""

    def __init__(
        self,
        mesh: Mesh[Any],
        membership: Membership,
        mapper: PortMapper,
        cache_file: Path,
        servers: BootstrapServers,
        interests: TopicSource,
    ) -> None:
        assert mesh.address
        self._mesh, self._membership, self._interests = mesh, membership, interests
        self.servers = servers
        self._wake = mesh.events.subscribe(RouterReportChanged)
        self._cache, self._dial_back, self._gossip = PeerCache(cache_file), DialBack(), Gossip()
        stun = servers.stun or PUBLIC_STUN
        self._netcheck = Netcheck(
            mesh.address, mesh.listens_on_ipv6, mesh.identity.key, stun, mapper, self.wake
        )
        self._dht = Dht(servers.bootstrap, self._cache.dht_state, self.wake)
        self._signaling = Signaling(mesh, self._netcheck, self._dial_back.note_arrival)
        self._dialer = Dialer(self._signaling)
        self._online_at = self._in_dht_at = time.monotonic()
        self._is_seeking, self._is_cut_off = True, False
        self._linked: set[str] = set()
        self._last_heard: dict[str, tuple[float, Contact]] = {}  # by far peer: when, and our contact then
        self._enter_swarm()
        self._dht.answers.on(DhtAnswer, lambda answer: self._records.hear(answer))  # each swarm has its own
        self.reachability = self._assess(self._facts(), [])
        self.steps = 0
        self._thread = threading.Thread(target=self._run, name="internet", daemon=True)

    def start(self) -> None:
        self._mesh.use_internet(self)
        self._publish_contact(self._facts(), [], (), 0)
        self._thread.start()

    def wake(self) -> None:
        self._wake.wake()

    def close(self) -> None:
        self._signaling.close()
        self.wake()
        self._thread.join(1)
        self._peer_manager.retired = True
        peers = self._mesh.peers()
        self._mesh.leave_internet()
        self._netcheck.close()
        self._dht.close()
        self._remember(peers)

    def open_channel(self, peer: Peer[Any]) -> Channel:
        return self._dialer.open_channel(peer)

    def accept_ticketed(self, channel: Channel) -> None:
        self._signaling.accept_ticketed(channel)

    def set_relay_limit(self, limit: int) -> None:
        self._signaling.relay.set_limit(limit)
        self.wake()

    def addresses(self) -> tuple[Address, ...]:
        return self._signaling.contact.addresses

    def problems(self) -> list[Message]:
        return self._peer_manager.problems()

    def hurry(self) -> None:
        self._records.hurry()
        self.wake()

    def check_again(self) -> Callable[[], bool]:
        """Gives a function that says whether the checks have ended."""
        rounds, steps = self._netcheck.rounds, self.steps
        self._netcheck.look_again()
        self._dial_back.test_again()
        self.wake()

        def have_ended() -> bool:
            found = self.reachability
            has_dht = found.in_dht or "no_dht" in found.obstacles
            is_fresh = self._netcheck.rounds > rounds and self.steps > steps + 1
            is_known = found.state != "checking" and not self._dial_back.is_busy
            return found.state == "offline" or (is_fresh and is_known and has_dht)

        return have_ended

    def hear(self, link: Link, note: bytes) -> None:
        match heard := signal_messages.read_note(note):
            case signal_messages.Signal():
                self._signaling.hear_signal(link, heard)
            case signal_messages.TestMe():
                self._signaling.hear_test(link, heard)
            case signal_messages.Tested():
                self._dial_back.hear(heard)
                self.wake()
            case signal_messages.Neighbours():
                note_neighbours(link, heard)
                for contact in heard.contacts:
                    self._note_contact(contact)
                if self._is_seeking:
                    self.wake()

    def _note_contact(self, contact: Contact) -> None:
        if contact.listing:
            self._address_book.note(contact.listing, time.monotonic(), [self._keys.tag(MEMBERS)])
            self._address_book.note_contact(contact, time.monotonic(), is_listed=False)

    def _enter_swarm(self) -> None:
        self._swarm = self._mesh.identity.secret, self._membership.far_addresses()
        self._keys = SwarmKeys(self._swarm[0])
        self._address_book = address_book = AddressBook()

        def on_listing(listing: Address, tag: bytes) -> None:
            address_book.note(listing, time.monotonic(), [tag])
            self.wake()

        def on_contact(contact: Contact) -> None:
            address_book.note_contact(contact, time.monotonic(), is_listed=True)
            self.wake()

        self._records = DhtRecords(self._dht, self._keys, on_listing, on_contact)
        self._peer_manager = PeerManager(
            self._signaling, self._dialer, address_book, self._records.ask_for_contact, self.wake
        )
        self._known = [*self._swarm[1], *self._cache.peers(self._keys.tag(MEMBERS))]
        self._has_saved = False, False

    def _run(self) -> None:
        while not self._signaling.closed:
            self._wake.take()
            started = time.monotonic()
            try:
                is_busy = self._step()
            except Exception:
                log.exception("looking after the internet failed")
                is_busy = False
            self.steps += 1
            # However often it is woken, this takes a small part of a core, and less of a busy one.
            time.sleep(min(_BUSY_S + _REST_RATIO * (time.monotonic() - started), _IDLE_S))
            self._wake.wait(_BUSY_S if is_busy else _IDLE_S)

    def _facts(self) -> NatFacts:
        return dataclasses.replace(
            self._netcheck.facts, dht_reported_host=self._dht.outside_host, verdicts=self._dial_back.verdicts
        )

    def _step(self) -> bool:
        if self._swarm != (self._mesh.identity.secret, self._membership.far_addresses()):
            self._peer_manager.retired = True
            self._enter_swarm()
        peers = [peer for peer in self._mesh.peers() if peer.contact]
        far = [peer for peer in peers if peer.is_far]
        self._follow_losses(far)
        self._signaling.end_dead_tunnels()
        facts, interests = self._facts(), self._interests.topics()
        self._follow_network(facts)
        self._dial_back.advance(facts, [link for peer in far for link in peer.links])
        facts = self._facts()
        helpers = [peer for peer in far if dialable_address(peer.contact)]
        offered = (
            *interests.headlines,
            *offered_roles(facts, self._signaling.relay.is_on),
            *interests.details,
        )
        contact = self._publish_contact(facts, helpers, offered, len(interests.headlines))
        self._end_links_left_behind(far)
        self._gossip.spread([peer.links[-1] for peer in peers])
        if (reachability := self._assess(facts, helpers)) != self.reachability:
            self.reachability = reachability
            self._mesh.events.publish(ReachabilityChanged())
        if not facts.is_online:
            return False

        is_private = self._swarm[0] is not None
        wait_s = _CALM_S if helpers else _EAGER_S
        wanted = dict.fromkeys(wanted_roles(contact, len(far), helpers, is_private), wait_s)
        self._records.look_for(wanted | dict.fromkeys(interests.wanted, RENEW_S))
        is_ready = facts.router or not facts.has_router or time.monotonic() - self._online_at > _ROUTER_S
        if contact.listing and facts.stun_finished and is_ready:
            common = set().union(*(peer.contact.tag_list for peer in peers if peer.contact))
            self._records.publish(contact)
            self._records.offer(contact.listing, {t: self._keys.tag(t) not in common for t in offered})
        # Saved on finding the first helper and on joining the DHT, so that an idle node writes nothing.
        if (has := (bool(helpers), bool(self._dht.joined_at))) > self._has_saved:
            self._has_saved = has
            self._remember(far)
        for address in () if far else self._known:
            self._address_book.note(address, time.monotonic(), [self._keys.tag(MEMBERS)])
        tags = {self._keys.tag(topic) for topic in (*wanted, *interests.wanted)}
        self._is_seeking = bool(tags)
        needed = interests.needed | {helper.key for helper in contact.helpers}
        return self._peer_manager.advance(tags, needed, wait_s)

    def _follow_losses(self, far: Sequence[Peer[Any]]) -> None:
        """A stalled or broken link may mean that the router has restarted, or has a new address."""
        before, self._linked = self._linked, {peer.key for peer in far if not peer.is_stalled}
        self._netcheck.is_alone = not far
        if before and len(before - self._linked) >= len(before) / 2:
            self._netcheck.look_again()
            self._records.hurry()

    def _end_links_left_behind(self, far: Sequence[Peer[Any]]) -> None:
        """A stalled link cannot recover if this machine has moved since it last heard from the peer."""
        own, before, self._last_heard = self._signaling.contact, self._last_heard, {}
        for peer in far:
            heard_at, then = before.get(peer.key, (0.0, own))
            if heard_at != peer.freshest_link.heard_at:
                heard_at, then = peer.freshest_link.heard_at, own
            self._last_heard[peer.key] = heard_at, then
            if peer.is_stalled and own.has_moved_from(then):
                peer.hang_up()

    def _follow_network(self, facts: NatFacts) -> None:
        hosts, now = tuple(host for host in (facts.ipv4, facts.ipv6) if host), time.monotonic()
        answers = is_public(facts.ipv4 or "")
        self._dht.move_to(DhtEndpoint(hosts, (facts.port + 1) % 65536, answers) if hosts else None)
        if facts.reflection and self._is_cut_off:
            self._dht.rejoin_now()
        self._is_cut_off = facts.stun_finished and not facts.reflection
        if not hosts:
            self._online_at = now
        if not hosts or self._dht.joined_at:
            self._in_dht_at = now

    def _publish_contact(
        self, facts: NatFacts, helpers: Sequence[Peer[Any]], offered: Sequence[str], headlines: int
    ) -> Contact:
        signaling = self._signaling
        contact = own_contact(
            self._mesh.identity.key,
            facts,
            punch_address=self._netcheck.punch_address,
            may_relay=signaling.relay.is_on,
            helpers=choose_helpers(helpers, signaling.contact),
            tags=[self._keys.tag(topic) for topic in offered],
            headlines=headlines,
        )
        if contact != signaling.contact and not signaling.closed:
            signaling.contact = contact
            self._mesh.publish_contact(signal_messages.encode(contact))
        return contact

    def _assess(self, facts: NatFacts, helpers: Sequence[Peer[Any]]) -> Reachability:
        found = assess(facts, any(peer.relays for peer in helpers))
        found.in_dht, found.public_dht = bool(self._dht.joined_at), not self.servers.bootstrap
        found.relaying = self._signaling.contact.relays
        if time.monotonic() - self._in_dht_at > _DHT_S:
            found.obstacles.append("no_dht")
        if self._signaling.relay.is_on and found.state == "shielded":
            found.obstacles.append("relay_unreachable")
        return found

    def _remember(self, peers: Sequence[Peer[Any]]) -> None:
        addresses = [place for peer in peers if (place := dialable_address(peer.contact))]
        self._cache.save(self._keys.tag(MEMBERS), addresses, self._dht.state)
