"""A machine that this one is linked to."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from app.net.mesh.link import Link
from app.net.mesh.signal_messages import Card
from app.net.transport.address import Address
from app.schema.reachability import WAYS, Way

News = TypeVar("News")


@dataclass(frozen=True)
class Sighting(Generic[News]):
    news: News
    address: Address | None


def _way_of(link: Link) -> Way:
    channel = link.channel
    if channel.way != "direct":
        return channel.way
    if channel.dialled is None:
        return "reversed"
    return link.card.way_to(channel.dialled) if link.card else "direct"


class Peer(Generic[News]):
    """A key. If two processes hold it, as just after a restart, the one that linked last counts."""

    def __init__(self) -> None:
        self.sightings: dict[Link, Sighting[News]] = {}
        self.links: list[Link] = []
        self.lane_way: Way | None = None  # by which the last lane across the internet was opened
        self.calls_back = False  # it is near, and its last lane had to be dialled from its side

    def refresh(self) -> None:
        newest = next(reversed(self.sightings))
        self.links = [link for link in self.sightings if link.channel.run_id == newest.channel.run_id]
        self.hello, self.announced = newest.channel.peer, self.sightings[newest].news
        self.addresses = list(
            dict.fromkeys(filter(None, (self.sightings[link].address for link in self.links)))
        )

    @property
    def key(self) -> str:
        return self.hello.key

    @property
    def latency_s(self) -> float:
        return min((link.latency_s for link in self.links), default=float("inf"))

    @property
    def card(self) -> Card | None:
        return self.links[-1].card

    @property
    def is_far(self) -> bool:
        return all(link.is_far for link in self.links)

    @property
    def way(self) -> Way:
        """That of its last lane, or else of its best link."""
        if not self.is_far:
            return "direct"
        ways = set(map(_way_of, self.links))
        return self.lane_way or next(way for way in WAYS if way in ways)

    @property
    def freshest_link(self) -> Link:
        return max(self.links, key=lambda link: link.heard_at)

    def probe(self) -> float:
        """Asks for a sign of life, and returns when the last one came."""
        for link in self.links:
            link.probe()
        return max(link.heard_at for link in self.links)

    def __str__(self) -> str:
        return f"{self.hello.name} ({self.addresses[0] if self.addresses else self.key[:8]})"
