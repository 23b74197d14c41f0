"""The models whose holders this node looks for on the internet."""

import threading
import time

from app.swarm.peers.topics import News, Outline

MAX_WISHES = 8  # besides the models that it donates to
_LASTS_S = 1800.0


class Wantlist:
    def __init__(self) -> None:
        self._outlines: dict[str, Outline] = {}
        self._made_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, root: str, outline: Outline) -> bool:
        """True if there is something new to look for."""
        with self._lock:
            is_new = time.monotonic() - self._made_at.pop(root, float("-inf")) > _LASTS_S
            self._made_at[root] = time.monotonic()
            known = self._outlines.get(root, Outline())
            self._outlines[root] = max(known, outline, key=lambda it: (it.experts, it.chunks))
            return is_new or self._outlines[root] != known

    def outlines(self, own: News) -> dict[str, Outline]:
        """The newest first."""
        with self._lock:
            since = time.monotonic() - _LASTS_S
            recent = [root for root, made_at in reversed(self._made_at.items()) if made_at > since]
            return {root: self._outlines.get(root, Outline()) for root in (*recent[:MAX_WISHES], *own)}
