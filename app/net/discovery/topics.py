"""What a machine offers and looks for on the internet, as topics whose meaning is the caller's."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Topics:
    headlines: tuple[str, ...] = ()  # offered topics for which a node links to us if no peer of its has them
    details: tuple[str, ...] = ()  # the other offered topics
    wanted: tuple[str, ...] = ()
    needed: frozenset[str] = frozenset()  # the keys of neighbours that must not be dropped


class TopicSource(Protocol):
    def topics(self) -> Topics: ...
