"""The members of this PC's private swarm, which stay listed while they are offline."""

import contextlib
import string
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from app.clock import Clock
from app.config.keys import Hex32
from app.errors import PotluckError
from app.files import read_or_set_aside, write_record
from app.messages.members import MemberCode
from app.messages.message import Message, printable
from app.messages.net import LinkCode
from app.net.mesh.events import CardChanged, PeersChanged
from app.net.transport.errors import ProtocolError
from app.schema.pool import MAX_NAME_CHARACTERS, Pool, PoolPc
from app.swarm.events import MembersChanged
from app.swarm.members.card import MAX_MEMBERS, Card, Introduction, Offer, PairedPc, offer_in, read_card
from app.swarm.peers.network import Network
from app.swarm.peers.view import Neighbour

_KEY_DIGITS = 64
_SHORTEST_KEY = 4  # digits by which a PC may be named
_SAVE_EVERY_S = 300.0  # so that after a crash, "last seen" is wrong by no more than this


class Member(msgspec.Struct, frozen=True):
    name: str = ""  # as it calls itself
    nickname: str = ""  # as this PC's owner calls it
    publisher: str = ""
    paired: bool = False
    old_release: bool = False
    last_seen: int = 0
    offer: Offer = Offer()


class RosterFile(msgspec.Struct):
    founder: str = ""  # of the swarm that the members belong to
    epoch: str = ""  # of the secret under which they were last compared with the founder's list
    members: dict[Hex32, Member] = {}
    introduction: Introduction | None = None  # of this PC
    removed: list[Hex32] = []  # by the founder
    trusted: dict[Hex32, bool] = {}  # paired members' publisher keys, and whether pairing added each
    nickname: str = ""  # of this PC
    format: int = 1


def card_of(peer: Neighbour) -> Card | None:
    with contextlib.suppress(ProtocolError):
        return read_card(peer.card) if peer.card else None
    return None


def _lasting_part(stored: RosterFile) -> RosterFile:
    """Without the figures that change too often to be written each time."""
    members = {
        key: replace(member, last_seen=0, offer=Offer(ram=member.offer.ram, disk=member.offer.disk))
        for key, member in stored.members.items()
    }
    return replace(stored, members=members)


