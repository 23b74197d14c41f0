"""Decides which keys the mesh refuses."""

from app.swarm.peers.bans import BanList


class AdmissionPolicy:
    """The mesh's Admission."""

    def __init__(self, bans: BanList) -> None:
        self._bans = bans
        self.is_alone = False  # the owner has chosen to work with nobody else

    def is_blocked(self, key: str) -> bool:
        return self.is_alone or key in self._bans
