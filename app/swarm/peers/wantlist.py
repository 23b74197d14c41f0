"""The models whose holders this node looks for on the internet."""

import threading

from app.clock import SYSTEM_CLOCK, Clock
from app.swarm.peers.topics import Holdings, ModelSize

MAX_WANTED_MODELS = 8  # besides the models that it donates to
_LASTS_S = 1800.0


class Wantlist:
    def __init__(self, clock: Clock = SYSTEM_CLOCK) -> None:
        self._clock = clock
        self._sizes: dict[str, ModelSize] = {}
        self._made_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, root: str, size: ModelSize) -> bool:
        """True if there is something new to look for."""
        with self._lock:
            is_new = self._clock.monotonic() - self._made_at.pop(root, float("-inf")) > _LASTS_S
            self._made_at[root] = self._clock.monotonic()
            known = self._sizes.get(root, ModelSize())
            self._sizes[root] = max(known, size, key=lambda it: (it.experts, it.chunks))
            return is_new or self._sizes[root] != known

    def sizes(self, own: Holdings) -> dict[str, ModelSize]:
        """The newest first."""
        with self._lock:
            since = self._clock.monotonic() - _LASTS_S
            recent = [root for root, made_at in reversed(self._made_at.items()) if made_at > since]
            return {root: self._sizes.get(root, ModelSize()) for root in (*recent[:MAX_WANTED_MODELS], *own)}
