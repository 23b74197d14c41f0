"""What this machine offers of one model, and the facts that its placement is planned from."""

from collections.abc import Sequence

import msgspec
import numpy as np

from app.engine.experts import expert_tables
from app.engine.kernels.buffers import Expert, ExpertTable
from app.engine.pack import PACK_FILE
from app.store.claims import Claim
from app.store.donation import footprint
from app.store.manifest import Manifest
from app.swarm.library import mask_of
from app.swarm.messages import Holding, Layout, Mask, from_bitmap, to_bitmap, union
from app.swarm.model import PackedModel
from app.swarm.placement import ChunkFacts, ChunkHolder, ExpertFacts, Rival

# Whether a peer's key is lower than ours, and what it holds.
Others = Sequence[tuple[bool, Holding]]


def _layout_of(packed: PackedModel) -> Layout | None:
    """None for a model too large for peers to accept a picture of."""
    try:
        values = packed.shape.layers, packed.shape.experts, int(packed.pack.expert_bytes.mean())
        return msgspec.convert(values, Layout)
    except msgspec.ValidationError:
        return None


class Offer:
    """The donor's thread replaces these fields whole; the threads that serve peers only read them."""

    def __init__(self, manifest: Manifest, packed: PackedModel | None, speed: int) -> None:
        self.manifest, self.root, self._speed = manifest, manifest.root, speed
        self.packed = packed if packed and packed.expert_count else None
        self.footprints = footprint(manifest.sizes)
        self.claims: list[Claim] = []
        self.licence = ""
        self._layout = _layout_of(self.packed) if self.packed else None
        self.kept = self.present = self.spare = np.zeros(len(manifest.digests), np.bool_)
        self.share = self.slow_share = np.zeros(packed.expert_count if packed else 0, np.bool_)
        self.running = self.share
        self.experts: dict[int, Expert] = {}
        self.tables: list[ExpertTable] = []
        self._description = np.zeros_like(self.kept)
        self._description[manifest.chunks_of([PACK_FILE] if packed else [])] = True

    def survey(self, kept: set[str], donated: set[str]) -> None:
        self.kept = mask_of(self.manifest, kept)
        self.present = self.kept | mask_of(self.manifest, donated)

    @property
    def dense(self) -> Mask:
        return self.packed.expert_of_chunk < 0 if self.packed else np.zeros_like(self.kept)

    @property
    def ram_used(self) -> int:
        return int(self.packed.pack.expert_bytes[list(self.experts)].sum()) if self.packed else 0

    def description_bytes(self) -> int:
        return int(self.footprints[self._description & ~self.kept].sum())

    def needed(self) -> Mask:
        """The chunks that the shares are made of."""
        if not self.packed:
            return self._description
        return self._description | self.packed.chunks_for(self.share | self.slow_share)

    def hold(self, experts: dict[int, Expert]) -> None:
        """Runs those of the experts that are in the share, and drops the others."""
        if self.packed:
            experts = {number: expert for number, expert in experts.items() if self.share[number]}
            if experts.keys() != self.experts.keys() or not self.tables:
                self.experts, self.tables = experts, expert_tables(self.packed.shape, experts)
            running = self.slow_share & self.packed.experts_within(self.present)
            running[list(experts)] = True
            self.running = running

    def holding(self) -> Holding:
        manifest = self.manifest
        return Holding(
            self.root,
            manifest.kind,
            len(manifest.data),
            manifest.total_bytes,
            tuple(self.claims),
            chunks=to_bitmap(self.present),
            spare=to_bitmap(self.spare),
            share=to_bitmap(self.share),
            slow_share=to_bitmap(self.slow_share),
            running=to_bitmap(self.running),
            speed=self._speed,
            layout=self._layout,
            licence=self.licence,
        )

    def on_peers(self, others: Others) -> Mask:
        return union((holding.chunks for _, holding in others), len(self.kept))

    def expert_facts(self, others: Others) -> ExpertFacts:
        assert self.packed
        packed, count = self.packed, self.packed.expert_count
        obtainable = packed.experts_within(self.present | self.on_peers(others))
        obtainable[list(self.experts)] = True
        donated_bytes = np.bincount(packed.expert_of_chunk + 1, self.footprints * ~self.kept, count + 1)
        return ExpertFacts(
            packed.shape.experts,
            packed.shape.experts_per_row,
            packed.pack.expert_bytes,
            donated_bytes[1:].astype(np.int64),
            packed.experts_within(self.present),
            obtainable,
            self.share,
            self.slow_share,
            [
                Rival(first, from_bitmap(h.share, count), from_bitmap(h.slow_share, count), h.speed)
                for first, h in others
            ],
        )

    def chunk_facts(self, others: Others) -> ChunkFacts:
        holders = []
        for precedes, holding in others:
            has, spare = (from_bitmap(bitmap, len(self.kept)) for bitmap in (holding.chunks, holding.spare))
            firm = has & ~spare
            if self.packed:
                firm |= self.packed.chunks_for(union((holding.share, holding.slow_share), len(self.share)))
            holders.append(ChunkHolder(precedes, has, firm, spare))
        candidate = ~self.kept & ~self.needed()
        return ChunkFacts(self.footprints, candidate, self.dense, self.present, self.spare, holders)
