"""How other PCs can reach this one, as the names that JSON shows, and the message for each."""

from typing import Literal, get_args

import msgspec

from app.messages.message import Message
from app.messages.net import ReachabilityCode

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
Way = Literal["direct", "mapped", "reversed", "punched", "relayed"]  # the best first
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


STATES: dict[State, Message] = {state: ReachabilityCode[state.upper()]() for state in get_args(State)}
OBSTACLES: dict[Obstacle, Message] = {name: ReachabilityCode[name.upper()]() for name in get_args(Obstacle)}
WAYS: dict[Way, Message] = {way: ReachabilityCode[f"WAY_{way.upper()}"]() for way in get_args(Way)}
