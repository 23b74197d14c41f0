"""Tells each neighbour the cards of the others, so that a swarm holds together without the DHT."""

import time
from collections.abc import Sequence

from app.net.mesh.link import NOTE, Link
from app.net.mesh.signal_messages import MAX_CARDS, Card, Neighbours, encode

MAX_ACQUAINTANCES = 256
_ROUND_S = 2.0  # changes are gathered, since each goes to every neighbour
_NEW_WAYS_S, _NEW_TAGS_S = 5.0, 30.0  # before a card is told again


class Gossip:
    def __init__(self) -> None:
        self._told: dict[Link, dict[str, tuple[Card, float]]] = {}
        self._spread_at = float("-inf")

    def spread(self, links: Sequence[Link]) -> None:
        """A new link is told at once."""
        now, cards = time.monotonic(), {link.channel.peer.key: link.card for link in links if link.card}
        due = [link for link in links if link not in self._told]
        if now - self._spread_at > _ROUND_S:
            self._spread_at, due = now, list(links)
        self._told = {link: self._told.get(link, {}) for link in links}
        for link in due:
            told = self._told[link]
            gone = list(told.keys() - cards.keys())[:MAX_CARDS]
            news = [card for card in cards.values() if _is_news(card, told.get(card.key), link, now)][
                :MAX_CARDS
            ]
            for key in gone:
                del told[key]
            told |= {card.key: (card, now) for card in news}
            if news or gone:
                link.tell(NOTE, encode(Neighbours(tuple(news), tuple(gone))))


def _is_news(card: Card, told: tuple[Card, float] | None, link: Link, now: float) -> bool:
    if told is None:
        return card.key != link.channel.peer.key
    if told[0] is card or card.key in link.acquaintances:
        return False
    return now - told[1] > (_NEW_WAYS_S if told[0].ways != card.ways else _NEW_TAGS_S)


def note_acquaintances(link: Link, note: Neighbours) -> None:
    keys = link.acquaintances.difference(note.gone).union(card.key for card in note.cards)
    if len(keys) <= MAX_ACQUAINTANCES:
        link.acquaintances = keys
