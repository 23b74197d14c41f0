"""Ed25519 keys in files."""

from pathlib import Path
from typing import Annotated

import msgspec
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from app.errors import PotluckError
from app.files import read_record, write_record
from app.messages.config import ConfigCode

Hex32 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class _KeyFile(msgspec.Struct):
    secret: Hex32
    format: int = 1


def public_key(key: SigningKey) -> str:
    return bytes(key.verify_key).hex()


def read_key(path: Path) -> SigningKey:
    return SigningKey(bytes.fromhex(read_record(path, _KeyFile).secret))


def create_key(path: Path) -> SigningKey:
    if path.exists():
        raise PotluckError(ConfigCode.KEY_EXISTS(path=path))
    key = SigningKey.generate()
    write_record(path, _KeyFile(bytes(key).hex()))
    return key


def read_or_create_key(path: Path) -> SigningKey:
    if path.exists():
        return read_key(path)
    import filelock  # slow to import

    with filelock.FileLock(path.with_suffix(".lock")):
        return read_key(path) if path.exists() else create_key(path)


def is_signed(key: str, message: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(bytes.fromhex(key)).verify(message, signature)
    except (CryptoError, ValueError):
        return False
    return True
