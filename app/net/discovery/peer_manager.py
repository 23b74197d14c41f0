"""Keeps a bounded set of links across the internet, to the machines that are of most use."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection

from app.net.discovery.address_book import AddressBook, Candidate, rank
from app.net.mesh.signal_messages import Card
from app.net.nat.dialer import NO_WAY, Dialer, NoWayError, can_punch, expect_key
from app.net.nat.rendezvous import NO_ANSWER, Rendezvous
from app.net.nat.signaling import CONNECT_S, Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, RefusedError

USUAL_LINKS, MAX_LINKS = 16, 40  # of those that this machine opens
MAX_ATTEMPTS = 16
_AT_ONCE = 4  # attempts that have only just begun; a slower one makes room for another
_SLOW_S = 0.5
_SETTLED_S, _SPARE_S = 10.0, 120.0  # before a link may be dropped to make room, or for being spare
_REST_S = 600.0
log = logging.getLogger(__name__)


class PeerManager:
    """Serves one swarm."""

    def __init__(self, board: Signaling, dialer: Dialer, changed: Callable[[], None]) -> None:
        self._is_private = board.mesh.identity.secret is not None
        self._wanted: Collection[bytes] = ()
        self._board, self._mesh, self._dialer, self._changed = board, board.mesh, dialer, changed
        self.leads = AddressBook()
        self.ask_for_card: Callable[[Address], None] = lambda listing: None
        self.retired = False
        self._rendezvous = Rendezvous(board, lambda: self.retired)

    def problems(self) -> list[str]:
        keys = {peer.key for peer in self._mesh.peers()}
        stuck = [x for x in self.leads.all(time.monotonic()) if x.problem and not x.is_among(keys)]
        missed = [lead for lead in stuck if lead.tags.intersection(self._wanted)]
        return [f"The PC at {lead.listing.host} {lead.problem}" for lead in missed[:3]]

    def advance(self, wanted: Collection[bytes], needed: Collection[str], longest_wait_s: float) -> bool:
        """`wanted` has tags, and `needed` the keys of neighbours to keep. True while attempts are young."""
        now, peers, own = time.monotonic(), self._mesh.peers(), self._board.card
        self._wanted = wanted
        cards = [own, *(peer.card for peer in peers if peer.card)]
        keys, listings = {own.key, *(peer.key for peer in peers)}, {card.listing for card in cards}
        leads = self.leads.all(now)
        linked = [lead for lead in leads if lead.linked_at]
        begun = [lead.tried_at for lead in leads if lead.tried_at and not lead.linked_at]
        young = sum(now - tried_at < _SLOW_S for tried_at in begun)
        for lead in leads:
            if lead.listing in listings or lead.is_among(keys):
                lead.heard_at, lead.failures, lead.problem = now, 0, ""
        due = [
            x
            for x in leads
            if x.is_due(now, longest_wait_s) and x.listing not in listings and not x.is_among(keys)
        ]
        # A few links go to whoever offers what no neighbour does, so that more models are listed.
        known = set().union(*(card.tag_list for card in cards)) if len(linked) < USUAL_LINKS else None
        best = rank(due, wanted, known)
        room = min(_AT_ONCE - young, MAX_ATTEMPTS - len(begun), MAX_LINKS - len(linked) - len(begun))
        for lead in best[: max(room, 0)]:
            self._start(lead)
        if not self._is_private and len(linked) > USUAL_LINKS:
            is_full = bool(best) and len(linked) >= MAX_LINKS
            self._trim(linked, needed, now - (_SETTLED_S if is_full else _SPARE_S))
        return bool(young or (best and room > 0))

    def _trim(self, linked: list[Candidate], needed: Collection[str], before: float) -> None:
        spare = [lead for lead in linked if lead.key not in needed and (lead.linked_at or before) < before]
        if spare and (peer := self._mesh.peer(spare[0].key)):
            spare[0].rests_until = time.monotonic() + _REST_S
            for link in peer.links:
                link.channel.hang_up()

    def _start(self, lead: Candidate) -> None:
        lead.tried_at = time.monotonic()
        threading.Thread(target=self._pursue, args=(lead,), name="scout", daemon=True).start()

    def _pursue(self, lead: Candidate) -> None:
        def linked() -> None:
            lead.linked_at = lead.linked_at or time.monotonic()

        card = lead.card
        try:
            if lead.failures or not card:
                self.ask_for_card(lead.listing)
            channel = self._reach(lead, card) if card else self._board.dial(lead.listing, "link")
            lead.key = channel.peer.key
            if self.retired:
                channel.hang_up()
            self._mesh.keep_link(channel, linked)
        except LinkError as error:
            log.debug("%s %s", lead.listing, error)
            has_lasted = lead.linked_at and time.monotonic() - lead.linked_at > _SETTLED_S
            if isinstance(error, RefusedError):
                lead.rests_until = time.monotonic() + _REST_S
                lead.problem = "" if self._mesh.admission.is_blocked(lead.key) else str(error)
            elif card and not lead.linked_at and lead.failures >= 2:
                lead.problem = self._explain(card, error)
            if lead.linked_at and not has_lasted:
                lead.rests_until = max(lead.rests_until, time.monotonic() + _SLOW_S)
            lead.failures = 0 if has_lasted or lead.card != card else lead.failures + 1
            lead.failed_at = time.monotonic()
        finally:
            lead.tried_at = lead.linked_at = None
            self._changed()

    def _explain(self, card: Card, error: LinkError) -> str:
        """Says nothing of a stranger that may simply have left."""
        introducers = self._board.introducers(card)
        if card.addresses or any(peer.card and peer.card.relays for peer in introducers):
            return ""
        if isinstance(error, NoWayError) or introducers:
            return NO_WAY
        return NO_ANSWER if self._is_private else ""

    def _reach(self, lead: Candidate, card: Card) -> Channel:
        if not card.addresses or lead.failures:
            self._meet_helpers(card)
        try:
            return self._dialer.connect(card, "link")
        except RefusedError:
            raise
        except LinkError:
            if self._board.introducers(card):
                raise
            if channel := self._reach_unaided(lead, card):
                return channel
            raise

    def _meet_helpers(self, card: Card) -> None:
        """Links to a neighbour of the card's owner, unless one of ours can already do what is needed."""
        own = self._board.card

        def is_enough() -> bool:
            introducers = self._board.introducers(card)
            needs_relay = not own.addresses and not can_punch(own, card)
            return any(not needs_relay or (peer.card and peer.card.relays) for peer in introducers)

        for helper in card.helpers:
            lead = self.leads.note(helper.address, now := time.monotonic())
            if is_enough() or helper.key == own.key or self._mesh.peer(helper.key):
                continue
            leads = self.leads.all(now)
            if lead.is_due(now, _REST_S) and sum(bool(x.tried_at) for x in leads) < MAX_LINKS:
                lead.card = lead.card or Card(helper.key, helper.address, (helper.address,))
                self._start(lead)
            while lead.tried_at and not lead.linked_at and time.monotonic() - now < CONNECT_S:
                time.sleep(0.02)

    def _reach_unaided(self, lead: Candidate, card: Card) -> Channel | None:
        can = can_punch(self._board.card, card)
        if not card.addresses and card.port and (lead.failures % 4 == 3 or not can):
            with contextlib.suppress(LinkError):  # its owner may have forwarded the port by hand
                return expect_key(self._board.dial(Address(lead.listing.host, card.port), "link"), card.key)
        return self._rendezvous.wait_for(lead, card, self.ask_for_card) if can else None
