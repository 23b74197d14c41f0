"""Which of a model's chunks make which expert and which layer."""

import numpy as np

from app.engine.pack import Pack, tensor_path
from app.store.manifest import Manifest
from app.swarm.masks import Mask, Numbers, from_bitmap
from app.swarm.peers.protocol import Holding


def _whole(owner_of_chunk: Numbers, count: int, chunks: Mask) -> Mask:
    complete = np.ones(count + 1, np.bool_)
    complete[owner_of_chunk[~chunks]] = False
    return complete[:-1]


class ChunkIndex:
    """Shares are made of units: a model's routed experts or, if it has none, its layers."""

    def __init__(self, manifest: Manifest, pack: Pack) -> None:
        self.manifest, self.root, self.pack, self.shape = manifest, manifest.root, pack, pack.shape
        self.expert_count = len(pack.expert_names)
        self.expert_of_chunk, self.layer_of_chunk = np.full((2, len(manifest.digests)), -1)
        for owners, groups in (
            (self.expert_of_chunk, pack.expert_names),
            (self.layer_of_chunk, pack.trunk_names),
        ):
            for number, names in enumerate(groups):
                owners[manifest.chunks_of(map(tensor_path, names))] = number
        routed = self.expert_of_chunk >= 0
        self.layer_of_chunk[routed] = pack.layer_of_expert[self.expert_of_chunk[routed]]
        self.is_dense = not self.expert_count
        self.unit_of_chunk = self.layer_of_chunk if self.is_dense else self.expert_of_chunk
        self.unit_bytes = pack.layer_bytes if self.is_dense else pack.expert_bytes
        self.layer_of_unit = np.arange(self.shape.layers) if self.is_dense else pack.layer_of_expert
        self.unit_count, self.units_per_layer = len(self.unit_bytes), self.shape.experts or 1

    def chunks_for(self, units: Mask, rest: bool = False) -> Mask:
        """With `rest`, also every chunk that is in no unit, such as the tokenizer's."""
        chunks: Mask = np.append(units, rest)[self.unit_of_chunk]
        return chunks

    def chunks_of_layers(self, layers: Mask, ends: bool = False) -> Mask:
        chunks: Mask = np.append(layers, ends)[self.layer_of_chunk]
        return chunks

    def units_within(self, chunks: Mask) -> Mask:
        return _whole(self.unit_of_chunk, self.unit_count, chunks)

    def layers_within(self, chunks: Mask) -> Mask:
        return _whole(self.layer_of_chunk, self.shape.layers, chunks)

    def layer_mask(self, *spans: range) -> Mask:
        mask = np.zeros(self.shape.layers, np.bool_)
        for span in spans:
            mask[span.start : span.stop] = True
        return mask

    def promised_layers(self, holding: Holding) -> Mask:
        """The layers that a donor runs whole, or is about to."""
        return from_bitmap(holding.share if self.is_dense else holding.pinned, self.shape.layers)
