"""Joins the parts that find and reach peers across the internet. Importing this loads their libraries."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from app.net.discovery.bootstrap import PUBLIC_STUN, BootstrapServers
from app.net.discovery.dht import Dht, Place
from app.net.discovery.dht_records import RENEW_S, DhtRecords, SwarmKeys
from app.net.discovery.gossip import Gossip, note_acquaintances
from app.net.discovery.peer_cache import PeerCache
from app.net.discovery.peer_manager import PeerManager
from app.net.discovery.topics import TopicSource
from app.net.mesh import signal_messages
from app.net.mesh.events import ReachabilityChanged
from app.net.mesh.link import Link
from app.net.mesh.membership import Membership
from app.net.mesh.mesh import Mesh
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import Card, Helper
from app.net.nat.classify import NatFacts, assess
from app.net.nat.dialback import DialBack
from app.net.nat.dialer import Dialer
from app.net.nat.netcheck import Netcheck, lasting_port
from app.net.nat.portmap import PortMapper
from app.net.nat.signaling import Signaling
from app.net.transport.address import Address, is_public
from app.net.transport.channel import Channel
from app.schema.reachability import Reachability

MEMBERS, HELPERS, RELAYS = "members", "helpers", "relays"
_ENOUGH_OPEN, _ENOUGH_PRIVATE, _ENOUGH_HELPERS = 8, 32, 2
# The longest waits between two lookups or attempts. While no neighbour can introduce a newcomer,
# it is reached only if this machine reads its card too.
_EAGER_S, _CALM_S = 15.0, 300.0
_ROUTER_S = 2.0  # for a mapping, before this machine is listed without one
_DHT_S = 10.0  # for it to answer, before that is an obstacle
_BUSY_S, _IDLE_S = 0.05, 1.0
log = logging.getLogger(__name__)


class Internet:
    def __init__(
        self,
        mesh: Mesh[Any],
        membership: Membership,
        mapper: PortMapper,
        memory_file: Path,
        servers: BootstrapServers,
        interests: TopicSource,
    ) -> None:
        assert mesh.address
        self._mesh, self._membership, self._interests = mesh, membership, interests
        self.servers = servers
        self._wake = threading.Event()
        self._memory, self._dial_back, self._gossip = PeerCache(memory_file), DialBack(), Gossip()
        stun = servers.stun or PUBLIC_STUN
        self._netcheck = Netcheck(mesh.address, mesh.identity.key, stun, mapper, mesh.answer, self.wake)
        self._dht = Dht(servers.bootstrap, self._memory.dht_state, self.wake)
        self._board = Signaling(mesh, self._netcheck, self._dial_back.note_arrival)
        self._dialer = Dialer(self._board)
        self._online_at = self._in_dht_at = time.monotonic()
        self._is_seeking = True
        self._linked: set[str] = set()
        self._enter_swarm()
        self.reachability = self._assess(self._facts(), [])
        self.steps = 0
        self._thread = threading.Thread(target=self._run, name="internet", daemon=True)

    def start(self) -> None:
        self._mesh.outside = self
        self._show_card(self._facts(), [], (), 0)
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._board.close()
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

    def run_errand(self, channel: Channel) -> None:
        self._board.run_errand(channel)

    def set_relay_limit(self, limit: int) -> None:
        self._board.relay.set_limit(limit)
        self.wake()

    def addresses(self) -> tuple[Address, ...]:
        return self._board.card.addresses

    def problems(self) -> list[str]:
        return self._peer_manager.problems()

    def hurry(self) -> None:
        self._directory.hurry()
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
                self._board.hear_signal(link, heard)
            case signal_messages.TestMe():
                self._board.hear_test(link, heard)
            case signal_messages.Tested():
                self._dial_back.hear(heard)
                self.wake()
            case signal_messages.Neighbours():
                note_acquaintances(link, heard)
                for card in heard.cards:
                    self._note_card(card)
                if self._is_seeking:
                    self.wake()

    def _note_card(self, card: Card) -> None:
        if card.listing:
            self._peer_manager.leads.note(card.listing, time.monotonic(), [self._keys.tag(MEMBERS)])
            self._peer_manager.leads.note_card(card, time.monotonic(), is_listed=False)

    def _enter_swarm(self) -> None:
        self._swarm = self._mesh.identity.secret, self._membership.far_addresses()
        self._keys = SwarmKeys(self._swarm[0])
        self._peer_manager = peer_manager = PeerManager(self._board, self._dialer, self.wake)

        def on_listing(listing: Address, tag: bytes) -> None:
            peer_manager.leads.note(listing, time.monotonic(), [tag])
            self.wake()

        def on_card(card: Card) -> None:
            peer_manager.leads.note_card(card, time.monotonic(), is_listed=True)
            self.wake()

        self._directory = DhtRecords(self._dht, self._keys, on_listing, on_card)
        peer_manager.ask_for_card = self._directory.ask_for_card
        self._known = [*self._swarm[1], *self._memory.peers(self._keys.tag(MEMBERS))]
        self._has_saved = False, False

    def _run(self) -> None:
        while not self._board.closed:
            self._wake.clear()
            try:
                is_busy = self._step()
            except Exception:
                log.exception("looking after the internet failed")
                is_busy = False
            self.steps += 1
            time.sleep(_BUSY_S)  # however often it is woken, it takes a small part of a core
            self._wake.wait(_BUSY_S if is_busy else _IDLE_S)

    def _facts(self) -> NatFacts:
        return dataclasses.replace(
            self._netcheck.facts, rumoured_host=self._dht.outside_host, verdicts=self._dial_back.verdicts
        )

    def _step(self) -> bool:
        if self._swarm != (self._mesh.identity.secret, self._membership.far_addresses()):
            self._peer_manager.retired = True
            self._enter_swarm()
        peers = [peer for peer in self._mesh.peers() if peer.card]
        far = [peer for peer in peers if peer.is_far]
        self._follow_losses(far)
        self._board.end_orphans()
        facts, interests = self._facts(), self._interests.topics()
        self._follow_network(facts)
        self._dial_back.advance(facts, [link for peer in far for link in peer.links])
        facts = self._facts()
        helpers = [peer for peer in far if _entrance(peer)]
        offered = (*interests.headlines, *self._roles(facts), *interests.details)
        card = self._show_card(facts, helpers, offered, len(interests.headlines))
        self._gossip.spread([peer.links[-1] for peer in peers])
        if (reachability := self._assess(facts, helpers)) != self.reachability:
            self.reachability = reachability
            self._mesh.events.publish(ReachabilityChanged())
        if not facts.is_online:
            return False

        is_private = self._swarm[0] is not None
        wait_s = _CALM_S if helpers else _EAGER_S
        wanted = dict.fromkeys(self._lacking(card, far, helpers, is_private), wait_s)
        self._directory.look_for(wanted | dict.fromkeys(interests.wanted, RENEW_S))
        is_ready = facts.router or not facts.has_router or time.monotonic() - self._online_at > _ROUTER_S
        if card.listing and facts.surveyed and is_ready:
            common = set().union(*(peer.card.tag_list for peer in peers if peer.card))
            self._directory.publish(card)
            self._directory.offer(card.listing, {t: self._keys.tag(t) not in common for t in offered})
        # Once on each count, so that an idle node writes nothing.
        if (has := (bool(helpers), bool(self._dht.joined_at))) > self._has_saved:
            self._has_saved = has
            self._remember(far)
        for address in () if far else self._known:
            self._peer_manager.leads.note(address, time.monotonic(), [self._keys.tag(MEMBERS)])
        tags = {self._keys.tag(topic) for topic in (*wanted, *interests.wanted)}
        self._is_seeking = bool(tags)
        needed = interests.needed | {helper.key for helper in card.helpers}
        return self._peer_manager.advance(tags, needed, wait_s)

    def _follow_losses(self, far: Sequence[Peer[Any]]) -> None:
        """A broken link may mean that the router has restarted, or has a new address."""
        before, self._linked = self._linked, {peer.key for peer in far}
        self._netcheck.is_alone = not far
        if before and len(before - self._linked) >= len(before) / 2:
            self._netcheck.look_again()
            self._directory.hurry()

    def _follow_network(self, facts: NatFacts) -> None:
        hosts, now = tuple(host for host in (facts.ipv4, facts.ipv6) if host), time.monotonic()
        answers = is_public(facts.ipv4 or "")
        self._dht.move_to(Place(hosts, (facts.port + 1) % 65536, answers) if hosts else None)
        if not hosts:
            self._online_at = now
        if not hosts or self._dht.joined_at:
            self._in_dht_at = now

    def _roles(self, facts: NatFacts) -> list[str]:
        if not facts.ipv4_address():
            return [MEMBERS]
        return [MEMBERS, HELPERS, RELAYS] if self._board.relay.is_on else [MEMBERS, HELPERS]

    @staticmethod
    def _lacking(
        card: Card, far: Sequence[Peer[Any]], helpers: Sequence[Peer[Any]], is_private: bool
    ) -> list[str]:
        topics = [MEMBERS] if len(far) < (_ENOUGH_PRIVATE if is_private else _ENOUGH_OPEN) else []
        if not any(":" not in address.host for address in card.addresses):
            topics += [HELPERS] if len(helpers) < _ENOUGH_HELPERS else []
            topics += [RELAYS] if sum(map(_relays, helpers)) < _ENOUGH_HELPERS else []
        return topics

    def _show_card(
        self, facts: NatFacts, helpers: Sequence[Peer[Any]], offered: Sequence[str], headlines: int
    ) -> Card:
        key, ipv4, addresses = self._mesh.identity.key, facts.ipv4_address(), facts.addresses()
        listing = ipv4 or next(iter(addresses), None)
        if not ipv4 and (host := facts.outside_host):
            listing = Address(host, lasting_port(key))  # a name, under which its card is found
        # Those already named stay, so that the card changes rarely.
        named = {helper.key for helper in self._board.card.helpers}
        chosen = sorted(helpers, key=lambda peer: (not _relays(peer), peer.key not in named, peer.key))
        entrances = [Helper(peer.key, place) for peer in chosen if not ipv4 and (place := _entrance(peer))]
        card = Card(
            key,
            listing,
            addresses,
            mapped=bool(ipv4 and facts.mapped_port),
            nat=facts.nat,
            door=self._netcheck.door_outside,
            port=facts.port,
            relays=bool(ipv4) and self._board.relay.is_on,
            helpers=tuple(sorted(entrances[: signal_messages.MAX_HELPERS])),
            tags=b"".join(self._keys.tag(topic) for topic in offered[: signal_messages.MAX_TAGS]),
            headlines=min(headlines, signal_messages.MAX_TAGS),
        )
        if card != self._board.card and not self._board.closed:
            self._board.card = card
            self._mesh.show_card(signal_messages.encode(card))
        return card

    def _assess(self, facts: NatFacts, helpers: Sequence[Peer[Any]]) -> Reachability:
        found = assess(facts, any(map(_relays, helpers)))
        found.in_dht, found.public_dht = bool(self._dht.joined_at), not self.servers.bootstrap
        found.relaying = self._board.card.relays
        if time.monotonic() - self._in_dht_at > _DHT_S:
            found.obstacles.append("no_dht")
        if self._board.relay.is_on and found.state == "shielded":
            found.obstacles.append("relay_unreachable")
        return found

    def _remember(self, peers: Sequence[Peer[Any]]) -> None:
        entrances = [place for peer in peers if (place := _entrance(peer))]
        self._memory.save(self._keys.tag(MEMBERS), entrances, self._dht.state)


def _entrance(peer: Peer[Any]) -> Address | None:
    """Where anybody can dial it. An IPv6 address is of no use to many."""
    card = peer.card
    return next((address for address in card.addresses if ":" not in address.host), None) if card else None


def _relays(peer: Peer[Any]) -> bool:
    return bool(peer.card and peer.card.relays)
