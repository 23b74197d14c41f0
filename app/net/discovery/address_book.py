"""The machines that this one has heard of, and which of them to try next. No I/O."""

import random
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from app.net.mesh.signal_messages import MAX_TAGS, Card
from app.net.transport.address import Address

MAX_LEADS = 512
_FORGOTTEN_S = 3600.0  # after nobody has mentioned it


@dataclass(eq=False)
class Candidate:
    listing: Address
    heard_at: float
    card: Card | None = None
    listed_card: Card | None = None  # the last that the DHT gave, which may be the older one
    key: str = ""  # of whoever answered there
    tags: set[bytes] = field(default_factory=set)
    failures: int = 0
    failed_at: float = float("-inf")
    rests_until: float = 0.0
    tried_at: float | None = None  # while it is being tried, or is linked
    linked_at: float | None = None
    problem: str = ""
    luck: float = field(default_factory=random.random)

    def is_due(self, now: float, longest_wait_s: float) -> bool:
        wait_s = min(0.5 * 2 ** min(self.failures, 20), longest_wait_s) * (0.5 + self.luck / 2)
        is_rested = now >= self.rests_until and (not self.failures or now - self.failed_at >= wait_s)
        return is_rested and self.tried_at is None

    def is_among(self, keys: Collection[str]) -> bool:
        return self.key in keys or bool(self.card and self.card.key in keys)


class AddressBook:
    def __init__(self) -> None:
        self._leads: dict[Address, Candidate] = {}
        self._lock = threading.Lock()

    def all(self, now: float) -> list[Candidate]:
        with self._lock:
            return [x for x in self._leads.values() if x.tried_at or now - x.heard_at < _FORGOTTEN_S]

    def note(self, listing: Address, now: float, tags: Iterable[bytes] = ()) -> Candidate:
        with self._lock:
            if (lead := self._leads.get(listing)) is None:
                if len(self._leads) >= MAX_LEADS:
                    worst = max(self._leads.values(), key=lambda x: (not x.tried_at, x.failures, -x.heard_at))
                    del self._leads[worst.listing]
                lead = self._leads[listing] = Candidate(listing, now)
            lead.heard_at = now
            if len(lead.tags) < 2 * MAX_TAGS:
                lead.tags = lead.tags.union(tags)
            return lead

    def note_card(self, card: Card, now: float, is_listed: bool) -> None:
        if card.listing:
            lead = self.note(card.listing, now, card.tag_list)
            if is_listed and card == lead.listed_card:
                return
            old = lead.card
            if not (is_listed and old and (old.ways, old.helpers) == (card.ways, card.helpers)):
                lead.failures = 0
            lead.card, lead.listed_card = card, card if is_listed else lead.listed_card


def rank(leads: Iterable[Candidate], wanted: Collection[bytes], known: set[bytes] | None) -> list[Candidate]:
    """Those worth a link, best first: they offer a wanted topic, or a headline that is not `known`."""

    def worth(lead: Candidate) -> int:
        card = lead.card
        is_new = known is not None and card and not known.issuperset(card.tag_list[: card.headlines])
        return 2 * len(lead.tags.intersection(wanted)) + bool(is_new)

    worths = {lead: worth(lead) for lead in leads}
    return sorted(
        (lead for lead in worths if worths[lead]),
        key=lambda lead: (lead.failures, -worths[lead], not (lead.card and lead.card.addresses), lead.luck),
    )
