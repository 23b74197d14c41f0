"""What a swarm keeps in the DHT: addresses under topics, and a sealed contact under each address."""

import functools
import hmac
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import msgspec
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from nacl.signing import SigningKey

from app.clock import SYSTEM_CLOCK, Clock
from app.messages.net import LinkCode
from app.net.discovery.dht import Dht, DhtAnswer, ItemFound, PeersFound, PutEnded
from app.net.mesh.signal_messages import TAG_BYTES, Contact, encode, may_dial, read_contact
from app.net.transport.address import Address
from app.net.transport.errors import ProtocolError
from app.net.transport.rate_limit import RateLimit

FORMAT = 1
RENEW_S = 900.0  # DHT nodes keep an address for half an hour or more
CROWD = 50  # a topic with so many addresses does not need ours every time
_CROWDED_RENEWALS = 16
_FIRST_RENEW_S = 4.0  # a node that has just joined may not yet have found the right nodes to tell
_FIRST_LOOK_S = 1.0
_PATIENT_S = 60.0
_FORWARDED_S, _MAX_FORWARDED = 600.0, 2  # former listings, under which peers may still look for this PC
_OPEN_SWARM = b"open"


class SwarmKeys:
    """Anybody can derive those of the open swarm."""

    def __init__(self, secret: bytes | None) -> None:
        self._secret = secret or _OPEN_SWARM
        self._derive = functools.lru_cache(1024)(self._compute)
        self.signing = SigningKey(self._derive("signing"))
        self._box = SecretBox(self._derive("sealing"))

    def _compute(self, use: str) -> bytes:
        return hmac.digest(self._secret, f"potluck dht {FORMAT} {use}".encode(), "sha256")

    def topic(self, name: str) -> bytes:
        return self._derive(f"topic {name}")[:20]

    def tag(self, name: str) -> bytes:
        return self.topic(name)[:TAG_BYTES]

    def salt(self, listing: Address) -> bytes:
        return self._derive(f"card {listing}")[:16]

    def seal(self, contact: Contact) -> bytes:
        return bytes(self._box.encrypt(encode(contact)))

    def unseal(self, data: bytes) -> Contact:
        try:
            return read_contact(self._box.decrypt(data))
        except CryptoError:
            raise ProtocolError(LinkCode.UNDECRYPTABLE()) from None


@dataclass
class _Schedule:
    """Something that is repeated, ever more rarely."""

    gap_s: float
    last: float = 0.0  # by the wall clock, which runs while the PC sleeps
    heard: set[Address] = field(default_factory=set)

    def take(self, longest_s: float, growth: float, budget: RateLimit, now: float) -> bool:
        gap_s = min(self.gap_s, longest_s)
        if 0 <= now - self.last < gap_s or not budget.take():
            return False
        self.gap_s, self.last = gap_s * growth if self.last else gap_s, now
        return True


@dataclass
class _Publication:
    """The contact under one listing."""

    current_at: float = 0.0  # when that last was this machine's listing
    contact: Contact | None = None
    schedule: _Schedule = field(default_factory=lambda: _Schedule(_FIRST_RENEW_S))
    # Two puts at once would choose the same sequence number, and the later one would lose.
    is_being_put: bool = False


