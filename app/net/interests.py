"""What a machine offers and looks for on the internet, as topics whose meaning is the caller's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interests:
    offered: tuple[str, ...] = ()  # the most important first
    wanted: tuple[str, ...] = ()
    needed: frozenset[str] = frozenset()  # the keys of neighbours that must not be dropped
