"""What a PC tells its peers about itself, apart from its models. No I/O. Release 0.1 sends none."""

from collections.abc import Collection
from typing import Annotated

import msgspec

from app.config.keys import Hex32
from app.net.transport.decoding import decode
from app.schema.pool import MAX_NAME_CHARACTERS
from app.swarm.peers.protocol import Amount, Holding, Index, Proof

MAX_MEMBERS = 256
MAX_AMOUNT = 1 << 50
MAX_WRONG_GPUS = 8

Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_CHARACTERS)]
GpuId = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{0,16}\Z")]


class Offer(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a PC gives, and how much of that is in use."""

    ram: Amount = 0
    ram_used: Amount = 0
    disk: Amount = 0
    disk_used: Amount = 0
    installed_ram: Amount = 0
    paused: Annotated[str, msgspec.Meta(max_length=32)] = ""
    replies: Index = 0
    gpu_memory: Amount = 0  # the part of `ram` that is a graphics card's


class PairedPc(msgspec.Struct, frozen=True):
    key: Hex32
    publisher: Hex32
    name: Name


class Introduction(msgspec.Struct, frozen=True):
    """A member's signed word that it has paired with the PC which shows this."""

    introducer: Hex32
    signature: Proof


class Card(msgspec.Struct, frozen=True, omit_defaults=True):
    """Outside a private swarm, only the name, the offer and the graphics cards are sent."""

    name: Name = ""
    offer: Offer = Offer()
    publisher: Hex32 | None = None
    introduction: Introduction | None = None
    paired: Annotated[tuple[PairedPc, ...], msgspec.Meta(max_length=MAX_MEMBERS)] = ()
    removed: Annotated[tuple[Hex32, ...], msgspec.Meta(max_length=MAX_MEMBERS)] = ()  # by the founder
    members: Annotated[tuple[Hex32, ...], msgspec.Meta(max_length=MAX_MEMBERS)] = ()  # on the founder's card
    epoch: Annotated[str, msgspec.Meta(max_length=16)] = ""  # names the secret for which these lists hold
    gpu: GpuId = ""  # of the graphics card that works for others
    wrong_gpus: Annotated[tuple[GpuId, ...], msgspec.Meta(max_length=MAX_WRONG_GPUS)] = ()  # found to be so


_CARDS = msgspec.msgpack.Decoder(Card)


def read_card(data: bytes) -> Card:
    return decode(_CARDS, data)


def offer_in(holdings: Collection[Holding]) -> Offer:
    """As far as the announcement of a PC without a card tells it."""
    used = sum(
        (int.from_bytes(holding.running, "little") & int.from_bytes(holding.share, "little")).bit_count()
        * holding.layout.expert_bytes
        for holding in holdings
        if holding.layout
    )
    free = max((holding.cache_room for holding in holdings), default=0)
    # A donor that does not reshape announces no `ram`.
    ram = max((holding.ram for holding in holdings), default=0) or min(used + free, MAX_AMOUNT)
    return Offer(ram, max(ram - free, 0), paused=next((h.leaving for h in holdings if h.leaving), ""))
