"""Tells each neighbour the cards of the others, so that a swarm holds together without the DHT."""

import time
from collections.abc import Sequence

from app.net.link import NOTE, Link
from app.net.notes import MAX_CARDS, Card, Neighbours, encode

MAX_ACQUAINTANCES = 256
_RETELL_S = 10.0  # for a card that keeps changing


class Gossip:
    def __init__(self) -> None:
        self._told: dict[Link, dict[str, tuple[Card, float]]] = {}

    def spread(self, links: Sequence[Link]) -> None:
        now, cards = time.monotonic(), {link.card.key: link.card for link in links if link.card}
        self._told = {link: self._told.get(link, {}) for link in links}
        for link, told in self._told.items():
            gone = [key for key in told if key not in cards][:MAX_CARDS]
            news = [
                card
                for key, card in cards.items()
                if key != link.channel.peer.key
                and card.listing
                and (key not in told or (now - told[key][1] > _RETELL_S and told[key][0] != card))
            ][:MAX_CARDS]
            for key in gone:
                del told[key]
            told |= {card.key: (card, now) for card in news}
            if news or gone:
                link.tell(NOTE, encode(Neighbours(tuple(news), tuple(gone))))


def note_acquaintances(link: Link, note: Neighbours) -> None:
    keys = link.acquaintances.difference(note.gone).union(card.key for card in note.cards)
    if len(keys) <= MAX_ACQUAINTANCES:
        link.acquaintances = keys
