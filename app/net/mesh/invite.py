"""The link that lets somebody into a private swarm."""

import base64
import hashlib
import ipaddress
from dataclasses import dataclass

from app.errors import PotluckError
from app.messages.net import NetCode
from app.net.transport.address import Address

SECRET_BYTES = 16
PIN_BYTES = 16  # of a key; too many to find another key that begins alike
MAX_ADDRESSES = 2
_PREFIX = "potluck://join/"
_VERSION = 1
_FIXED_BYTES = 1 + SECRET_BYTES + PIN_BYTES + 32


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:2]


@dataclass(frozen=True)
class Invite:
    secret: bytes
    founder: str  # the first digits of its key
    publisher: str  # the key that signs the inviter's models
    addresses: tuple[Address, ...]  # the founder's, IPv4

    def link(self) -> str:
        body = (
            bytes([_VERSION])
            + self.secret
            + bytes.fromhex(self.founder)[:PIN_BYTES]
            + bytes.fromhex(self.publisher)
        )
        for host, port in self.addresses[:MAX_ADDRESSES]:
            body += ipaddress.IPv4Address(host).packed + port.to_bytes(2, "big")
        return _PREFIX + base64.b32encode(body + _checksum(body)).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> "Invite":
        """Forgives what messengers do to a link: line breaks, quotes, case and a closing full stop."""
        code = "".join(text[:2000].split()).strip("\"'<>./“”").upper().removeprefix(_PREFIX.upper())
        try:
            raw = base64.b32decode(code + "=" * (-len(code) % 8))
        except ValueError:
            raw = b""
        body = raw[:-2]
        if body and _checksum(body) == raw[-2:] and body[0] != _VERSION:
            raise PotluckError(NetCode.NEWER_INVITE())
        if len(body) < _FIXED_BYTES or (len(body) - _FIXED_BYTES) % 6 or _checksum(body) != raw[-2:]:
            raise PotluckError(NetCode.BROKEN_INVITE())
        places = (body[at : at + 6] for at in range(_FIXED_BYTES, len(body), 6))
        addresses = tuple(
            Address(str(ipaddress.IPv4Address(p[:4])), int.from_bytes(p[4:], "big")) for p in places
        )
        secret, keys = body[1 : 1 + SECRET_BYTES], body[1 + SECRET_BYTES : _FIXED_BYTES]
        return cls(secret, keys[:PIN_BYTES].hex(), keys[PIN_BYTES:].hex(), addresses[:MAX_ADDRESSES])
