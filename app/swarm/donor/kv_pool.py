"""The KV caches of other people's conversations. They stay within the donor's RAM, and expire when idle."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from app.clock import Clock
from app.engine.state import KVCache, Shape, resume_point, with_spare
from app.swarm.peers.precedence import Precedence
from app.swarm.peers.protocol import OpenStage
from app.swarm.peers.view import PeerView

KEPT_S = 600.0  # idle caches wait this long for their chatter's next message, as its own model does
UNLINKED_S = 15.0  # a cache in use waits this long for its chatter to reconnect
_RELEASE_S = 1.0  # well within the time that a chatter waits for its stage to open
_SWEEP_EVERY_S = 1.0


@dataclass(frozen=True)
class CacheKey:
    chatter: str
    conversation: bytes
    root: str
    layers: range
    is_background: bool = False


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
    def __init__(self, view: PeerView, precedence: Precedence, room: Callable[[], int], clock: Clock) -> None:
        self._view, self._precedence, self._room, self._clock = view, precedence, room, clock
        self._all: dict[CacheKey, CacheEntry] = {}
        self._lock = threading.Condition()  # notified when a cache is released
        self._is_watched = False

    @property
    def bytes(self) -> int:
        with self._lock:
            return sum(cache.bytes for cache in self._all.values())

    def open(
        self, key: CacheKey, shape: Shape, opening: OpenStage, hang_up: Callable[[], None]
    ) -> CacheEntry | None:
        """None if there is no room. Of the chatter's other conversations, only those that it names stay."""
        with self._lock:
            self._take_back(key)
            # The key has the chatter in it, so nobody can copy another's cache, or learn that it exists.
            source = self._take_back(replace(key, conversation=opening.copy_of)) if opening.copy_of else None
            if opening.lasting:
                self._drop_replaced(key, opening)
            length = resume_point(opening.settled or 0, [source.kv.extent()]) if source else 0
            if key in self._all or not length:
                source = None
            if key not in self._all:
                kv, needed = KVCache(shape, key.layers), shape.cache_bytes(key.layers, max(length, 1))
                if source and not self._make_room(key, needed, sparing=source):
                    self._drop(source)  # the new conversation goes on in its cache instead
                    kv, needed, source = source.kv, source.bytes, None
                if not self._make_room(key, needed, sparing=source):
                    return None
                self._all[key] = CacheEntry(key, shape, kv, opening.lasting, None, needed)
            cache = self._all[key]
            cache.hang_up, cache.used_at = hang_up, self._clock.monotonic()
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, name="kv pool", daemon=True).start()
        if source:
            with contextlib.suppress(MemoryError):
                cache.kv = source.kv.copy(length, tightly=True)
        return cache

    def _take_back(self, key: CacheKey) -> CacheEntry | None:
        """That cache, once it is idle. A reply can arrive before the end of the last one has been noticed."""
        if (cache := self._all.get(key)) and cache.hang_up:
            cache.hang_up()
            if not self._lock.wait_for(lambda: not cache.hang_up, _RELEASE_S):
                self._drop(cache)
        return self._all.get(key)

    def _drop_replaced(self, key: CacheKey, opening: OpenStage) -> None:
        for cache in list(self._all.values()):
            other = cache.key
            if not cache.lasting or other.chatter != key.chatter or other == key:
                continue
            if other.is_background != key.is_background or (other.is_background and cache.hang_up):
                continue
            if other.conversation != key.conversation:
                is_replaced = other.conversation not in (opening.copy_of, *opening.kept)
            else:  # it is another stage of the same pipeline, or one of an earlier pipeline
                is_replaced = not set(other.layers).isdisjoint(key.layers)
            if is_replaced:
                self._drop(cache)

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
                cache.key, (tight if is_tight else roomy) - cache.bytes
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

    def _make_room(self, key: CacheKey, needed: int, sparing: CacheEntry | None = None) -> bool:
        """For the cache with that key. Nothing is dropped unless that is enough."""
        lacking = self.bytes + needed - self._room()
        if lacking <= 0:
            return True
        spare = [cache for cache in self._dispensable(key) if cache is not sparing]
        if (rest := lacking - sum(cache.bytes for cache in spare)) > 0:
            if sparing or key.is_background:  # neither a copy nor a check is worth ending a reply for
                return False
            in_use = {it: it.key.chatter for it in self._all.values() if it.hang_up and it not in spare}
            giving_way = self._precedence.giving_way(
                key.chatter, in_use, lambda gone: sum(cache.bytes for cache in gone) >= rest
            )
            if giving_way is None:
                return False
            spare = giving_way + spare
        for cache in spare:
            if lacking > 0:
                lacking -= cache.bytes
                self._drop(cache)
        return True

    def _dispensable(self, key: CacheKey | None) -> list[CacheEntry]:
        """Those that the cache with this key may push out, in that order.

        Within a rank, each chatter's last conversation goes last, so one with many cannot push others out.
        """
        by_age = sorted(self._all.values(), key=lambda cache: cache.used_at)
        background = [cache for cache in by_age if cache.key.is_background]
        real = [cache for cache in by_age if not cache.key.is_background]
        newest = {cache.key.chatter: cache.key.conversation for cache in real if cache.lasting}
        idle = [cache for cache in real if not cache.hang_up]
        last = [cache for cache in idle if newest.get(cache.key.chatter) == cache.key.conversation]
        earlier = [cache for cache in idle if cache not in last]
        ranks = {cache: self._precedence.standing(cache.key.chatter).rank for cache in idle}
        if key and key.is_background:
            own = self._precedence.standing(key.chatter).rank
            others = [cache for cache in earlier if cache.key.chatter != key.chatter and ranks[cache] <= own]
            return [cache for cache in background if not cache.hang_up] + others
        background.sort(key=lambda cache: bool(cache.hang_up))
        return background + sorted(earlier + last, key=ranks.__getitem__)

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
            by_age = sorted(self._all.values(), key=lambda cache: cache.used_at)
            heard_at = {cache.key.chatter: cache.used_at for cache in by_age}
            for cache in by_age:
                is_linked = self._view.peer(cache.key.chatter) is not None
                kept_s = KEPT_S if is_linked else UNLINKED_S if cache.hang_up else 0.0
                # A chatter's next reply tells only which of its real conversations are still wanted.
                is_vouched_for = not cache.hang_up and not cache.key.is_background
                since = heard_at[cache.key.chatter] if is_vouched_for else cache.used_at
                if self._clock.monotonic() - since > kept_s:
                    self._drop(cache)
            # The owner may have taken RAM back.
            while self.bytes > self._room():
                largest = max(self._all.values(), key=lambda cache: cache.bytes)
                self._drop(next(iter(self._dispensable(None)), largest))
            self._is_watched = bool(self._all)
            return self._is_watched
