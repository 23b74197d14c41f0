"""Claims, in which a publisher signs that a name means a root, and the keys whose claims are trusted."""

import base64
import contextlib
from pathlib import Path
from typing import Annotated

import filelock
import msgspec
from nacl.signing import SigningKey

from app.clock import SYSTEM_CLOCK, Clock
from app.config.keys import Hex32, is_signed, public_key
from app.errors import PotluckError
from app.files import read_record, write_record
from app.messages.store import StoreCode

PUBLISHER_KEY = "publisher.key"
MAX_NAME_LENGTH = 200
MAX_CLAIMS = 16  # on one model
_TOKEN_PREFIX = "potluck-claim:"

Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]
_Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


def is_good_name(name: str) -> bool:
    """A name must not hide characters, or pass for a root."""
    return (
        0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip() and not is_root(name)
    )


def is_root(text: str) -> bool:
    return len(text) == 64 and set(text) <= set("0123456789abcdefABCDEF")


def check_name(name: str) -> str:
    if is_good_name(name):
        return name
    if is_root(name):
        raise PotluckError(StoreCode.NAME_LIKE_A_ROOT(name=name))
    if is_good_name(name.strip()):
        raise PotluckError(StoreCode.NAME_PADDED(name=name[:MAX_NAME_LENGTH]))
    raise PotluckError(StoreCode.NAME_INVALID(name=name[:80], limit=MAX_NAME_LENGTH))


class Claim(msgspec.Struct, frozen=True):
    name: Name
    root: Hex32
    signed_at: _Milliseconds  # a name's newest claim wins
    key: Hex32
    signature: Annotated[bytes, msgspec.Meta(max_length=64)] = b""
    format: int = 1

    @classmethod
    def sign(cls, name: str, root: str, key: SigningKey, signed_at: int) -> "Claim":
        claim = cls(check_name(name), root, signed_at, public_key(key))
        return msgspec.structs.replace(claim, signature=key.sign(claim._statement()).signature)

    def _statement(self) -> bytes:
        return f"potluck claim {self.format}\n{self.root}\n{self.signed_at}\n{self.name}".encode()

    def is_genuine(self) -> bool:
        return (
            self.format == 1
            and is_good_name(self.name)
            and is_signed(self.key, self._statement(), self.signature)
        )

    def token(self) -> str:
        """One line, to carry from the machine that holds the key."""
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()

    @classmethod
    def from_token(cls, token: str) -> "Claim":
        try:
            packed = base64.urlsafe_b64decode("".join(token.split()).removeprefix(_TOKEN_PREFIX))
            claim = msgspec.msgpack.decode(packed, type=cls)
        except (ValueError, msgspec.MsgspecError, RecursionError):
            claim = None
        if claim is None or not claim.is_genuine():
            raise PotluckError(StoreCode.CLAIM_INVALID())
        return claim


class _LastSigned(msgspec.Struct):
    at: _Milliseconds = 0
    format: int = 1


def signing_time(folder: Path, clock: Clock = SYSTEM_CLOCK, after: int = 0) -> int:
    """For a new claim: later than all that this profile has signed, even if its clock was ahead then.

    The file remembers claims that are no longer in the store, since peers may still have them.
    """
    path = folder / "signed.json"
    with contextlib.suppress(OSError, PotluckError):
        after = max(after, read_record(path, _LastSigned).at)
    when = max(int(1000 * clock.time()), after + 1)
    with contextlib.suppress(OSError):
        write_record(path, _LastSigned(when))
    return when


class TrustedKeys(msgspec.Struct):
    keys: dict[Hex32, str] = {}  # each with the owner's label for it
    format: int = 1

    @classmethod
    def load(cls, folder: Path) -> "TrustedKeys":
        path = folder / "trusted.json"
        return read_record(path, cls) if path.exists() else cls()

    @classmethod
    def change(cls, folder: Path, key: str, label: str | None) -> None:
        """Without a label, the key is removed."""
        with filelock.FileLock(folder / "trusted.lock"):
            trusted = cls.load(folder)
            if label is not None:
                trusted.keys[key] = label
            elif trusted.keys.pop(key, None) is None:
                raise PotluckError(StoreCode.KEY_NOT_TRUSTED(key=key))
            write_record(folder / "trusted.json", trusted)
