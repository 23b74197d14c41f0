"""What a donor has promised to chatters, which its own planning must respect."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from app.swarm.donor.model_state import ModelState
from app.swarm.masks import Mask
from app.swarm.models.weights import USUAL_POSITIONS
from app.swarm.peers.precedence import Precedence


@dataclass(frozen=True, eq=False)
class Reservation:
    """A chat in progress. It needs these whole layers or, without any, the experts as they are."""

    root: str
    layers: range = range(0)
    positions: Callable[[], int] = lambda: 0  # that its cache has room for
    is_background: bool = False  # any other reservation may take its RAM
    chatter: str = ""
    hang_up: Callable[[], None] = lambda: None  # ends the channel that holds it


@dataclass(frozen=True)
class Pins:
    """Layers to hold whole, and the RAM and disk that they take besides their units."""

    layers: Mask
    extra_ram: int
    extra_disk: int


def _cache_bytes(model: ModelState, reservation: Reservation) -> int:
    return model.packed.shape.cache_bytes(reservation.layers, reservation.positions()) if model.packed else 0


class Reservations:
    """The layers of the last reshape stay after its chat, ready for the next one."""

    def __init__(self, changed: Callable[[], None], precedence: Precedence) -> None:
        self._changed, self._precedence, self._lock = changed, precedence, threading.Lock()
        self._held: tuple[Reservation, ...] = ()  # oldest first
        self._last_reshape: Reservation | None = None

    @contextlib.contextmanager
    def held(self, reservation: Reservation) -> Iterator[None]:
        with self._lock:
            self._held = (*self._without([reservation]), reservation)
        try:
            yield
        finally:
            with self._lock:
                self._held = self._without([reservation])
            self._changed()

    def _without(self, gone: Collection[Reservation]) -> tuple[Reservation, ...]:
        return tuple(it for it in self._held if it not in gone)

    def forget_last_reshape(self) -> None:
        """Its layers then stay only while a chat uses them."""
        with self._lock:
            self._last_reshape = None

    def is_in_use(self, root: str) -> bool:
        return any(reservation.root == root for reservation in self._held)

    def reshape(self, wanted: Reservation, models: Mapping[str, ModelState], ram: int) -> bool:
        """False if that would take RAM from a chat that runs or waits, and that need not give way."""

        def fits_without(gone: Collection[Reservation]) -> bool:
            reservations = [wanted, *(it for it in self._without(gone) if not it.is_background)]
            return sum(self._ram_for(model, reservations) for model in models.values()) <= ram

        with self._lock:
            holders = {it: it.chatter for it in self._held if not it.is_background}
            gone = (
                [] if fits_without([]) else self._precedence.giving_way(wanted.chatter, holders, fits_without)
            )
            if gone is None:
                return False
            for reservation in gone:
                reservation.hang_up()
            self._last_reshape, self._held = wanted, (*self._without(gone), wanted)
            return True

    @staticmethod
    def _ram_for(model: ModelState, reservations: list[Reservation]) -> int:
        own = [reservation for reservation in reservations if reservation.root == model.root]
        if not (packed := model.packed) or not own:
            return 0
        layers = packed.layer_mask(*(reservation.layers for reservation in own))
        loose = (
            model.share & ~layers[packed.layer_of_unit] & any(not reservation.layers for reservation in own)
        )
        weights = packed.pack.layer_bytes[layers].sum() + packed.unit_bytes[loose].sum()
        return int(weights) + sum(_cache_bytes(model, reservation) for reservation in own)

    def pins(self, model: ModelState, obtainable: Mask, ram: int, disk: int) -> Pins:
        """The reserved layers of this model, as far as they fit. Those of chats in progress come first.

        A chat that has just given way may be back before its layers are gone, so the last reshape leads.
        """
        assert model.packed
        with self._lock:
            packed, last, held = model.packed, self._last_reshape, self._held
        layers, caches = packed.layer_mask(), 0
        available = packed.layers_within(obtainable)
        available[list(model.loaded.whole)] = True
        first = sorted(held, key=lambda it: (it is last, self._precedence.standing(it.chatter)), reverse=True)
        wishes = [*first, *([last] if last and last not in held else [])]
        for reservation in sorted(wishes, key=lambda it: it.is_background):
            if reservation.root != model.root or not reservation.layers:
                continue
            more, cache = layers | packed.layer_mask(reservation.layers), _cache_bytes(model, reservation)
            # Once nobody waits for the last reshape, the chats that use its layers use its cache room too.
            total = caches + cache if reservation in held else max(caches, cache)
            if (
                packed.pack.layer_bytes[more].sum() + total <= ram
                and model.donated_bytes(packed.chunks_of_layers(more)) <= disk
                and available[more].all()
            ):
                layers, caches = more, total
        if packed.is_dense:
            # A dense model's units include the usual cache, and give up only as much of it as they must.
            usual = sum(
                packed.shape.cache_bytes([n], USUAL_POSITIONS) for n in np.flatnonzero(layers).tolist()
            )
            shortfall = min(0, ram - usual - int(packed.pack.layer_bytes[layers].sum()))
            return Pins(layers, max(caches - usual, shortfall), 0)
        trunks = model.donated_bytes(packed.chunks_of_layers(layers) & model.dense)
        return Pins(layers, caches + int(packed.pack.trunk_bytes[layers].sum()), trunks)
