"""What peers tell each other in order to meet across the internet. No I/O.

None of it is verified: it gives addresses to try, never proof of who is there or of what they hold.
"""

import functools
from typing import Annotated, Literal, NamedTuple

import msgspec

from app.config.keys import Hex32
from app.messages.net import LinkCode
from app.net.transport.address import Address, is_public
from app.net.transport.decoding import Decoded, decode
from app.net.transport.errors import ProtocolError
from app.net.transport.handshake import Purpose
from app.schema.reachability import Nat, Way

MAX_CONTACTS = 32  # in one note
MAX_HELPERS = 3
MAX_TAGS = 96
MAX_NOTE_BYTES = 64 << 10
TAG_BYTES, TICKET_BYTES = 4, 16

Ticket = Annotated[bytes, msgspec.Meta(min_length=TICKET_BYTES, max_length=TICKET_BYTES)]
Addresses = Annotated[tuple[Address, ...], msgspec.Meta(max_length=2)]
Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


def may_dial(address: Address) -> bool:
    return 0 < address.port < 65536 and is_public(address.host)


def _require_public(*addresses: Address | None) -> None:
    if not all(may_dial(address) for address in addresses if address):
        raise ValueError("an address is not public")


class Helper(NamedTuple):
    """A neighbour that anyone can dial, and that passes on signals."""

    key: Hex32
    address: Address


class Contact(msgspec.Struct, frozen=True, array_like=True, dict=True):
    """How to reach one machine."""

    key: Hex32
    listing: Address | None = None  # under which the DHT knows it
    addresses: Addresses = ()  # where it believes that it can be dialled
    mapped: bool = False  # the IPv4 one is a port of its router
    nat: Nat = "unknown"
    # The outside address from which it punches holes without being asked.
    punch_address: Address | None = msgspec.field(default=None, name="door")
    port: Port = 0  # on which it listens, which its owner may have forwarded
    relays: bool = False
    helpers: Annotated[tuple[Helper, ...], msgspec.Meta(max_length=MAX_HELPERS)] = ()
    tags: Annotated[bytes, msgspec.Meta(max_length=MAX_TAGS * TAG_BYTES)] = b""  # of the topics it offers
    headlines: Annotated[int, msgspec.Meta(ge=0, le=MAX_TAGS)] = 0  # the first so many tags name models

    def __post_init__(self) -> None:
        _require_public(self.listing, self.punch_address, *self.addresses, *(h.address for h in self.helpers))

    @functools.cached_property
    def tag_list(self) -> list[bytes]:
        return [self.tags[at : at + TAG_BYTES] for at in range(0, len(self.tags), TAG_BYTES)]

    @property
    def ways(self) -> object:
        """The fields that decide whether another attempt to connect could end differently."""
        return self.key, self.listing, self.addresses, self.punch_address, self.relays

    def has_moved_from(self, earlier: "Contact") -> bool:
        """Whether it names a place that the earlier one does not. Knowing fewer places is no move."""
        return not {self.punch_address, *self.addresses} <= {None, earlier.punch_address, *earlier.addresses}

    def way_to(self, address: Address) -> Way:
        return "mapped" if self.mapped and ":" not in address.host else "direct"


Contacts = Annotated[tuple[Contact, ...], msgspec.Meta(max_length=MAX_CONTACTS)]


class CallMe(msgspec.Struct, tag=1, array_like=True):
    ticket: Ticket
    use: Purpose
    addresses: Addresses

    def __post_init__(self) -> None:
        _require_public(*self.addresses)
        if self.use not in (Purpose.LINK, Purpose.REQUESTS):
            raise ValueError("a call back is for a link or for requests")


class Punch(msgspec.Struct, tag=2, array_like=True):
    ticket: Ticket
    punch_address: Address = msgspec.field(name="door")
    is_answer: bool

    def __post_init__(self) -> None:
        _require_public(self.punch_address)


class MeetAt(msgspec.Struct, tag=3, array_like=True):
    ticket: Ticket
    relay: Hex32


class Signal(msgspec.Struct, tag=4, array_like=True):
    """Goes to a neighbour, or through one neighbour to one of theirs."""

    sender: Hex32
    recipient: Hex32
    request: CallMe | Punch | MeetAt = msgspec.field(name="wish")


class Neighbours(msgspec.Struct, tag=5, array_like=True):
    contacts: Contacts = msgspec.field(name="cards")
    gone: Annotated[tuple[Hex32, ...], msgspec.Meta(max_length=MAX_CONTACTS)] = ()


class TestMe(msgspec.Struct, tag=6, array_like=True):
    """Asks to be dialled at a port of the host that the link comes from."""

    ticket: Ticket
    port: Port


class Tested(msgspec.Struct, tag=7, array_like=True):
    ticket: Ticket
    address: Address

    def __post_init__(self) -> None:
        _require_public(self.address)


class TicketHeader(msgspec.Struct, array_like=True):
    """Begins a connection that a note has arranged: a call back, a reachability test, or a relay."""

    kind: Literal["return", "test", "relay"]
    ticket: Ticket


Note = Signal | Neighbours | TestMe | Tested

encode = msgspec.msgpack.encode
_CONTACTS = msgspec.msgpack.Decoder(Contact)
_TICKET_HEADERS = msgspec.msgpack.Decoder(TicketHeader)
_NOTES: msgspec.msgpack.Decoder[Note] = msgspec.msgpack.Decoder(Note)


def _read(decoder: msgspec.msgpack.Decoder[Decoded], data: bytes) -> Decoded:
    if len(data) > MAX_NOTE_BYTES:
        raise ProtocolError(LinkCode.TOO_LONG(size=len(data), limit=MAX_NOTE_BYTES))
    return decode(decoder, data)


def read_contact(data: bytes, key: str | None = None) -> Contact:
    contact = _read(_CONTACTS, data)
    if key and contact.key != key:
        raise ProtocolError(LinkCode.FALSE_CONTACT())
    return contact


def read_ticket_header(data: bytes) -> TicketHeader:
    return _read(_TICKET_HEADERS, data)


def read_note(data: bytes) -> Note:
    return _read(_NOTES, data)
