"""A part of the node that is built when it is first used."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Part = TypeVar("Part")


class OnDemand(Generic[Part]):
    """Most of a short command's time goes into imports, and `status` or a donor never needs the chat's."""

    def __init__(self, build: Callable[[], Part]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self.if_built: Part | None = None

    def get(self) -> Part:
        with self._lock:
            if self.if_built is None:
                self.if_built = self._build()
            return self.if_built