class Roster:
    """Whoever links under the swarm's secret is a member. Any thread may read `stored` without waiting."""

    def __init__(self, network: Network, folder: Path, clock: Clock) -> None:
        self._network, self._path, self._clock = network, folder / "members.json", clock
        self._lock = threading.RLock()
        self.own_offer: Callable[[], Offer] = Offer  # the node sets it, once its donor is built
        self.stored = read_or_set_aside(self._path, RosterFile)
        self._in_file, self._saved_at = self.stored, clock.monotonic()
        self._online: set[str] = set()
        self._host_name = network.mesh.identity.name
        network.mesh.identity.name = self.stored.nickname[:MAX_NAME_CHARACTERS] or self._host_name
        for kind in (PeersChanged, CardChanged):
            network.events.on(kind, lambda event: self.record_peers())

    @property
    def epoch(self) -> str:
        """Changes with the swarm's secret, and reveals nothing of it."""
        return (self._network.mesh.identity.derive("roster") or b"")[:8].hex()

    @contextlib.contextmanager
    def changing(self) -> Iterator[RosterFile]:
        """Yields a copy to change, which then replaces `stored`."""
        with self._lock:
            before = self.stored
            yield (
                after := replace(
                    before,
                    members=dict(before.members),
                    removed=list(before.removed),
                    trusted=dict(before.trusted),
                )
            )
            self.stored = after
            if is_changed := _lasting_part(after) != _lasting_part(before):
                self.save()
        if is_changed:
            self._network.events.publish(MembersChanged())

    def save(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # on a full disk it still holds until the node stops
            if self.stored != self._in_file:
                self._saved_at = self._clock.monotonic()
                write_record(self._path, self.stored)
                self._in_file = self.stored

    def record_peers(self) -> None:
        with self.changing() as stored:
            if stored.founder != (founder := self._network.membership.founder):
                stored.founder, stored.members, stored.introduction, stored.removed = founder, {}, None, []
                stored.epoch = self.epoch
            peers = {peer.key: peer for peer in self._network.view.peers()} if founder else {}
            for key in self._online & stored.members.keys():
                stored.members[key] = replace(stored.members[key], last_seen=int(self._clock.time()))
            for key, peer in peers.items():
                if key in stored.members or len(stored.members) < MAX_MEMBERS:
                    stored.members[key] = self._as_seen(peer, stored.members.get(key, Member()))
            has_left, self._online = bool(self._online - peers.keys()), set(peers)
        if has_left or self._clock.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def _as_seen(self, peer: Neighbour, known: Member) -> Member:
        card = card_of(peer)
        if card is None:
            unused = Offer(ram=known.offer.ram)
            card = Card(offer=offer_in(peer.announced.values()) if peer.announced else unused)
        return replace(
            known,
            name=printable(card.name or peer.hello.name)[:MAX_NAME_CHARACTERS],
            publisher=known.publisher if known.paired else card.publisher or "",
            old_release=peer.hello.capabilities is None,
            last_seen=int(self._clock.time()),
            offer=card.offer,
        )

    def name_of(self, key: str) -> str:
        """Empty for a PC that is neither a member nor linked."""
        if member := self.stored.members.get(key):
            return member.nickname or member.name
        return self._as_seen(peer, Member()).name if (peer := self._network.mesh.peer(key)) else ""

    def find(self, reference: str) -> str:
        """The key of the PC that has this name, or whose key begins so."""
        text, pcs = reference.strip().casefold(), self.pool().pcs
        if len(text) == _KEY_DIGITS and set(text) <= set(string.hexdigits):
            return text  # which may be of a PC that is not here now
        by_key = [pc.key for pc in pcs if len(text) >= _SHORTEST_KEY and pc.key.startswith(text)]
        # A PC chooses its own name, which must not let it pass for another's key.
        keys = by_key or [pc.key for pc in pcs if pc.name.casefold() == text]
        if len(keys) != 1:
            code = MemberCode.AMBIGUOUS_PC if keys else MemberCode.UNKNOWN_PC
            raise PotluckError(code(name=reference[:MAX_NAME_CHARACTERS]))
        return keys[0]

    def rename(self, key: str, name: str) -> None:
        """This PC's name is told to its peers. A name for another member is seen only here."""
        identity, name = self._network.mesh.identity, " ".join(name.split())
        if len(name) > MAX_NAME_CHARACTERS or printable(name) != name:
            raise PotluckError(MemberCode.WRONG_NICKNAME(limit=MAX_NAME_CHARACTERS))
        with self.changing() as stored:
            if key == identity.key:
                stored.nickname, identity.name = name, name or self._host_name
            elif key in stored.members:
                stored.members[key] = replace(stored.members[key], nickname=name)
            else:
                raise PotluckError(MemberCode.NOT_A_MEMBER(name=self.name_of(key)))

    def paired(self, stored: RosterFile) -> tuple[PairedPc, ...]:
        """Those for which this PC vouches: none after a new secret, until it has the founder's list."""
        return tuple(
            PairedPc(key, member.publisher, member.name)
            for key, member in stored.members.items()
            if stored.epoch == self.epoch and member.paired and key not in self._network.bans
        )

    def explains(self, pin: str, problem: Message) -> bool:
        """Whether failing to link to that PC is no news, since it is listed as blocked or as offline."""
        keys = [*self._network.bans.entries]
        keys += self.stored.members if problem.code is LinkCode.UNREACHABLE else ()
        return bool(pin) and any(key.startswith(pin) for key in keys)

    def pool(self) -> Pool:
        identity, members = self._network.mesh.identity, self.stored.members
        linked = {peer.key: peer for peer in self._network.view.peers()}
        seen = {key: self._as_seen(peer, members.get(key, Member())) for key, peer in linked.items()}
        others = [self._describe(key, member, key in linked) for key, member in (members | seen).items()]
        others.sort(key=lambda pc: (not pc.online, pc.blocked, pc.name.casefold(), pc.key))
        this_pc = self._describe(identity.key, Member(identity.name, offer=self.own_offer()), True)
        pcs = [replace(this_pc, this_pc=True), *others]
        available = [pc for pc in pcs if pc.available]
        return Pool(pcs, sum(pc.ram for pc in available), sum(pc.disk for pc in available))

    def _describe(self, key: str, member: Member, is_online: bool) -> PoolPc:
        founder = self._network.membership.founder
        offer = member.offer if is_online else replace(member.offer, paused="", replies=0)
        return PoolPc(
            member.nickname or member.name,
            key,
            is_online,
            **asdict(offer),
            last_seen=0 if is_online else member.last_seen,
            member=bool(founder),
            founder=bool(founder) and key.startswith(founder),
            paired=member.paired,
            blocked=key in self._network.bans,
            old_release=member.old_release,
            publisher=member.publisher,
        )
