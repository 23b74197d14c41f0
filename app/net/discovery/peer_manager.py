"""Keeps a bounded set of links across the internet, to the machines that are of most use."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from app.clock import SYSTEM_CLOCK, Clock
from app.messages.common import NO_MESSAGE
from app.messages.message import Message
from app.messages.net import LinkCode, NetCode
from app.net.discovery.address_book import AddressBook, rank
from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import Contact
from app.net.nat.candidate import Candidate
from app.net.nat.dialer import Dialer, can_punch
from app.net.nat.rendezvous import Rendezvous
from app.net.nat.signaling import CONNECT_S, Signaling
from app.net.transport.address import Address
from app.net.transport.channel import Channel
from app.net.transport.errors import LinkError, RefusedError
from app.net.transport.handshake import Purpose

USUAL_LINKS, MAX_LINKS = 16, 40  # of those that this machine opens
MAX_ATTEMPTS = 16
_AT_ONCE = 4  # attempts that have only just begun; a slower one makes room for another
_SLOW_S = 0.5
# How old a link must be before it is dropped: to make room for another, and merely for being unneeded.
_SETTLED_S, _SPARE_S = 10.0, 120.0
_REST_S = 600.0
# A peer that has just been lost is looked for this often, and for as long as a router may take to restart.
_MISSED_EVERY_S, _MISSED_S, _MAX_MISSED = 2.0, 300.0, 4
log = logging.getLogger(__name__)


class PeerManager:
    """Serves one swarm."""

    def __init__(
        self,
        signaling: Signaling,
        dialer: Dialer,
        address_book: AddressBook,
        ask_for_contact: Callable[[Address], None],
        changed: Callable[[], None],
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._is_private = signaling.mesh.identity.secret is not None
        self._wanted: Collection[bytes] = ()
        self._signaling, self._mesh, self._dialer, self._changed = signaling, signaling.mesh, dialer, changed
        self._address_book, self._ask_for_contact, self._clock = address_book, ask_for_contact, clock
        self.retired = False
        self._rendezvous = Rendezvous(signaling, lambda: self.retired)

    def problems(self) -> list[Message]:
        keys = {peer.key for peer in self._mesh.peers()}
        stuck = [
            it
            for it in self._address_book.all(self._clock.monotonic())
            if it.problem and not it.is_among(keys)
        ]
        missed = [candidate for candidate in stuck if candidate.tags.intersection(self._wanted)]
        return [NetCode.ABOUT_PEER(peer=it.listing.host, problem=it.problem) for it in missed[:3]]

    def advance(self, wanted: Collection[bytes], needed: Collection[str], longest_wait_s: float) -> bool:
        """Links to those that offer a `wanted` tag, and keeps the `needed` keys. True while it is busy."""
        now, peers, own = self._clock.monotonic(), self._mesh.peers(), self._signaling.contact
        self._wanted = wanted
        contacts = [own, *(peer.contact for peer in peers if peer.contact)]
        keys, listings = {own.key, *(peer.key for peer in peers)}, {contact.listing for contact in contacts}
        candidates = self._address_book.all(now)
        linked = [candidate for candidate in candidates if candidate.linked_at]
        begun = [
            candidate.tried_at for candidate in candidates if candidate.tried_at and not candidate.linked_at
        ]
        young = sum(now - tried_at < _SLOW_S for tried_at in begun)
        for candidate in candidates:
            if candidate.listing in listings or candidate.is_among(keys):
                candidate.heard_at, candidate.failures, candidate.problem = now, 0, NO_MESSAGE
        missed = self._follow_missed(candidates, peers, now)
        due = [
            it
            for it in candidates
            if it.is_due(now, _MISSED_EVERY_S if it in missed else longest_wait_s)
            and it.listing not in listings
            and not it.is_among(keys)
        ]
        # A few links go to whoever offers what no neighbour does, so that more models are listed.
        known = (
            set().union(*(contact.tag_list for contact in contacts)) if len(linked) < USUAL_LINKS else None
        )
        # A peer that has moved may not be listed under any topic yet.
        best = list(dict.fromkeys([*(it for it in missed if it in due), *rank(due, wanted, known)]))
        room = min(_AT_ONCE - young, MAX_ATTEMPTS - len(begun), MAX_LINKS - len(linked) - len(begun))
        for candidate in best[: max(room, 0)]:
            self._start(candidate)
        if not self._is_private and len(linked) > USUAL_LINKS:
            is_full = bool(best) and len(linked) >= MAX_LINKS
            self._trim(linked, needed, now - (_SETTLED_S if is_full else _SPARE_S))
        return bool(young or (best and room > 0))

    def _follow_missed(
        self, candidates: list[Candidate], peers: Sequence[Peer[Any]], now: float
    ) -> list[Candidate]:
        """Rereads the contacts of the peers that have just fallen silent, and returns those peers.

        A stalled link to one that has moved is ended, since it cannot recover.
        """
        by_listing = {candidate.listing: candidate for candidate in candidates}
        answering = {peer.key for peer in peers if not peer.is_stalled}
        for peer in peers:
            if not (peer.is_far and (told := peer.contact) and told.listing):
                continue
            candidate = by_listing.get(told.listing) or self._address_book.note(told.listing, now)
            if peer.key in answering:
                candidate.answered_at, candidate.key = now, peer.key
            elif (listed := candidate.listed_contact) and listed.has_moved_from(told):
                peer.hang_up()
        if not self._is_private and any(peer.is_far and peer.key in answering for peer in peers):
            return []  # strangers come and go
        missed = [it for it in candidates if now - it.answered_at < _MISSED_S and not it.is_among(answering)]
        by_key = {it.key: it for it in sorted(missed, key=lambda it: it.answered_at)}  # its last listing
        missed = list(by_key.values())[-_MAX_MISSED:]
        for candidate in missed:
            if now - candidate.reread_at > _MISSED_EVERY_S:
                candidate.reread_at = now
                self._ask_for_contact(candidate.listing)
        return missed

    def _trim(self, linked: list[Candidate], needed: Collection[str], before: float) -> None:
        spare = [
            candidate
            for candidate in linked
            if candidate.key not in needed and (candidate.linked_at or before) < before
        ]
        if spare and (peer := self._mesh.peer(spare[0].key)):
            spare[0].rests_until = self._clock.monotonic() + _REST_S
            peer.hang_up()

    def _start(self, candidate: Candidate) -> None:
        candidate.tried_at = self._clock.monotonic()
        threading.Thread(target=self._keep_linked, args=(candidate,), name="peer link", daemon=True).start()

    def _keep_linked(self, candidate: Candidate) -> None:
        def linked() -> None:
            candidate.linked_at = candidate.linked_at or self._clock.monotonic()

        contact = candidate.contact
        try:
            if candidate.failures or not contact:
                self._ask_for_contact(candidate.listing)
            channel = (
                self._reach(candidate, contact)
                if contact
                else self._signaling.dial(candidate.listing, Purpose.LINK)
            )
            candidate.key = channel.peer.key
            if self.retired:
                channel.hang_up()
            with self._mesh.admitted(channel):
                self._mesh.run_link(channel, linked)
        except LinkError as error:
            log.debug("%s: %s", candidate.listing, error)
            has_lasted = candidate.linked_at and self._clock.monotonic() - candidate.linked_at > _SETTLED_S
            if isinstance(error, RefusedError):
                candidate.rests_until = self._clock.monotonic() + _REST_S
                candidate.problem = NO_MESSAGE if error.message.code is LinkCode.BLOCKED else error.message
            elif contact and not candidate.linked_at and candidate.failures >= 2:
                candidate.problem = self._explain(contact, error)
            if candidate.linked_at and not has_lasted:
                candidate.rests_until = max(candidate.rests_until, self._clock.monotonic() + _SLOW_S)
            candidate.failures = 0 if has_lasted or candidate.contact != contact else candidate.failures + 1
            candidate.failed_at = self._clock.monotonic()
        finally:
            candidate.tried_at = candidate.linked_at = None
            self._changed()

    def _explain(self, contact: Contact, error: LinkError) -> Message:
        """Why the peer cannot be reached. Empty for a stranger, which may simply have left."""
        introducers = self._signaling.introducers(contact)
        if contact.addresses or any(peer.relays for peer in introducers):
            return NO_MESSAGE
        if error.message.code is LinkCode.NO_ROUTE or introducers:
            return LinkCode.NO_ROUTE()
        return LinkCode.OFF_OR_NO_ROUTE() if self._is_private else NO_MESSAGE

    def _reach(self, candidate: Candidate, contact: Contact) -> Channel:
        if not contact.addresses or candidate.failures:
            self._meet_helpers(contact)
        try:
            return self._dialer.connect(contact, Purpose.LINK)
        except RefusedError:
            raise
        except LinkError:
            if self._signaling.introducers(contact):
                raise
            if channel := self._reach_unaided(candidate, contact):
                return channel
            raise

    def _meet_helpers(self, contact: Contact) -> None:
        """Links to a neighbour of the contact's owner, unless one of ours can already do what is needed."""
        own = self._signaling.contact

        def is_enough() -> bool:
            introducers = self._signaling.introducers(contact)
            needs_relay = not own.addresses and not can_punch(own, contact)
            return any(not needs_relay or peer.relays for peer in introducers)

        for helper in contact.helpers:
            candidate = self._address_book.note(helper.address, now := self._clock.monotonic())
            if is_enough() or helper.key == own.key or self._mesh.peer(helper.key):
                continue
            candidates = self._address_book.all(now)
            if candidate.is_due(now, _REST_S) and sum(bool(it.tried_at) for it in candidates) < MAX_LINKS:
                candidate.contact = candidate.contact or Contact(
                    helper.key, helper.address, (helper.address,)
                )
                self._start(candidate)
            while (
                candidate.tried_at and not candidate.linked_at and self._clock.monotonic() - now < CONNECT_S
            ):
                time.sleep(0.02)

    def _reach_unaided(self, candidate: Candidate, contact: Contact) -> Channel | None:
        can = can_punch(self._signaling.contact, contact)
        if not contact.addresses and contact.port and (candidate.failures % 4 == 3 or not can):
            with contextlib.suppress(LinkError):  # its owner may have forwarded the port by hand
                address = Address(candidate.listing.host, contact.port)
                return self._signaling.dial(address, Purpose.LINK).expect_key(contact.key)
        return self._rendezvous.wait_for(candidate, contact, self._ask_for_contact) if can else None
