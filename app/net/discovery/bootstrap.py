"""The outside hosts that internet mode starts from. None of them is ours."""

from collections.abc import Sequence
from typing import NamedTuple

from app.net.transport.address import Address

PUBLIC_STUN = (
    Address("stun.cloudflare.com", 3478),
    Address("stun.l.google.com", 19302),
    Address("stun.nextcloud.com", 443),
)
PUBLIC_BOOTSTRAP = (
    Address("dht.libtorrent.org", 25401),
    Address("dht.transmissionbt.com", 6881),
    Address("router.bittorrent.com", 6881),
)


class BootstrapServers(NamedTuple):
    """Servers that the user has named in place of the defaults."""

    stun: tuple[Address, ...]
    bootstrap: tuple[Address, ...]

    @classmethod
    def parse(cls, stun: Sequence[str], bootstrap: Sequence[str]) -> "BootstrapServers":
        return cls(
            tuple(Address.parse(text, 3478) for text in stun),
            tuple(Address.parse(text, 6881) for text in bootstrap),
        )
