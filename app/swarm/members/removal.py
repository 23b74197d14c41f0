"""Removes a member on the founder's PC, and has the other members follow."""

from collections.abc import Collection, Sequence

from app.errors import PotluckError
from app.events import Event
from app.messages.members import MemberCode
from app.net.mesh.events import CardChanged, PeersChanged
from app.net.mesh.invite import Invite
from app.swarm.events import BansChanged
from app.swarm.members.card import MAX_MEMBERS
from app.swarm.members.roster import Roster, card_of
from app.swarm.peers.network import Network


class Removal:
    def __init__(self, network: Network, roster: Roster) -> None:
        self._network, self._roster = network, roster
        for kind in (PeersChanged, CardChanged):
            network.events.on(kind, self._follow_founder)
        network.events.on(BansChanged, self._forget_pardoned)
        if network.membership.is_founder:  # it may have stopped in the middle of a removal
            self._keep_only(roster.stored.members, roster.epoch)

    def remove(self, key: str, publisher: str) -> Invite:
        """Blocks the member and replaces the secret. All others keep their place, online or not."""
        network, name = self._network, self._roster.name_of(key)
        if key not in self._roster.stored.members:
            raise PotluckError(MemberCode.NOT_A_MEMBER(name=name or key[:8]))
        if not network.membership.is_founder:
            raise PotluckError(MemberCode.ONLY_FOUNDER_REMOVES())
        network.bans.ban(key, MemberCode.REMOVED_HERE(), name)
        staying = self._roster.stored.members.keys() - {key}
        invite = network.membership.invite(publisher, replace=True, staying=staying)
        with self._roster.changing() as stored:
            stored.members.pop(key, None)
            stored.removed = [*stored.removed, key][-MAX_MEMBERS:]
            stored.epoch = self._roster.epoch
        return invite

    def replace_invite(self, publisher: str) -> Invite:
        """Only the members that are linked now keep their place."""
        linked = {peer.key for peer in self._network.view.peers()}
        invite = self._network.membership.invite(publisher, replace=True)
        self._keep_only(linked, self._roster.epoch)
        return invite

    def _forget_pardoned(self, event: Event) -> None:
        if self._network.membership.is_founder:
            with self._roster.changing() as stored:
                stored.removed = [key for key in stored.removed if key in self._network.bans]

    def _follow_founder(self, event: Event) -> None:
        founder, epoch = self._roster.stored.founder, self._roster.epoch
        for peer in self._network.view.peers() if founder else ():
            if peer.key.startswith(founder):
                if (card := card_of(peer)) and card.epoch == epoch:
                    self._block_removed(card.removed)
                    self._keep_only(card.members, epoch)
                elif peer.hello.capabilities is None:  # release 0.1 keeps no list
                    self._keep_only(self._roster.stored.members, epoch)

    def _keep_only(self, keys: Collection[str], epoch: str) -> None:
        """Once for each new secret. It also drops whom a removed PC introduced while this one was away."""
        if self._roster.stored.epoch != epoch:
            staying = {*keys, *(peer.key for peer in self._network.view.peers())}
            with self._roster.changing() as stored:
                stored.members = {key: member for key, member in stored.members.items() if key in staying}
                stored.epoch = epoch

    def _block_removed(self, removed: Sequence[str]) -> None:
        if list(removed) == self._roster.stored.removed:
            return
        network = self._network
        with self._roster.changing() as stored:
            before, stored.removed = set(stored.removed), list(removed)
            names = {key: self._roster.name_of(key) for key in set(stored.removed) - before}
            for key in names:
                stored.members.pop(key, None)
        for key in names.keys() - {network.mesh.identity.key}:
            network.bans.ban(key, MemberCode.REMOVED_BY_FOUNDER(), names[key])
        for key in before - set(stored.removed):
            if (ban := network.bans.entries.get(key)) and ban.message.code is MemberCode.REMOVED_BY_FOUNDER:
                network.bans.pardon(key)
