"""A machine that this one is linked to."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from app.net.mesh.link import Link
from app.net.mesh.signal_messages import Contact
from app.net.transport.address import Address
from app.schema.reachability import WAYS, Way

Announced = TypeVar("Announced")


@dataclass(frozen=True)
class LinkState(Generic[Announced]):
    """What one link has told of the peer."""

    announced: Announced
    address: Address | None  # where it listens


def _way_of(link: Link) -> Way:
    channel = link.channel
    if channel.way != "direct":
        return channel.way
    if channel.dialled is None:
        return "reversed"
    return link.contact.way_to(channel.dialled) if link.contact else "direct"


class Peer(Generic[Announced]):
    """The holder of a key. If two processes hold it, as after a restart, the last to link counts."""

    def __init__(self) -> None:
        self.link_states: dict[Link, LinkState[Announced]] = {}
        self.links: list[Link] = []
        self.channel_way: Way | None = None  # by which the last channel across the internet was opened
        self.calls_back = False  # it is nearby, and had to dial the last channel itself

    def refresh(self) -> None:
        newest = next(reversed(self.link_states))
        self.links = [link for link in self.link_states if link.channel.run_id == newest.channel.run_id]
        self.hello, self.announced = newest.channel.peer, self.link_states[newest].announced
        self.addresses = list(
            dict.fromkeys(filter(None, (self.link_states[link].address for link in self.links)))
        )

    @property
    def key(self) -> str:
        return self.hello.key

    @property
    def latency_s(self) -> float:
        return min((link.latency_s for link in self.links), default=float("inf"))

    @property
    def contact(self) -> Contact | None:
        return self.links[-1].contact

    @property
    def card(self) -> bytes:
        return self.links[-1].card

    @property
    def relays(self) -> bool:
        return bool((contact := self.contact) and contact.relays)

    @property
    def is_far(self) -> bool:
        return all(link.is_far for link in self.links)

    @property
    def way(self) -> Way:
        """How its last channel for requests was opened, or else its best link."""
        if not self.is_far:
            return "direct"
        ways = set(map(_way_of, self.links))
        return self.channel_way or next(way for way in WAYS if way in ways)

    @property
    def freshest_link(self) -> Link:
        return max(self.links, key=lambda link: link.heard_at)

    @property
    def is_stalled(self) -> bool:
        return all(link.is_stalled for link in self.links)

    def hang_up(self) -> None:
        for link in self.links:
            link.channel.hang_up()

    def probe(self) -> float:
        """Asks for a sign of life, and returns when the last one came."""
        for link in self.links:
            link.probe()
        return max(link.heard_at for link in self.links)

    def __str__(self) -> str:
        return f"{self.hello.name} ({self.addresses[0] if self.addresses else self.key[:8]})"
