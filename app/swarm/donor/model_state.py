"""What a donor holds and plans to hold of one model, and the facts that its placement is planned from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from app.engine.experts import expert_tables
from app.engine.kernels.buffers import Expert
from app.engine.model import Layer
from app.engine.pack import PACK_FILE
from app.store.claims import Claim
from app.store.manifest import Manifest
from app.store.quota import footprint
from app.swarm.disk_experts.cache import ExpertCache
from app.swarm.donor.placement import ChunkFacts, ChunkHolder, ExpertFacts, ExpertHolder
from app.swarm.masks import Mask, from_bitmap, to_bitmap, union
from app.swarm.models.weights import USUAL_POSITIONS, LoadedWeights, PackedModel
from app.swarm.peers.protocol import Holding, Layout


@dataclass(frozen=True)
class PeerHolding:
    precedes: bool  # its key is lower than ours
    is_far: bool
    holding: Holding


PeerHoldings = Sequence[PeerHolding]


def _layout_of(packed: PackedModel) -> Layout | None:
    """None for a model with more layers or experts than an announcement may state."""
    try:
        counts = packed.unit_count // packed.units_per_layer, packed.units_per_layer
        return msgspec.convert((*counts, int(packed.unit_bytes.mean()), packed.is_dense), Layout)
    except msgspec.ValidationError:
        return None


class ModelState:
    """The reconciler's thread replaces these fields whole; the threads that serve peers only read them.

    The masks mean what they do in `Holding`. Of the chunks, `kept` are the owner's, `present` are on this
    disk, and `at_source` can be made from the hub.
    """

    def __init__(self, manifest: Manifest, packed: PackedModel | None, speed: int) -> None:
        self.manifest, self.root, self.packed, self._speed = manifest, manifest.root, packed, speed
        self.footprints = footprint(manifest.sizes)
        self.claims: list[Claim] = []
        self.licence = ""
        self.asked_at = 0.0  # when a member asked the pool for it, if one did
        self.keeps_spares = True  # the PC that asked holds only what it runs
        self._layout = _layout_of(packed) if packed else None
        self.kept = self.present = self.spare = self.at_source = np.zeros(len(manifest.digests), np.bool_)
        self.share = self.slow_share = self.running = np.zeros(packed.unit_count if packed else 0, np.bool_)
        self.pinned = np.zeros(packed.shape.layers if packed else 0, np.bool_)
        self.loaded = LoadedWeights()
        self._cache = ExpertCache(packed) if packed else None
        self._description = np.zeros_like(self.kept)
        self._description[manifest.chunks_of([PACK_FILE] if packed else [])] = True

    def cache(self) -> ExpertCache:
        """For the slow share. Only the thread that has the scheduler's turn may run it."""
        assert self._cache
        return self._cache

    def set_cache_ram(self, ram: int) -> None:
        if self._cache and ram != self._cache.ram:
            self._cache = ExpertCache(self._cache.model, ram, is_direct=ram > 0)

    def set_donated(self, digests: set[str]) -> None:
        self.present = self.kept | self.manifest.mask_of(digests)

    def donated_bytes(self, chunks: Mask) -> int:
        """What these chunks take of the quota. Those that the owner keeps take nothing."""
        return int(self.footprints[chunks & ~self.kept].sum())

    def forget_unloaded(self) -> None:
        """Cuts the plan down to what is already held."""
        self.share, self.slow_share = self.share & self.running, self.slow_share & self.running
        self.spare = self.spare & self.present
        self.pinned = self.pinned & self._whole_layers()

    def _whole_layers(self) -> Mask:
        return np.isin(np.arange(len(self.pinned)), list(self.loaded.whole))

    @property
    def dense(self) -> Mask:
        """The chunks that every chatter needs."""
        return self.packed.unit_of_chunk < 0 if self.packed else np.zeros_like(self.kept)

    @property
    def layers(self) -> Mask:
        """The layers that it is to run whole."""
        return self.share if self.packed and self.packed.is_dense else self.pinned

    @property
    def ram_used(self) -> int:
        if not self.packed:
            return 0
        pack, loaded = self.packed.pack, self.loaded
        held = pack.expert_bytes[list(loaded.experts)].sum() + pack.trunk_bytes[list(loaded.trunks)].sum()
        return int(held) + self.cache().used_bytes

    @property
    def ram_planned(self) -> int:
        if not (packed := self.packed):
            return 0
        trunks = 0 if packed.is_dense else packed.pack.trunk_bytes[self.pinned].sum()
        return int(packed.unit_bytes[self.share].sum() + trunks) + self.cache().ram

    def description_bytes(self) -> int:
        return self.donated_bytes(self._description)

    def needed(self) -> Mask:
        """The chunks that the shares are made of."""
        if not self.packed:
            return self._description
        shares = self.packed.chunks_for(self.share | self.slow_share)
        return self._description | shares | self.packed.chunks_of_layers(self.pinned)

    def hold(self, experts: Mapping[int, Expert] = {}, trunks: Mapping[int, Layer] = {}) -> None:
        """Adds these to what is loaded, and drops whatever is not in the share."""
        if not (packed := self.packed):
            return
        before, layers = self.loaded, self.layers
        experts = {
            number: expert for number, expert in {**before.experts, **experts}.items() if self.share[number]
        }
        trunks = {number: trunk for number, trunk in {**before.trunks, **trunks}.items() if layers[number]}
        in_ram = np.zeros_like(self.share)
        in_ram[list(trunks if packed.is_dense else experts)] = True
        lacking = set(packed.layer_of_unit[~in_ram].tolist())
        whole = {number: trunk for number, trunk in trunks.items() if number not in lacking}
        is_same = experts == before.experts and before.tables
        self.loaded = LoadedWeights(
            experts, trunks, before.tables if is_same else expert_tables(packed.shape, experts), whole
        )
        self.running = in_ram | self.slow_share & packed.units_within(self.present)

    def holding(self, ram: int = 0, cache_room: int = 0) -> Holding:
        manifest, ready = self.manifest, self._whole_layers()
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
            pinned=to_bitmap(self.pinned),
            layers=to_bitmap(ready),
            ram=ram,
            cache_room=cache_room,
            speed=self._speed,
            layout=self._layout,
            licence=self.licence,
            asked=bool(self.asked_at),
        )

    def on_peers(self, peers: PeerHoldings) -> Mask:
        return union((peer.holding.chunks for peer in peers), len(self.kept))

    def obtainable(self, peers: PeerHoldings) -> Mask:
        return self.present | self.at_source | self.on_peers(peers)

    def last_copies(self, peers: PeerHoldings) -> Mask:
        """The donated chunks that no peer is sure to keep. Of two spare copies, the lower key's is sure."""
        copies = self.present & ~self.kept
        for holder in self.chunk_facts(peers).holders:
            copies &= ~(holder.has & (holder.firm | holder.precedes))
        return copies

    def expert_facts(
        self, peers: PeerHoldings, is_in_use: bool, paid: Mask, precedence: int, is_contested: bool
    ) -> ExpertFacts:
        """The chunks `paid` have their disk already. `is_contested` if a newer model was asked for."""
        assert self.packed
        packed, count, layers = self.packed, self.packed.unit_count, self.packed.shape.layers
        obtainable = packed.units_within(self.obtainable(peers)) | self.running & self.share
        disk_bytes = np.bincount(packed.unit_of_chunk + 1, self.footprints * ~(self.kept | paid), count + 1)
        caches = [packed.shape.cache_bytes([layer], USUAL_POSITIONS) for layer in range(layers)]
        # If the home network covers the model, donors on the internet are ignored, so that it stays covered.
        near = [peer for peer in peers if not peer.is_far]
        is_covered = near and (self.share | union((peer.holding.share for peer in near), count)).all()
        holders = [
            ExpertHolder(
                peer.precedes,
                from_bitmap(peer.holding.share, count),
                from_bitmap(peer.holding.slow_share, count),
                1 << peer.holding.speed.bit_length(),  # rounded, so that measuring noise moves no share
                from_bitmap(peer.holding.pinned, layers)[packed.layer_of_unit],
            )
            for peer in (near if is_covered else peers)
        ]
        only_here = self.running & self.share & ~union((peer.holding.running for peer in peers), count)
        # Peers make room for a newer model at the same moment, so their copies cannot be relied on.
        indispensable = self.running & self.share if is_contested else only_here
        return ExpertFacts(
            packed.units_per_layer,
            packed.shape.experts_per_row,
            packed.unit_bytes + caches if packed.is_dense else packed.unit_bytes,
            disk_bytes[1:].astype(np.int64),
            packed.units_within(self.present),
            obtainable,
            self.share,
            self.slow_share,
            holders,
            2 * self.pinned[packed.layer_of_unit] + (indispensable & is_in_use),
            may_run_from_disk=not packed.is_dense,
            precedence=precedence,
        )

    def chunk_facts(self, peers: PeerHoldings) -> ChunkFacts:
        holders = []
        for peer in peers:
            holding = peer.holding
            has, spare = (from_bitmap(bitmap, len(self.kept)) for bitmap in (holding.chunks, holding.spare))
            firm = has & ~spare
            if self.packed:
                firm |= self.packed.chunks_for(union((holding.share, holding.slow_share), len(self.share)))
            holders.append(ChunkHolder(peer.precedes, has, firm, spare))
        candidate = ~self.kept & ~self.needed() & self.keeps_spares
        return ChunkFacts(self.footprints, candidate, self.dense, self.present, self.spare, holders)
