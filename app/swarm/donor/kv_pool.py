"""The KV caches of other people's conversations. They stay within the donor's RAM, and expire when idle."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from app.clock import Clock
from app.engine.state import KVCache, Shape, with_spare
from app.swarm.peers.view import PeerView

KEPT_S = 300.0  # an idle cache waits this long for the conversation's next message
UNLINKED_S = 15.0  # a cache in use waits this long for its chatter to reconnect
_RELEASE_S = 1.0  # well within the time that a chatter waits for its stage to open
_SWEEP_EVERY_S = 1.0


@dataclass(frozen=True)
class CacheKey:
    chatter: str
    conversation: bytes
    root: str
    layers: range


@dataclass(eq=False)
class CacheEntry:
    key: CacheKey
    shape: Shape
    kv: KVCache
    lasting: bool  # it outlives the channel, for the conversation's next message
    hang_up: Callable[[], None] | None  # ends the channel that is using it
    bytes: int
    used_at: float = 0.0


class KVPool:
    def __init__(self, view: PeerView, room: Callable[[], int], clock: Clock) -> None:
        self._view, self._room, self._clock = view, room, clock
        self._all: dict[CacheKey, CacheEntry] = {}
        self._lock = threading.Condition()  # notified when a cache is released
        self._is_watched = False

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(cache.bytes for cache in self._all.values())

    def open(
        self, key: CacheKey, shape: Shape, lasting: bool, hang_up: Callable[[], None]
    ) -> CacheEntry | None:
        """None if there is no room. A chatter has one lasting conversation at a time."""
        with self._lock:
            # A chatter's next reply can arrive before the end of its last one has been noticed.
            if (earlier := self._all.get(key)) and earlier.hang_up:
                earlier.hang_up()
                self._lock.wait_for(lambda: not earlier.hang_up, _RELEASE_S)
            for other in list(self._all.values()):
                is_replaced = lasting and other.lasting and other.key.conversation != key.conversation
                if other.key.chatter == key.chatter and (is_replaced or (other.key == key and other.hang_up)):
                    self._drop(other)
            if key not in self._all:
                if not self._make_room(needed := shape.cache_bytes(key.layers, 1)):
                    return None
                self._all[key] = CacheEntry(key, shape, KVCache(shape, key.layers), lasting, None, needed)
            cache = self._all[key]
            cache.hang_up, cache.used_at = hang_up, self._clock.monotonic()
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="kv pool", daemon=True).start()
            return cache

    def grow(self, cache: CacheEntry, positions: int) -> bool:
        """Makes room for so many positions. False if there is none."""
        cache.used_at = self._clock.monotonic()
        if positions <= cache.kv.capacity:
            return True
        with self._lock:
            roomy, tight = (
                cache.shape.cache_bytes(cache.key.layers, n) for n in (with_spare(positions), positions)
            )
            # Other chats may need room too. Once half is taken, a cache gets no more than it fills.
            is_tight = self.bytes - cache.bytes + roomy > self._room() / 2
            if self._all.get(cache.key) is not cache or not self._make_room(
                (tight if is_tight else roomy) - cache.bytes
            ):
                return False
            cache.bytes = tight if is_tight else roomy
        cache.kv.reserve(positions, is_tight)
        return True

    def release(self, cache: CacheEntry) -> None:
        with self._lock:
            cache.hang_up, cache.used_at = None, self._clock.monotonic()
            if not cache.lasting:
                self._drop(cache)
            self._lock.notify_all()

    def clear(self) -> None:
        with self._lock:
            for cache in list(self._all.values()):
                self._drop(cache)

    def _make_room(self, needed: int) -> bool:
        for cache in sorted(self._all.values(), key=lambda cache: cache.used_at):
            if not cache.hang_up and self.bytes + needed > self._room():
                self._drop(cache)
        return self.bytes + needed <= self._room()

    def _drop(self, cache: CacheEntry) -> None:
        if self._all.get(cache.key) is cache:
            del self._all[cache.key]
        if cache.hang_up:
            cache.hang_up()

    def _watch(self) -> None:
        while self.sweep():
            time.sleep(_SWEEP_EVERY_S)

    def sweep(self) -> bool:
        """Drops the caches that have expired or no longer fit. Returns whether any are left."""
        with self._lock:
            for cache in list(self._all.values()):
                is_linked = self._view.peer(cache.key.chatter) is not None
                kept_s = KEPT_S if is_linked else UNLINKED_S if cache.hang_up else 0.0
                if self._clock.monotonic() - cache.used_at > kept_s:
                    self._drop(cache)
            # The owner may have taken RAM back.
            while not self._make_room(0):
                self._drop(max(self._all.values(), key=lambda cache: cache.bytes))
            self._is_watched = bool(self._all)
            return self._is_watched
