"""What a donor has promised to chatters, which its own planning must respect."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from app.swarm.donor.model_state import ModelState
from app.swarm.masks import Mask
from app.swarm.models.weights import USUAL_POSITIONS


@dataclass(frozen=True, eq=False)
class Use:
    """A chat in progress. It needs these whole layers or, without any, the experts as they are."""

    root: str
    layers: range = range(0)
    positions: Callable[[], int] = lambda: 0  # that its cache has room for


def _cache_bytes(offer: ModelState, use: Use) -> int:
    return offer.packed.shape.cache_bytes(use.layers, use.positions()) if offer.packed else 0


class Reservations:
    """The last shape that a chatter asked for stays after its chat, ready for the next."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed, self._lock = changed, threading.Lock()
        self._uses: frozenset[Use] = frozenset()
        self._shape: Use | None = None

    @contextlib.contextmanager
    def held(self, use: Use) -> Iterator[None]:
        with self._lock:
            self._uses |= {use}
        try:
            yield
        finally:
            with self._lock:
                self._uses -= {use}
            self._changed()

    def is_in_use(self, root: str) -> bool:
        return any(use.root == root for use in self._uses)

    def reshape(self, wish: Use, offers: Mapping[str, ModelState], ram: int) -> bool:
        """Unless that would take anything from a chat in progress, or from one that waits for its shape."""
        with self._lock:
            uses = [wish, *self._uses]
            if sum(self._ram_for(offer, uses) for offer in offers.values()) > ram:
                return False
            self._shape = wish
            self._uses |= {wish}
            return True

    @staticmethod
    def _ram_for(offer: ModelState, uses: list[Use]) -> int:
        own = [use for use in uses if use.root == offer.root]
        if not (packed := offer.packed) or not own:
            return 0
        layers = packed.layer_mask(*(use.layers for use in own))
        loose = offer.share & ~layers[packed.layer_of_unit] & any(not use.layers for use in own)
        weights = packed.pack.layer_bytes[layers].sum() + packed.unit_bytes[loose].sum()
        return int(weights) + sum(_cache_bytes(offer, use) for use in own)

    def pin(self, offer: ModelState, obtainable: Mask, ram: int, disk: int) -> tuple[int, int]:
        """Sets the offer's pinned layers. Returns the RAM and disk that they take besides their units."""
        assert offer.packed
        packed, shape, in_hand = offer.packed, self._shape, self._uses
        layers, caches = packed.layer_mask(), 0
        available = packed.layers_within(obtainable)
        available[list(offer.loaded.whole)] = True
        for use in (*in_hand, *([shape] if shape and shape not in in_hand else [])):
            if use.root != offer.root or not use.layers:
                continue
            more, cache = layers | packed.layer_mask(use.layers), _cache_bytes(offer, use)
            # A shape that nobody waits for needs only what the chats in it have not yet taken.
            total = caches + cache if use in in_hand else max(caches, cache)
            on_disk = offer.footprints[packed.chunks_of_layers(more) & ~offer.kept].sum()
            if (
                packed.pack.layer_bytes[more].sum() + total <= ram
                and on_disk <= disk
                and available[more].all()
            ):
                layers, caches = more, total
        offer.pinned = layers
        if packed.is_dense:
            # Its units include the usual room for a cache, of which they give up only what they must.
            usual = packed.shape.cache_bytes(np.flatnonzero(layers).tolist(), USUAL_POSITIONS)
            return max(caches - usual, min(0, ram - usual - int(packed.pack.layer_bytes[layers].sum()))), 0
        trunks = packed.chunks_of_layers(layers) & offer.dense & ~offer.kept
        return caches + int(packed.pack.trunk_bytes[layers].sum()), int(offer.footprints[trunks].sum())
