"""How many machines run each expert of a model, for the picture of the swarm."""

import numpy as np

from app.schema.results import Coverage
from app.swarm.masks import from_bitmap
from app.swarm.models.registry import ModelRegistry
from app.swarm.peers.protocol import Holding, usual_layout


def coverage(registry: ModelRegistry, own: dict[str, Holding]) -> list[Coverage]:
    """`own` has this PC's holdings by root."""
    held = {root: [holding] for root, holding in own.items()}
    for peer in registry.network.view.peers():
        for root, holding in peer.announced.items():
            held.setdefault(root, []).append(holding)
    pictures = []
    for root, holdings in sorted(held.items()):
        if layout := usual_layout([own[root]] if root in own else holdings):
            count = layout.layers * layout.experts
            holders = np.sum([from_bitmap(holding.running, count) for holding in holdings], axis=0)
            mine = from_bitmap(own[root].running if root in own else b"", count)
            everyone, here = (np.minimum(cells, 255).astype(np.uint8).tobytes() for cells in (holders, mine))
            pictures.append(Coverage(root, layout.layers, layout.experts, everyone, here, layout.is_dense))
    return pictures
