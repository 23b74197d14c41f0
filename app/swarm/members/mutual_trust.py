"""Makes paired members trust each other's publisher keys, also those that paired through another member.

Only a paired member may introduce a PC. One that merely has the invite introduces nobody.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from app.config.keys import is_signed
from app.errors import PotluckError
from app.events import Event
from app.messages.message import printable
from app.net.mesh.events import CardChanged, PeersChanged
from app.store.claims import TrustedKeys
from app.swarm.events import BansChanged, MembersChanged, StoreChanged
from app.swarm.members.card import MAX_MEMBERS, Card, Introduction, PairedPc
from app.swarm.members.roster import Member, Roster, card_of
from app.swarm.peers.network import Network

log = logging.getLogger(__name__)


class MutualTrust:
    def __init__(self, network: Network, roster: Roster, folder: Path) -> None:
        self._network, self._roster, self._folder = network, roster, folder
        for kind in (PeersChanged, CardChanged, BansChanged, MembersChanged):
            network.events.on(kind, self._follow)

    def _statement(self, key: str, publisher: str) -> bytes:
        return f"potluck introduction\n{self._network.membership.founder}\n{key}\n{publisher}".encode()

    def introduce(self, pc: PairedPc) -> Introduction:
        """The newcomer shows this to the other members, so the introducer need not be online then."""
        identity = self._network.mesh.identity
        signature = identity.signing_key.sign(self._statement(pc.key, pc.publisher)).signature
        return Introduction(identity.key, signature)

    def record(self, pcs: Iterable[PairedPc], is_first_hand: bool = False) -> None:
        """Only a pairing with this PC itself can change the publisher key of a paired member."""
        with self._roster.changing() as stored:
            for pc in pcs:
                has_room = pc.key in stored.members or len(stored.members) < MAX_MEMBERS
                if has_room and (is_first_hand or self._is_new(pc.key)):
                    known = stored.members.get(pc.key, Member(printable(pc.name)))
                    stored.members[pc.key] = replace(known, publisher=pc.publisher, paired=True)
                    if is_first_hand and not stored.trusted.get(pc.publisher):
                        stored.trusted.pop(pc.publisher, None)
                    elif is_first_hand:  # the owner may have ended the trust by hand since
                        self._trust(pc.publisher, known.name)
        self._update_trusted_keys()

    def _is_new(self, key: str) -> bool:
        stored, network = self._roster.stored, self._network
        if key == network.mesh.identity.key or key in network.bans or key in stored.removed:
            return False
        return not stored.members.get(key, Member()).paired

    def _may_introduce(self, key: str) -> bool:
        member = self._roster.stored.members.get(key, Member())
        if not member.paired or key in self._network.bans:
            return False
        return member.publisher in TrustedKeys.load(self._folder).keys

    def _introduced_by(self, key: str, card: Card) -> list[PairedPc]:
        """The PCs that are paired on the word of this card."""
        if self._is_new(key):
            if not (shown := card.introduction) or not card.publisher:
                return []
            is_genuine = is_signed(shown.introducer, self._statement(key, card.publisher), shown.signature)
            is_valid = is_genuine and self._may_introduce(shown.introducer)
            return [PairedPc(key, card.publisher, card.name)] if is_valid else []
        new = [pc for pc in card.paired if self._is_new(pc.key)] if card.epoch == self._roster.epoch else []
        return new if new and self._may_introduce(key) else []

    def _follow(self, event: Event) -> None:
        try:
            self._update_trusted_keys()
            for peer in self._network.view.peers() if self._roster.stored.founder else ():
                if (card := card_of(peer)) and (introduced := self._introduced_by(peer.key, card)):
                    self.record(introduced)
        except (PotluckError, OSError) as error:  # it is tried again at the next event
            log.warning("cannot update the trusted keys: %s", error)

    def _trust(self, publisher: str, name: str) -> None:
        TrustedKeys.change(self._folder, publisher, f"paired: {name}")

    def _wanted_keys(self) -> dict[str, str]:
        members, bans = self._roster.stored.members, self._network.bans
        return {m.publisher: m.name for key, m in members.items() if m.paired and key not in bans}

    def _update_trusted_keys(self) -> None:
        """Each key is added once, so the owner can take it out. Keys that were trusted before stay so."""
        if self._wanted_keys().keys() == self._roster.stored.trusted.keys():
            return
        with self._roster.changing() as stored:
            wanted, in_file = self._wanted_keys(), TrustedKeys.load(self._folder).keys
            for publisher in stored.trusted.keys() - wanted.keys():
                if stored.trusted.pop(publisher) and publisher in in_file:
                    TrustedKeys.change(self._folder, publisher, None)
            for publisher in wanted.keys() - stored.trusted.keys():
                stored.trusted[publisher] = publisher not in in_file
                if publisher not in in_file:
                    self._trust(publisher, wanted[publisher])
        self._network.events.publish(StoreChanged())
