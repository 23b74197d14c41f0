"""Which graphics cards had a part in a reply, and which have since caught themselves in a wrong result.

A card counts as a machine of its own, so that its fault marks only the replies that it worked on. This PC's
has the key `gpu:ID`, and a donor's `KEY:ID`, so a peer can discredit nobody's work but its own.
"""

import time
from collections.abc import Callable, Collection

from app.messages.gpu import GpuCode
from app.swarm.client.disputes import WrongResultError
from app.swarm.members.roster import card_of
from app.swarm.models.registry import ModelRegistry

_LOOK_EVERY_S = 0.25


class WrongGpuError(WrongResultError):
    def __init__(self) -> None:
        super().__init__(())
        self.recovery = GpuCode.REPLY_REPEATED()


class GpuSources:
    """For one reply."""

    def __init__(self, registry: ModelRegistry, root: str, donors: Callable[[], Collection[str]]) -> None:
        """`donors` gives the keys of those whose work nobody has repeated."""
        self._registry, self._root, self._donors = registry, root, donors
        self._seen: set[str] = set()
        self._look_at = 0.0
        self._note_cards()

    def _note_cards(self) -> None:
        """A card that fails is no longer named, so they are noted while they work."""
        if gpu := self._registry.gpu.working_on(self._root):
            self._seen.add(f"gpu:{gpu}")
        cards = ((peer.key, card_of(peer)) for peer, _ in self._registry.network.view.holders(self._root))
        self._seen.update(f"{key}:{card.gpu}" for key, card in cards if card and card.gpu)

    def keys(self) -> set[str]:
        owners = {"gpu", *self._donors()}
        return {key for key in self._seen if key.partition(":")[0] in owners}

    def check(self, inherited: Collection[str]) -> None:
        """Raises WrongGpuError if the reply, or the cache that it began with, may be wrong."""
        self._note_cards()
        if (keys := self.keys().union(inherited)) and not keys.isdisjoint(self._registry.faulty_gpus()):
            raise WrongGpuError

    def check_if_due(self, inherited: Collection[str]) -> None:
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_EVERY_S
            self.check(inherited)
