"""How other PCs can reach this one, as codes, and the sentence for each code."""

from typing import Literal

import msgspec

INTERNET_FILE = "internet.json"  # in a profile that has used the internet
MAPPING_FILE = "mapping.json"  # while a router may be passing a port on

State = Literal["off", "checking", "offline", "public", "mapped", "forwarded", "shielded"]
Obstacle = Literal[
    "local_only",
    "no_stun",
    "no_dht",
    "no_mapping",
    "mapping_refused",
    "double_nat",
    "carrier_nat",
    "symmetric_nat",
    "firewall",
    "no_relay",
    "relay_unreachable",
]
Way = Literal["direct", "mapped", "reversed", "punched", "relayed"]
Nat = Literal["unknown", "none", "cone", "symmetric"]
MappedBy = Literal["upnp", "nat-pmp"]
FirewallState = Literal["", "unasked", "blocked"]  # Windows will ask its user about one that is unasked


class Reachability(msgspec.Struct):
    state: State = "off"
    obstacles: list[Obstacle] = []
    confirmed: bool = False  # a peer has connected from outside, as a test
    outside_address: str = ""  # the IP address that the internet sees
    addresses: list[str] = []  # at which others are told to connect
    nat: Nat = "unknown"
    mapped_by: MappedBy | None = None
    in_dht: bool = False
    public_dht: bool = False  # so PUBLIC_NOTICE applies
    relaying: bool = False


def QT_TR_NOOP(text: str) -> str:
    """Marks a text for Qt's lupdate, since the window translates these."""
    return text


STATES: dict[State, str] = {
    "off": QT_TR_NOOP("This PC does not look for others on the internet."),
    "checking": QT_TR_NOOP("Finding out how other PCs can reach this one."),
    "offline": QT_TR_NOOP("This PC is not connected to the internet."),
    "public": QT_TR_NOOP("Other PCs can connect straight to this one."),
    "mapped": QT_TR_NOOP("Your router has agreed to let other PCs connect to this one."),
    "forwarded": QT_TR_NOOP("Your router is set up to let other PCs connect to this one."),
    "shielded": QT_TR_NOOP(
        "Other PCs cannot connect to this one by themselves, so Potluck arranges each connection."
    ),
}

OBSTACLES: dict[Obstacle, str] = {
    "local_only": QT_TR_NOOP(
        "Potluck was told to accept only programs on this PC. Start it without --listen."
    ),
    "no_stun": QT_TR_NOOP(
        "The servers that tell a PC its internet address do not answer. This network may block them, as "
        "offices and hotels often do. Another network would help."
    ),
    "no_dht": QT_TR_NOOP(
        "The directory in which PCs find each other does not answer, so only PCs that were met before "
        "can be found. This network may block it. Another network would help."
    ),
    "no_mapping": QT_TR_NOOP(
        "Your router does not offer to let other PCs in. Turning on UPnP in its settings would help."
    ),
    "mapping_refused": QT_TR_NOOP(
        "Your router refused to let other PCs in. Allowing this PC in its UPnP settings would help."
    ),
    "double_nat": QT_TR_NOOP(
        "Your router is behind a second one, which keeps other PCs out. If both are yours, connect this "
        "PC to the one nearest the wall. If the second is your provider's, ask it for a public address."
    ),
    "carrier_nat": QT_TR_NOOP(
        "Your internet provider shares one address among many homes, which keeps other PCs out. Many "
        "providers give you a public address, or IPv6, if you ask."
    ),
    "symmetric_nat": QT_TR_NOOP(
        "Your router is of a strict kind. PCs that cannot be connected to either are reached only "
        "through a volunteer, which is slower."
    ),
    "firewall": QT_TR_NOOP(
        "Other PCs tried to connect to this one, and did not get through. Allowing Potluck in this PC's "
        "firewall would help."
    ),
    "no_relay": QT_TR_NOOP(
        "No volunteer is passing traffic on. It would help if somebody whose PC can be connected to "
        "turned on relaying."
    ),
    "relay_unreachable": QT_TR_NOOP("This PC cannot relay for others, because they cannot connect to it."),
}

WAYS: dict[Way, str] = {  # the best first
    "direct": QT_TR_NOOP("directly"),
    "mapped": QT_TR_NOOP("through its router"),
    "reversed": QT_TR_NOOP("by a connection from its side"),
    "punched": QT_TR_NOOP("through both routers"),
    "relayed": QT_TR_NOOP("through a volunteer"),
}

CONFIRMED = QT_TR_NOOP("Another PC has tested that.")
UNCONFIRMED = QT_TR_NOOP("No other PC has tested that yet.")
PUBLIC_NOTICE = QT_TR_NOOP(
    "On the internet, Potluck finds other PCs through the public directory that BitTorrent programs use "
    "(the Mainline DHT). It shares no files there, but anyone who looks can see your IP address."
)
