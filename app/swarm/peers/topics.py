"""The DHT topics that a node offers and looks for, from what it and its neighbours hold. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from app.net.discovery.topics import Topics
from app.swarm.masks import Mask, Numbers, across_layers, from_bitmap, union
from app.swarm.peers.protocol import Holding

DONORS = "donors"
EXPERT_PARTS, CHUNK_PARTS = 16, 4
MAX_OFFERED, MAX_WANTED = 256, 64
_ENOUGH_DONORS = 6
_REPLICAS = 2

Holdings = Mapping[str, Holding]


@dataclass(frozen=True)
class ModelSize:
    """What is known here of a model's size. Zero stands for unknown."""

    chunks: int = 0
    experts: int = 0
    experts_per_layer: int = 0

    def expert_parts(self) -> Numbers:
        """Cut in the order in which donors take experts, so that a share lies in few parts."""
        return across_layers(self.experts, self.experts_per_layer) * EXPERT_PARTS // max(self.experts, 1)

    def chunk_parts(self) -> Numbers:
        return np.arange(self.chunks, dtype=np.int64) * CHUNK_PARTS // max(self.chunks, 1)


def _topics(root: str, size: ModelSize, experts: Mask, chunks: Mask) -> list[str]:
    return [
        *(f"{root} experts {part}" for part in np.unique(size.expert_parts()[experts])),
        *(f"{root} chunks {part}" for part in np.unique(size.chunk_parts()[chunks])),
    ]


def _shared(holding: Holding, size: ModelSize) -> Mask:
    return union((holding.share, holding.slow_share), size.experts)


def part_topics(holding: Holding, size: ModelSize) -> list[str]:
    return _topics(holding.root, size, _shared(holding, size), from_bitmap(holding.chunks, size.chunks))


def _lacking(
    root: str, size: ModelSize, neighbours: Sequence[tuple[str, Holdings]]
) -> tuple[list[str], set[str]]:
    """The topics that too few neighbours hold, and the keys of those that hold the rest."""
    experts, chunks = np.zeros(size.experts, np.int64), np.zeros(size.chunks, np.int64)
    needed: set[str] = set()
    for key, holdings in neighbours:
        if holding := holdings.get(root):
            runs, has = _shared(holding, size), from_bitmap(holding.chunks, size.chunks)
            adds = (experts[runs] < _REPLICAS).any() or (chunks[has] < _REPLICAS).any()
            if adds or len(needed) < _REPLICAS:
                needed.add(key)
            experts += runs
            chunks += has
    # What nobody holds comes before a second copy of anything.
    least = 1 if (experts == 0).any() or (chunks == 0).any() else _REPLICAS
    topics = _topics(root, size, experts < least, chunks < least)
    return [root, *topics] if least == 1 or len(needed) < _REPLICAS else topics, needed


def interests(
    own: Holdings, sizes: Mapping[str, ModelSize], neighbours: Sequence[tuple[str, Holdings]]
) -> Topics:
    """`sizes` has the models that matter here, the most urgent first. `neighbours` are nearest first."""
    parts = [topic for root, held in own.items() for topic in part_topics(held, sizes.get(root, ModelSize()))]
    donors = [key for key, holdings in neighbours if holdings]
    wanted, needed = [DONORS] if len(donors) < _ENOUGH_DONORS else [], set(donors[:_ENOUGH_DONORS])
    for root, size in sizes.items():
        topics, keys = _lacking(root, size, neighbours)
        wanted += topics
        needed |= keys
    headlines = (DONORS, *own) if own else ()
    return Topics(headlines, tuple(parts[:MAX_OFFERED]), tuple(wanted[:MAX_WANTED]), frozenset(needed))
