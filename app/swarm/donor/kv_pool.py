"""What a donor remembers of other people's conversations: within its RAM, and no longer than need be."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from app.engine.state import KVCache, Shape, with_spare
from app.swarm.peers.view import PeerView

KEPT_S = 300.0  # between two messages of a conversation
_UNLINKED_S = 15.0  # for a stage in use whose chatter's link has failed
_LOOK_EVERY_S = 1.0


@dataclass(frozen=True)
class Name:
    chatter: str
    conversation: bytes
    root: str
    layers: range


@dataclass(eq=False)
class Cache:
    name: Name
    shape: Shape
    memory: KVCache
    lasting: bool
    hang_up: Callable[[], None] | None  # ends the lane that is using it
    bytes: int = 0
    used_at: float = field(default_factory=time.monotonic)


class KVPool:
    def __init__(self, view: PeerView, room: Callable[[], int]) -> None:
        self._view, self._room = view, room
        self._all: dict[Name, Cache] = {}
        self._lock = threading.RLock()
        self._is_watched = False

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(cache.bytes for cache in self._all.values())

    def open(self, name: Name, shape: Shape, lasting: bool, hang_up: Callable[[], None]) -> Cache | None:
        """None if there is no room. A chatter has one lasting conversation at a time."""
        with self._lock:
            for other in list(self._all.values()):
                is_replaced = lasting and other.lasting and other.name.conversation != name.conversation
                if other.name.chatter == name.chatter and (
                    is_replaced or (other.name == name and other.hang_up)
                ):
                    self._drop(other)
            if name not in self._all:
                if not self._make_room(needed := shape.cache_bytes(name.layers, 1)):
                    return None
                self._all[name] = Cache(name, shape, KVCache(shape, name.layers), lasting, None, needed)
            cache = self._all[name]
            cache.hang_up, cache.used_at = hang_up, time.monotonic()
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="caches", daemon=True).start()
            return cache

    def grow(self, cache: Cache, positions: int) -> bool:
        cache.used_at = time.monotonic()
        if positions <= cache.memory.capacity:
            return True
        with self._lock:
            roomy, tight = (
                cache.shape.cache_bytes(cache.name.layers, n) for n in (with_spare(positions), positions)
            )
            # Others' chats may need the room too, so the last half of it is taken only as it is filled.
            is_tight = self.bytes - cache.bytes + roomy > self._room() / 2
            if self._all.get(cache.name) is not cache or not self._make_room(
                (tight if is_tight else roomy) - cache.bytes
            ):
                return False
            cache.bytes = tight if is_tight else roomy
        cache.memory.reserve(positions, is_tight)
        return True

    def release(self, cache: Cache) -> None:
        with self._lock:
            cache.hang_up, cache.used_at = None, time.monotonic()
            if not cache.lasting:
                self._drop(cache)

    def clear(self) -> None:
        with self._lock:
            for cache in list(self._all.values()):
                self._drop(cache)

    def _make_room(self, needed: int) -> bool:
        for cache in sorted(self._all.values(), key=lambda cache: cache.used_at):
            if not cache.hang_up and self.bytes + needed > self._room():
                self._drop(cache)
        return self.bytes + needed <= self._room()

    def _drop(self, cache: Cache) -> None:
        if self._all.get(cache.name) is cache:
            del self._all[cache.name]
        if cache.hang_up:
            cache.hang_up()

    def _watch(self) -> None:
        while self._sweep():
            time.sleep(_LOOK_EVERY_S)

    def _sweep(self) -> bool:
        with self._lock:
            for cache in list(self._all.values()):
                is_linked = self._view.peer(cache.name.chatter) is not None
                if time.monotonic() - cache.used_at > (
                    KEPT_S if is_linked else _UNLINKED_S * bool(cache.hang_up)
                ):
                    self._drop(cache)
            # The owner may have taken RAM back.
            while not self._make_room(0):
                self._drop(max(self._all.values(), key=lambda cache: cache.bytes))
            self._is_watched = bool(self._all)
            return self._is_watched
