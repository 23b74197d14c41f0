"""What this machine can do for others on the internet, what it needs of them, and its contact. Pure."""

from collections.abc import Sequence
from typing import Any

from app.net.mesh.peer import Peer
from app.net.mesh.signal_messages import MAX_HELPERS, MAX_TAGS, Contact, Helper
from app.net.nat.classify import NatFacts
from app.net.nat.netcheck import lasting_port
from app.net.transport.address import Address

MEMBERS, HELPERS, RELAYS = "members", "helpers", "relays"  # DHT topics
_ENOUGH_OPEN, _ENOUGH_PRIVATE, _ENOUGH_HELPERS = 8, 32, 2


def dialable_address(contact: Contact | None) -> Address | None:
    """Where anybody can dial its owner. An IPv6 address is of no use to many."""
    addresses = contact.addresses if contact else ()
    return next((address for address in addresses if ":" not in address.host), None)


def offered_roles(facts: NatFacts, may_relay: bool) -> list[str]:
    if not facts.ipv4_address():
        return [MEMBERS]
    return [MEMBERS, HELPERS, RELAYS] if may_relay else [MEMBERS, HELPERS]


def wanted_roles(own: Contact, far_count: int, helpers: Sequence[Peer[Any]], is_private: bool) -> list[str]:
    topics = [MEMBERS] if far_count < (_ENOUGH_PRIVATE if is_private else _ENOUGH_OPEN) else []
    if not dialable_address(own):
        topics += [HELPERS] if len(helpers) < _ENOUGH_HELPERS else []
        topics += [RELAYS] if sum(peer.relays for peer in helpers) < _ENOUGH_HELPERS else []
    return topics


def choose_helpers(helpers: Sequence[Peer[Any]], before: Contact) -> tuple[Helper, ...]:
    """Volunteers come first, and then those already named, so that the contact changes rarely."""
    named = {helper.key for helper in before.helpers}
    ranked = sorted(helpers, key=lambda peer: (not peer.relays, peer.key not in named, peer.key))
    found = [Helper(peer.key, address) for peer in ranked if (address := dialable_address(peer.contact))]
    return tuple(sorted(found[:MAX_HELPERS]))


def own_contact(
    key: str,
    facts: NatFacts,
    *,
    punch_address: Address | None,
    may_relay: bool,
    helpers: tuple[Helper, ...],
    tags: Sequence[bytes],
    headlines: int,
) -> Contact:
    ipv4, addresses = facts.ipv4_address(), facts.addresses()
    listing = ipv4 or next(iter(addresses), None)
    if not ipv4 and (host := facts.outside_host):
        listing = Address(host, lasting_port(key))  # only a name, under which its contact is found
    return Contact(
        key,
        listing,
        addresses,
        mapped=bool(ipv4 and facts.mapped_port),
        nat=facts.nat,
        punch_address=punch_address,
        port=facts.port,
        relays=bool(ipv4) and may_relay,
        helpers=() if ipv4 else helpers,
        tags=b"".join(tags[:MAX_TAGS]),
        headlines=min(headlines, MAX_TAGS),
    )
