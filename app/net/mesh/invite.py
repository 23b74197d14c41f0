"""The link that lets somebody into a private swarm."""

import base64
import hashlib
import ipaddress
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from app.errors import PotluckError
from app.messages.net import NetCode
from app.net.transport.address import Address

SECRET_BYTES = 16
PIN_BYTES = 16  # of the founder's key: enough that nobody can make another key with that beginning
MAX_ADDRESSES = 2
MAX_TEXT_CHARACTERS = 20_000  # that are searched for a link
_PREFIX = "potluck://join/"
_VERSION = 1
_FIXED_BYTES = 1 + SECRET_BYTES + PIN_BYTES + 32
_BODY_SIZES = [_FIXED_BYTES + 6 * addresses for addresses in range(9)]  # a later release may send more
_CODE_LENGTHS = [-(-8 * (size + 2) // 5) for size in _BODY_SIZES]
_MAX_STARTS = 32  # places at which a code is tried
_PREFIX_LETTERS = "potluckjoin"
_NEWER_CODE_LENGTHS = range(32, 400)
_VERSION_LETTERS = "ae", "af", "ag", "ah"  # with which base 32 begins the byte _VERSION


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).digest()[:2]


def _checked_body(code: str) -> bytes:
    """Empty unless the checksum is right."""
    try:
        raw = base64.b32decode(code + "=" * (-len(code) % 8), casefold=True)
    except ValueError:
        return b""
    return raw[:-2] if _checksum(raw[:-2]) == raw[-2:] else b""


def _bodies_in(text: str) -> Iterator[bytes]:
    """A line break may fall anywhere in a code, so only the checksum tells where the code ends."""
    words = re.findall("[a-z2-7]+", text.lower())
    letters, breaks = "".join(words), {0, *itertools.accumulate(map(len, words))}
    links = [match.end() for match in re.finditer(_PREFIX_LETTERS, letters)][:_MAX_STARTS]
    bare = [start for start in sorted(breaks) if letters.startswith(_VERSION_LETTERS, start)][:_MAX_STARTS]
    spans = {(start, length) for start in (*links, *bare) for length in _CODE_LENGTHS}
    # Another version may have any length.
    spans |= {(start, n) for start in links or [0] for n in _NEWER_CODE_LENGTHS if start + n in breaks}
    return filter(None, (_checked_body(letters[start : start + length]) for start, length in spans))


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
        """Finds the link in any text, however a messenger has wrapped, quoted or capitalized it."""
        bodies = set(_bodies_in(text[:MAX_TEXT_CHARACTERS]))
        known = {body for body in bodies if body[0] == _VERSION and len(body) in _BODY_SIZES}
        if len({body[:_FIXED_BYTES] for body in known}) > 1:
            raise PotluckError(NetCode.SEVERAL_INVITES())
        if not known:
            is_newer = any(body[0] != _VERSION for body in bodies)
            raise PotluckError(NetCode.NEWER_INVITE() if is_newer else NetCode.BROKEN_INVITE())
        body = max(known, key=lambda body: (len(body), body))
        places = (body[at : at + 6] for at in range(_FIXED_BYTES, len(body), 6))
        addresses = tuple(
            Address(str(ipaddress.IPv4Address(p[:4])), int.from_bytes(p[4:], "big")) for p in places
        )
        secret, keys = body[1 : 1 + SECRET_BYTES], body[1 + SECRET_BYTES : _FIXED_BYTES]
        return cls(secret, keys[:PIN_BYTES].hex(), keys[PIN_BYTES:].hex(), addresses[:MAX_ADDRESSES])