class DhtRecords:
    def __init__(
        self,
        dht: Dht,
        keys: SwarmKeys,
        on_listing: Callable[[Address, bytes], None],
        on_contact: Callable[[Contact], None],
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self._dht, self._keys, self._on_listing, self._on_contact = dht, keys, on_listing, on_contact
        self._clock, self._budget = clock, RateLimit(4, 40, clock)
        self._lookups: dict[bytes, _Schedule] = {}
        self._announcements: dict[bytes, _Schedule] = {}
        self._listed: tuple[Address, float | None] | None = None
        self._publications: dict[Address, _Publication] = {}  # the newest first
        self._patience = random.uniform(1, _CROWDED_RENEWALS)

    def hurry(self) -> None:
        self._lookups = {}

    def look_for(self, topics: Mapping[str, float]) -> None:
        """Looks each topic up at once, and then less often, but at least once in the seconds given."""
        wanted = {self._keys.topic(name): seconds for name, seconds in topics.items()}
        known = self._lookups if self._dht.joined_at else {}
        self._lookups = lookups = {key: known.get(key) or _Schedule(_FIRST_LOOK_S) for key in wanted}
        for key, schedule in sorted(lookups.items(), key=lambda item: item[1].last):
            growth = 1.2 if wanted[key] < _PATIENT_S else 2
            if self._dht.joined_at and schedule.take(wanted[key], growth, self._budget, self._clock.time()):
                self._dht.look_up(key)

    def offer(self, listing: Address, topics: Mapping[str, bool]) -> None:
        """Announces the topics, each given with whether it is rare.

        A topic that is not rare is renewed less often once the DHT lists many addresses under it.
        """
        if (listed := (listing, self._dht.joined_at)) != self._listed:
            self._listed, self._announcements = listed, {}
            for publication in self._publications.values():
                publication.contact = None
        offered = {self._keys.topic(name): is_rare for name, is_rare in topics.items()}
        self._announcements = {
            key: self._announcements.get(key) or _Schedule(_FIRST_RENEW_S) for key in offered
        }
        for key, schedule in sorted(self._announcements.items(), key=lambda item: item[1].last):
            crowded = len(schedule.heard) >= CROWD and not offered[key]
            if crowded:
                schedule.gap_s = RENEW_S * self._patience
            if self._dht.joined_at and schedule.take(
                schedule.gap_s if crowded else RENEW_S, 8, self._budget, self._clock.time()
            ):
                schedule.heard = set()
                self._dht.announce(key, listing.port)

    def publish(self, contact: Contact) -> None:
        """For a while under its former listings too, which is how peers follow a change of address."""
        assert contact.listing
        now, known = self._clock.monotonic(), self._publications
        current = known.get(contact.listing) or _Publication()
        current.current_at = now
        former = [
            it for it in known.items() if it[1] is not current and now - it[1].current_at < _FORWARDED_S
        ]
        self._publications = dict([(contact.listing, current), *former[:_MAX_FORWARDED]])
        for listing, publication in self._publications.items():
            listed = msgspec.structs.replace(contact, listing=listing, tags=b"", headlines=0)
            if listed != publication.contact:
                publication.contact, publication.schedule = listed, _Schedule(_FIRST_RENEW_S)
            is_free = self._dht.has_joined and not publication.is_being_put
            if is_free and publication.schedule.take(RENEW_S, 8, self._budget, self._clock.time()):
                publication.is_being_put = True
                self._dht.put(self._keys.signing, self._keys.salt(listing), self._keys.seal(listed))

    def ask_for_contact(self, listing: Address) -> None:
        """The caller bounds how often."""
        self._dht.get(self._keys.signing, self._keys.salt(listing))

    def hear(self, answer: DhtAnswer) -> None:
        match answer:
            case PeersFound(key, addresses):
                self._hear_peers(key, addresses)
            case ItemFound(salt, data):
                self._hear_item(salt, data)
            case PutEnded(salt, is_stored):
                self._hear_put(salt, is_stored)

    def _hear_put(self, salt: bytes, is_stored: bool) -> None:
        for listing, publication in self._publications.items():
            if self._keys.salt(listing) == salt:
                if not is_stored:
                    publication.schedule = _Schedule(_FIRST_RENEW_S, self._clock.time())
                publication.is_being_put = False

    def _hear_peers(self, key: bytes, addresses: Collection[Address]) -> None:
        addresses = list(filter(may_dial, addresses))
        if (schedule := self._announcements.get(key)) and len(schedule.heard) < CROWD:
            schedule.heard.update(addresses)
        if key in self._lookups:
            for address in addresses:
                self._on_listing(address, key[:TAG_BYTES])

    def _hear_item(self, salt: bytes, data: bytes) -> None:
        try:
            contact = self._keys.unseal(data)
        except ProtocolError:
            return
        if contact.listing and self._keys.salt(contact.listing) == salt:
            self._on_contact(contact)
