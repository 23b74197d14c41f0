"""Decides which keys the mesh refuses, and which it admits though it is full."""

from app.swarm.peers.bans import BanList
from app.swarm.peers.precedence import Precedence, Rank


class AdmissionPolicy:
    """The mesh's Admission."""

    def __init__(self, bans: BanList, precedence: Precedence) -> None:
        self._bans, self._precedence = bans, precedence
        self.is_alone = False  # the owner has chosen to work with nobody else

    def is_blocked(self, key: str) -> bool:
        return self.is_alone or key in self._bans

    def is_favoured(self, key: str) -> bool:
        return self._precedence.standing(key).rank > Rank.NEWCOMER
