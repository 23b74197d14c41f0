"""Tells each neighbour the contacts of the others, so that a swarm holds together without the DHT."""

from collections.abc import Sequence

from app.clock import SYSTEM_CLOCK, Clock
from app.net.mesh.link import NOTE, Link
from app.net.mesh.signal_messages import MAX_CONTACTS, Contact, Neighbours, encode

MAX_NEIGHBOUR_KEYS = 256
_ROUND_S = 2.0  # changes are gathered, since each goes to every neighbour
# The least wait before a changed contact is sent again: with new addresses, and with only new topics.
_NEW_WAYS_S, _NEW_TAGS_S = 5.0, 30.0


class Gossip:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._told: dict[Link, dict[str, tuple[Contact, float]]] = {}
        self._spread_at = float("-inf")

    def spread(self, links: Sequence[Link]) -> None:
        """A new link is told at once."""
        now, contacts = (
            self._clock.monotonic(),
            {link.channel.peer.key: link.contact for link in links if link.contact},
        )
        due = [link for link in links if link not in self._told]
        if now - self._spread_at > _ROUND_S:
            self._spread_at, due = now, list(links)
        self._told = {link: self._told.get(link, {}) for link in links}
        for link in due:
            told = self._told[link]
            gone = list(told.keys() - contacts.keys())[:MAX_CONTACTS]
            changed = [
                contact
                for contact in contacts.values()
                if _must_tell(contact, told.get(contact.key), link, now)
            ][:MAX_CONTACTS]
            for key in gone:
                del told[key]
            told |= {contact.key: (contact, now) for contact in changed}
            if changed or gone:
                link.tell(NOTE, encode(Neighbours(tuple(changed), tuple(gone))))


def _must_tell(contact: Contact, told: tuple[Contact, float] | None, link: Link, now: float) -> bool:
    if told is None:
        return contact.key != link.channel.peer.key
    if told[0] is contact or contact.key in link.neighbour_keys:
        return False
    return now - told[1] > (_NEW_WAYS_S if told[0].ways != contact.ways else _NEW_TAGS_S)


def note_neighbours(link: Link, note: Neighbours) -> None:
    keys = link.neighbour_keys.difference(note.gone).union(contact.key for contact in note.contacts)
    if len(keys) <= MAX_NEIGHBOUR_KEYS:
        link.neighbour_keys = keys
