"""What the machine that checks a stage remembers of a conversation, from one reply to the next."""

import secrets
import threading
from dataclasses import dataclass, field

from app.engine.state import KVCache
from app.swarm.client.layers.activation_log import ActivationLog
from app.swarm.plan.split import Places


@dataclass
class CacheName:
    """The caches on donors under one name, for as long as a copy can still be made from them."""

    name: bytes = field(default_factory=lambda: secrets.token_bytes(16))
    is_unchanged: bool = True
    lock: threading.Lock = field(default_factory=threading.Lock)  # held while donors copy them

    def retire(self) -> "CacheName":
        """Before the caches change. Later copies are made from the one that it returns."""
        with self.lock:
            self.is_unchanged = False
        return CacheName(self.name)


@dataclass(eq=False)
class ReplicaCache:
    places: Places = ()  # the donors that check; none if this PC does
    length: int = 0  # positions that it has read, as they are in the stage's logs
    name: CacheName = field(default_factory=CacheName)
    source: CacheName | None = None  # from which the donors have yet to copy it
    logs: list[ActivationLog] = field(default_factory=list)  # between the donors, to tell which one lied
    local: dict[range, KVCache] = field(default_factory=dict)  # on this PC, by their layers

    @property
    def bytes(self) -> int:
        logs = self.length * sum(log.row_bytes for log in self.logs)
        return logs + sum(cache.bytes for cache in self.local.values())

    def copy(self, length: int) -> "ReplicaCache":
        length = min(length, self.length)
        return ReplicaCache(
            self.places,
            length,
            source=(self.source or self.name) if length else None,
            logs=[log.copy(length) for log in self.logs],
            local={layers: cache.copy(length) for layers, cache in self.local.items()},
        )
