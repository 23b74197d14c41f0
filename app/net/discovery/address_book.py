"""The machines that this one has heard of, and which of them to try next. No I/O."""

import threading
from collections.abc import Collection, Iterable

from app.net.mesh.signal_messages import MAX_TAGS, Contact
from app.net.nat.candidate import Candidate
from app.net.transport.address import Address

MAX_CANDIDATES = 512
_FORGOTTEN_S = 3600.0  # after nobody has mentioned it


class AddressBook:
    def __init__(self) -> None:
        self._candidates: dict[Address, Candidate] = {}
        self._lock = threading.Lock()

    def all(self, now: float) -> list[Candidate]:
        with self._lock:
            return [it for it in self._candidates.values() if it.tried_at or now - it.heard_at < _FORGOTTEN_S]

    def note(self, listing: Address, now: float, tags: Iterable[bytes] = ()) -> Candidate:
        with self._lock:
            if (candidate := self._candidates.get(listing)) is None:
                if len(self._candidates) >= MAX_CANDIDATES:
                    worst = max(
                        self._candidates.values(), key=lambda it: (not it.tried_at, it.failures, -it.heard_at)
                    )
                    del self._candidates[worst.listing]
                candidate = self._candidates[listing] = Candidate(listing, now)
            candidate.heard_at = now
            if len(candidate.tags) < 2 * MAX_TAGS:
                candidate.tags = candidate.tags.union(tags)
            return candidate

    def note_contact(self, contact: Contact, now: float, is_listed: bool) -> None:
        if contact.listing:
            candidate = self.note(contact.listing, now, contact.tag_list)
            if is_listed and contact == candidate.listed_contact:
                return
            old = candidate.contact
            if not (is_listed and old and (old.ways, old.helpers) == (contact.ways, contact.helpers)):
                candidate.failures = 0
            candidate.contact, candidate.listed_contact = (
                contact,
                contact if is_listed else candidate.listed_contact,
            )


def rank(
    candidates: Iterable[Candidate], wanted: Collection[bytes], known: set[bytes] | None
) -> list[Candidate]:
    """The candidates that are worth a link, best first.

    One is worth it if it offers a wanted topic, or a model whose tag is not `known` from any neighbour.
    """

    def worth(candidate: Candidate) -> int:
        contact = candidate.contact
        is_new = known is not None and contact and not known.issuperset(contact.tag_list[: contact.headlines])
        return 2 * len(candidate.tags.intersection(wanted)) + bool(is_new)

    worths = {candidate: worth(candidate) for candidate in candidates}
    return sorted(
        (candidate for candidate in worths if worths[candidate]),
        key=lambda candidate: (
            candidate.failures,
            -worths[candidate],
            not (candidate.contact and candidate.contact.addresses),
            candidate.jitter,
        ),
    )
