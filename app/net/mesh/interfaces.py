"""What the mesh needs from the layers above it."""

from typing import Any, Protocol

from app.net.mesh.link import Link
from app.net.mesh.peer import Peer
from app.net.transport.address import Address
from app.net.transport.channel import Channel


class Admission(Protocol):
    def is_blocked(self, key: str) -> bool: ...

    def is_favoured(self, key: str) -> bool:
        """Whether it may link though this machine has peers enough."""


class RequestServer(Protocol):
    def serve(self, channel: Channel) -> None:
        """Answers a peer's requests until the channel ends."""


class InternetMode(Protocol):
    """Takes over for the peers that are across the internet."""

    def addresses(self) -> tuple[Address, ...]:
        """At which this machine can be dialled from the internet."""

    def open_channel(self, peer: Peer[Any]) -> Channel: ...

    def hear(self, link: Link, note: bytes) -> None: ...

    def accept_ticketed(self, channel: Channel) -> None:
        """Closes the channel, or passes it on."""
