"""What the mesh publishes."""

from dataclasses import dataclass

from app.events import Event


@dataclass(frozen=True)
class PeersChanged(Event):
    """A peer has linked, announced something or left."""


@dataclass(frozen=True)
class CardChanged(Event):
    """A linked peer describes itself anew. That is frequent, and changes no link or holding."""


@dataclass(frozen=True)
class TargetTried(Event):
    """An address that this machine keeps dialling has had its first attempt."""


@dataclass(frozen=True)
class SecretReceived(Event):
    """A peer hands out a new secret for the private swarm."""

    sender: str
    secret: bytes


@dataclass(frozen=True)
class DuplicateKeyFound(Event):
    """Another machine has proved to hold this one's key, and this one is to give it up."""

    key: str


@dataclass(frozen=True)
class ReachabilityChanged(Event):
    """Internet mode was turned on or off, or has learnt more about how this machine can be reached."""
