"""Who computed a cache, and so which replies may build on it."""

from collections.abc import Collection
from typing import Literal

import msgspec

# Computed on this PC alone; on peers, with every result confirmed by a second PC; or on peers otherwise.
Level = Literal["local", "confirmed", "unchecked"]
_BEST_FIRST: tuple[Level, ...] = ("local", "confirmed", "unchecked")


class Provenance(msgspec.Struct, frozen=True):
    level: Level = "local"
    blocked: frozenset[str] = frozenset()  # keys that were blocked already, and so had no part in it
    unconfirmed: frozenset[str] = frozenset()  # donors of experts and graphics cards, as in a Reply

    def is_suspect(self, blocked: Collection[str]) -> bool:
        """Whether a peer that has since been blocked may have computed some of it."""
        return self.level != "local" and not self.blocked.issuperset(blocked)

    def continued(self, level: Level, unconfirmed: Collection[str] = ()) -> "Provenance":
        level = max(self.level, level, key=_BEST_FIRST.index)
        return Provenance(level, self.blocked, self.unconfirmed.union(unconfirmed))
